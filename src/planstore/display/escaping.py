"""Keeps text from agents as text, in a terminal, in a page, in JSON and in a diagram."""

import json
import re

# Control characters, surrogates, and the marks that reorder text or break lines.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A token has 46 hex digits, and more may touch it, as in "%20". A SHA-256 has 64.
_TOKEN = re.compile(r"(?<![0-9a-f])(?![0-9a-f]{64}\b)[0-9a-f]{46,}")
# Mermaid acts on "direction TB" even inside quotes, and reads "1. " and "- " as lists.
_MERMAID_SYNTAX = re.compile(r"[^\w ,./-]|_|[.-](?= )|(?<=direction) ", re.IGNORECASE)


def one_line(text: object) -> str:
    """The text on one line, with whatever a terminal would act on written out as an escape."""
    flat = re.sub(r"\r?\n|\t", " ", str(text))
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), flat)


def multiline(text: str) -> str:
    """`one_line`, but it keeps line breaks and tabs."""
    return re.sub(r"[^\n\t]+", lambda part: one_line(part[0]), text.replace("\r\n", "\n"))


def cleaned(text: str) -> str:
    """`multiline`, and with no claim's token, since an agent may write its own into any text."""
    return multiline(_TOKEN.sub("[token]", text))


def compact_json(value: object) -> str:
    """JSON on one line, in which letters stay as they are and nothing acts on a terminal."""
    encoded = json.dumps(value, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)


def mermaid(text: str) -> str:
    """The text for a quoted Mermaid label, with all punctuation that means something as codes."""
    return _MERMAID_SYNTAX.sub(lambda found: f"#{ord(found[0])};", one_line(text))
