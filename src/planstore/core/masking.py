"""Keeps the secrets of this process's environment out of stored errors, and out of the log."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

#: A shorter value, such as "1" or "false", would be found in any text.
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:API)?KEYS?|PAT|PASS|CREDENTIALS?)(?:_|$)|TOKEN(?:_|$)|_PWD$|_AUTH$"
    r"|SECRET|PASSWORD|PASSWD|PASSPHRASE|^PLANSTORE_CLAIM$",
    re.IGNORECASE,
)
#: Such a variable says where a secret is, which is worth seeing in an error.
_PLACE_NAME = re.compile(r"_(?:FILE|PATH|DIR)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://([^/:@\s]*):([^/\s]+)@")


def masked(value: T) -> T:
    """Text, or JSON with text in it, with `[$NAME]` in place of each variable's secret."""
    masks = {
        form: f"[${name}]"
        for name, secret in _secrets()
        if len(secret) >= _SHORTEST_SECRET
        for form in _spellings(secret)
    }
    if not masks:
        return value
    # The longest come first, since one secret may hold another.
    secrets = re.compile("|".join(map(re.escape, sorted(masks, key=len, reverse=True))))
    result: T = _in_each_text(lambda text: secrets.sub(lambda found: masks[found[0]], text), value)
    return result


def _secrets() -> Iterator[tuple[str, str]]:
    for name, value in os.environ.copy().items():
        if _SECRET_NAME.search(name) and not _PLACE_NAME.search(name):
            yield from ((name, each) for each in (value, *map(str.strip, value.splitlines())))
        for user, password in _PASSWORD_IN_URL.findall(value):
            if password != user:  # As in postgres:postgres, which hides nothing.
                yield from ((name, each) for each in (password, unquote(password)))


def _spellings(secret: str) -> set[str]:
    """As it is, and as a repr, JSON, a URL or a shell command would quote it."""
    as_bytes = os.fsencode(secret)
    reprs = {repr(secret)[1:-1], repr(f'{secret}"')[1:-2], repr(as_bytes)[2:-1]}
    in_shell = secret.replace("'", "'\"'\"'")
    return {secret, *reprs, json.dumps(secret)[1:-1], quote(as_bytes, safe=""), in_shell}


def _in_each_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {change(key): _in_each_text(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_each_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _mask_record(record: logging.LogRecord) -> bool:
    """An error that holds a secret is logged as text alone, so that no handler can reach it."""
    message = record.getMessage()
    trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else None
    safe_message, safe_trace = masked([message, trace])
    if safe_message != message:
        record.msg, record.args = safe_message, ()
    if safe_trace != trace:
        record.exc_info, record.exc_text = None, safe_trace
    return True


logging.getLogger("planstore").addFilter(_mask_record)
