"""Keeps the secrets of this process's environment out of stored errors and logs."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from planstore.records import validation
from planstore.records.validation import EncodedJson

T = TypeVar("T")

#: The variable in which a supervisor hands a claim's token to its agent.
TOKEN_VARIABLE = "PLANSTORE_CLAIM"

#: A shorter value, such as "1" or "false", would be found in any text.
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:API)?KEYS?|PAT|PASS|CREDENTIALS?)(?:_|$)|TOKEN(?:_|$)|_PWD$|_AUTH$"
    rf"|SECRET|PASSWORD|PASSWD|PASSPHRASE|^{TOKEN_VARIABLE}$",
    re.IGNORECASE,
)
#: Such a variable says where a secret is, which is worth seeing in an error.
_PLACE_NAME = re.compile(r"_(?:FILE|PATH|DIR)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://([^/:@\s]*):([^/\s]+)@")


class Masks:
    """Puts `[$NAME]` in place of each secret of this process's variables, and of those given."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        self._masks = {
            form: f"[${name}]"
            for environment in (os.environ.copy(), *environments)
            for name, secret in _secrets(environment)
            if len(secret) >= _SHORTEST_SECRET
            for form in _spellings(secret)
        }
        # The longest come first, since one secret may hold another.
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._secrets = re.compile("|".join(map(re.escape, longest_first)))

    def apply(self, value: T) -> T:
        """Text, or JSON with text in it, without the secrets."""
        return cast(T, _in_each_text(self._apply_to_text, value)) if self._masks else value

    def document(self, value: object, name: str) -> EncodedJson:
        """A caller's JSON, checked and without the secrets."""
        return validation.encoded(self.apply(validation.decoded(validation.document(value, name))))

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: the text, masked, up to where a secret may be beginning, and the rest."""
        end = min((_start_of_unfinished(secret, text) for secret in self._masks), default=len(text))
        if end < len(text):  # A whole secret may reach past that.
            end = max([end, *(m.end() for m in self._secrets.finditer(text) if m.start() < end)])
        return self.apply(text[:end]), text[end:]

    def _apply_to_text(self, text: str) -> str:
        return self._secrets.sub(lambda found: self._masks[found[0]], text)


def masked(value: T) -> T:
    """Text, or JSON with text in it, with `[$NAME]` in place of each variable's secret."""
    return Masks().apply(value)


def _start_of_unfinished(secret: str, text: str) -> int:
    """Where the longest end of the text begins that the secret starts with, or else its length."""
    start = max(len(text) - len(secret) + 1, 0)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)


def _secrets(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in environment.items():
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
