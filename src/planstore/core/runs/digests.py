"""Hashes that tell a repeated write from a different one with the same id."""

import hashlib
import json
from typing import Any


def digest(*values: Any, raw: bytes = b"") -> str:
    """A hash that is the same for equal JSON values and equal bytes. It must never change."""
    hash = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    hash.update(raw)
    return hash.hexdigest()[:32]
