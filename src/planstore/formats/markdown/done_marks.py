"""How authors say, with no checkbox, that a section or a step is done."""

import re

from planstore.formats.markdown import boxes
from planstore.formats.markdown.document import Section

_CHECK_MARK = r"[✅✓✔☑]\ufe0f?"
_DONE = r"(?i:done|completed?)"
_DASH = r"[-\u2013\u2014]"
_AT_START = re.compile(rf"{_CHECK_MARK} *")
_AT_END = re.compile(
    rf"""
    (?: (?:{_DASH}[ ])? {_CHECK_MARK} (?:[ *(\[]{{0,4}} {_DONE} [*)\]]{{0,3}})?
      | (?:{_DASH}[ ])? \*{{0,2}} [(\[] {_DONE} [)\]] \*{{0,2}}
      | {_DASH}[ ] \*{{0,2}} {_DONE} \*{{0,2}}
      | \b (?:DONE|COMPLETED?) (?=[ ]{_CHECK_MARK}) )
    (?:[ ]?{_CHECK_MARK})? $
    """,
    re.VERBOSE,
)
_STRUCK_OUT = re.compile(r"~~(.+?)~~")
_STATUS = re.compile(r"(?im)^\*{0,2}status\*{0,2}:\*{0,2} *(.*)")
_SAYS_DONE = re.compile(
    rf"[* ]*(?:{_CHECK_MARK}[* ]*(?:{_DONE}|$)|{_DONE})(?:\W*$|\W*(?:on )?\d{{4}}-|\W*·)"
)
_ONLY_DONE = re.compile(rf"\W*{_DONE}(?i: tasks| steps| work)?\W*")


def is_done(section: Section) -> bool:
    """Whether its heading is "Done", or it has a number and its heading or its status says so."""
    if section.numbered is None:
        return _ONLY_DONE.fullmatch(section.heading) is not None
    if box := boxes.at_start_of(section.heading, section.line):
        return box.is_ticked
    return (
        is_marked(section.heading) or is_marked(section.numbered.text) or has_done_status(section)
    )


def is_marked(words: str) -> bool:
    """Whether they start or end with a check mark, end with "(done)", or are struck out."""
    return without_mark(words) != words.strip()


def without_mark(words: str) -> str:
    """The words as they were before they were marked."""
    struck = _STRUCK_OUT.fullmatch(words)
    unmarked = _AT_END.sub("", struck[1] if struck else words)
    start = _AT_START.match(unmarked)
    return unmarked[start.end() if start else 0 :].strip()


def has_done_status(section: Section) -> bool:
    """Whether it has a line such as "Status: Complete"."""
    return _SAYS_DONE.match(status(section) or "") is not None


def status(section: Section) -> str | None:
    """What follows "Status:" in the section's own text."""
    texts = (
        node.content for block in section.blocks for node in block.walk() if node.type == "inline"
    )
    return next((found[1] for found in map(_STATUS.search, texts) if found), None)
