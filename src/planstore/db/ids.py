"""Generated ids, claim tokens, and the digests that tell a repeated write from a new one."""

import hashlib
import json
import secrets
import time
import uuid
from typing import Any


def uuid7() -> str:
    """A UUID version 7, with the fraction of the millisecond in it (RFC 9562, method 3)."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    fraction = nanoseconds * 4096 // 1_000_000
    bits = milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | secrets.randbits(62)
    return str(uuid.UUID(int=bits))


def new_token() -> str:
    """128 random bits. The time goes first, so that new tokens share a page of their index."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(16)}"


def digest(*values: Any, raw: bytes = b"") -> str:
    """A hash that is the same for equal JSON values and equal bytes. It must never change."""
    hash = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    hash.update(raw)
    return hash.hexdigest()[:32]
