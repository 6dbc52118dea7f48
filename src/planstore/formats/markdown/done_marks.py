"""How authors say, with no checkbox, that a numbered section is done."""

import re

from planstore.formats.markdown import boxes
from planstore.formats.markdown.document import Section

_DONE = r"(?:done|completed?)"
_IN_HEADING = re.compile(
    rf"""
      (?:[-\u2013\u2014][ ])? [✅✓✔☑]\ufe0f? (?:[ *(\[]{{0,4}} (?i:{_DONE}) [*)\]]{{0,3}} $)?
    | \*{{0,2}} [(\[] (?i:{_DONE}) [)\]] \*{{0,2}}
    | [-\u2013\u2014] [ ] \*{{0,2}} (?i:{_DONE}) \*{{0,2}} (?=[ ✅]{{0,3}}$)
    """,
    re.VERBOSE,
)
_STATUS = re.compile(r"(?im)^\W{0,4}status\W{1,12}(.*)")
_SAYS_DONE = re.compile(rf"(?i){_DONE}\b(?! \w| ?[|/])")


def is_done(section: Section) -> bool:
    """Whether its heading has `[x]`, ✅ or "(done)", or is struck out, or its status says so."""
    if box := boxes.at_start_of(section.heading, section.line):
        return box.is_ticked
    if _IN_HEADING.search(section.heading) or section.heading.startswith("~~"):
        return True
    return _SAYS_DONE.match(status(section) or "") is not None


def status(section: Section) -> str | None:
    """What follows "Status:" in the section's own text."""
    paragraphs = (block for block in section.blocks if block.type == "paragraph")
    found = (_STATUS.search(paragraph.children[0].content) for paragraph in paragraphs)
    return next((each[1] for each in found if each), None)


def without_mark(heading: str) -> str:
    """The heading's text, which then stays the same when it is marked."""
    return _IN_HEADING.sub("", heading).strip()
