"""From a plan's bytes to its text."""

import codecs
import re

from planstore.errors import InvalidInput
from planstore.formats.findings import PlanSyntaxError
from planstore.records import validation

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode(source: object) -> str:
    """The text, with no byte order mark and with one kind of line end."""
    if isinstance(source, bytes | bytearray):
        codec = codec_of(source)
        try:
            source = source.decode(codec)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise PlanSyntaxError(line, f"this is not {codec}; save it as UTF-8") from None
    if not isinstance(source, str):
        raise InvalidInput(f"give the plan's text or bytes, not a {type(source).__name__}")
    checked = validation.optional_text(source, "the plan") or ""
    return re.sub(r"\r\n?", "\n", checked.lstrip("\ufeff"))


def codec_of(content: bytes | bytearray) -> str:
    """A codec that keeps a byte order mark, so that encoding the text gives the same bytes."""
    for mark, codec in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return codec
    if content[:2].count(0) == 1:  # An ASCII character in UTF-16, with no byte order mark.
        return "utf-16-le" if content[0] else "utf-16-be"
    return "utf-8"
