"""Reads a plan's file, whatever its format."""

import json
import os
import re
from pathlib import Path

from planstore.core.tasks.fields import MAX_PATH_LENGTH
from planstore.db.interrupts import raise_if_interrupt
from planstore.errors import InvalidInput
from planstore.formats.json_plans import tools
from planstore.formats.limits import MAX_FILE_BYTES
from planstore.formats.parsed import ParsedPlan, PlanStyle, PlanSyntaxError
from planstore.records import validation


def read_plan(
    path: str | os.PathLike[str] | bytes, *, style: str | None = None, tag: str | None = None
) -> ParsedPlan:
    """Read a plan in Markdown, or one of beads, Taskmaster, a Ralph loop or `plan export`.

    In place of its path, give a file's bytes. The content decides how it is read, unless `style`
    does. `tag` picks one of a Taskmaster file's lists. To sync a stored plan, give the `style` and
    `tag` that it was read with, or its ids may change.

    Raises:
        PlanSyntaxError: The file has no tasks, is ambiguous or malformed, or is past a limit.
        InvalidInput: The file cannot be read, or an argument is malformed or does not fit it.
        ImportError: The file is Markdown, and the extra `markdown` is not installed.
    """
    if isinstance(path, bytes):
        return read_source(decode(path), "Plan", style=style, tag=tag)
    file = checked_path(path)
    title = validation.storable(file.stem).strip("- ") or "Plan"
    return read_source(decode(content_of(file)), title, style=style, tag=tag)


def read_source(
    source: str, fallback_title: str, *, style: str | None, tag: str | None
) -> ParsedPlan:
    """The plan in a file's text."""
    chosen = None if style is None else validation.member(style, PlanStyle, "style")
    tag = validation.optional_identifier(tag, "tag")
    if chosen.is_markdown if chosen else not tools.is_json(source):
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


def checked_path(path: object) -> Path:
    """The path that a caller gives."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return Path(os.path.expanduser(validation.identifier(name, "path", MAX_PATH_LENGTH)))


def content_of(file: Path) -> bytes:
    """A plan's bytes, or enough of them to show that there are too many."""
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise_if_interrupt(error)
        raise InvalidInput(f"cannot read {file}: {error.strerror}; check the path") from None


def decode(source: object) -> str:
    """A plan's text, from text or bytes, with no byte order mark and one kind of line end."""
    if isinstance(source, bytes):
        if len(source) > MAX_FILE_BYTES:
            raise InvalidInput(f"the plan is larger than {MAX_FILE_BYTES // 2**20} MiB; split it")
        try:
            source = source.decode(json.detect_encoding(source))
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise PlanSyntaxError(line, f"this is not {error.encoding}; save it as UTF-8") from None
    if not isinstance(source, str):
        raise InvalidInput(f"give the plan's text or bytes, not a {type(source).__name__}")
    checked = validation.optional_text(source, "the plan") or ""
    return re.sub(r"\r\n?", "\n", checked.lstrip("\ufeff"))
