"""Keeps text from agents as text, in a terminal and in a diagram."""

import re

# Control characters, surrogates, and the marks that reorder text or break lines.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# Mermaid acts on "direction TB" even inside quotes, and reads "1. " and "- " as lists.
_MERMAID_SYNTAX = re.compile(r"[^\w ,./-]|_|[.-](?= )|(?<=direction) ", re.IGNORECASE)


def one_line(text: object) -> str:
    """The text on one line, with whatever a terminal would act on written out as an escape."""
    flat = re.sub(r"\r?\n|\t", " ", str(text))
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), flat)


def mermaid(text: str) -> str:
    """The text for a quoted Mermaid label, with all punctuation that means something as codes."""
    return _MERMAID_SYNTAX.sub(lambda found: f"#{ord(found[0])};", one_line(text))
