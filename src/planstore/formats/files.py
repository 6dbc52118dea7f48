"""Reads a plan's file, whatever its format."""

import codecs
import os
import re
from pathlib import Path
from typing import BinaryIO

from planstore.core.tasks.fields import MAX_PATH_LENGTH
from planstore.db.interrupts import raise_if_interrupt
from planstore.errors import InvalidInput
from planstore.formats.json_plans import tools
from planstore.formats.limits import MAX_FILE_BYTES
from planstore.formats.parsed import MARKDOWN_STYLES, ParsedPlan, PlanStyle, PlanSyntaxError
from planstore.records import validation

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_plan(
    path: str | os.PathLike[str], *, style: str | None = None, tag: str | None = None
) -> ParsedPlan:
    """Read a plan in Markdown, or one of beads, Taskmaster, a Ralph loop or `plan export`.

    The content decides how, unless `style` does. `tag` picks one of a Taskmaster file's lists. To
    sync a stored plan, give the `style` and `tag` that it was read with, or its ids may change.

    Raises:
        PlanSyntaxError: The file has no tasks, is ambiguous or malformed, or is past a limit.
        InvalidInput: The file cannot be read, or an argument is malformed or does not fit it.
        ImportError: The file is Markdown, and the extra `markdown` is not installed.
    """
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    file = Path(validation.identifier(name, "path", max_length=MAX_PATH_LENGTH))
    return read_source(decode(content_of(file)), title_of(file), style=style, tag=tag)


def read_source(
    source: str, fallback_title: str, *, style: str | None, tag: str | None
) -> ParsedPlan:
    """The plan in a file's text."""
    chosen = None if style is None else validation.member(style, PlanStyle, "style")
    tag = validation.optional_identifier(tag, "tag")
    if chosen in MARKDOWN_STYLES or (chosen is None and not tools.is_json(source)):
        from planstore.formats.markdown.styles import MarkdownPlan  # It needs an extra.

        plan = MarkdownPlan(source, fallback_title)
        parsed = plan.read(chosen or plan.style())
    else:
        parsed = tools.read(source, fallback_title, chosen, tag)
    if tag is not None and parsed.style is not PlanStyle.TASKMASTER:
        raise InvalidInput(
            f"only Taskmaster's plans have tags, and this is in the style {parsed.style}"
        )
    return parsed


def content_of(file: Path) -> bytes:
    """A plan's bytes."""
    try:
        with open(os.path.expanduser(file), "rb") as stream:
            return content_of_stream(stream)
    except OSError as error:
        raise_if_interrupt(error)
        raise InvalidInput(f"cannot read {file}: {error.strerror}; check the path") from None


def content_of_stream(stream: BinaryIO) -> bytes:
    """A plan's bytes. No more is read than a plan may have."""
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InvalidInput(f"the plan is larger than {MAX_FILE_BYTES // 2**20} MiB; split it")
    return content


def title_of(file: Path) -> str:
    """The title of a plan that has none."""
    return validation.storable(file.stem).strip("- ") or "Plan"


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
