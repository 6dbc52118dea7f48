"""From text to sections: each heading with the blocks directly under it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.limits import (
    LONGEST_TITLE,
    MAX_MARKDOWN_LENGTH,
    MAX_MARKDOWN_LINES,
    MAX_MARKDOWN_TOKENS,
    MAX_NESTING,
)
from planstore.formats.markdown import numbered_headings, text, vocabulary
from planstore.formats.markdown.numbered_headings import BARE, STEP, TASK, NumberedHeading
from planstore.formats.markdown.vocabulary import Topic
from planstore.formats.parsed import PlanSyntaxError

_INLINE = MarkdownIt("commonmark")

_FRONT_MATTER = re.compile(
    r"\A\s*?^(?:---[ \t]*\n(?=(?:#[^\n]*\n)*[\w\"'][\w \"'-]*:)|\+\+\+[ \t]*\n)"
    r".*?^(?:---|\.\.\.|\+\+\+)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_TODOS = re.compile(r"(?m)^todos: *\n *- ")
_LINE_START = re.compile(r"^[ \t\xa0]*(?:(?:#{1,6}|[-*+]|\d{1,9}[.)])[ \xa0]+)?", re.MULTILINE)
# Signs that what stands between two "---" lines is steps, and not front matter: in YAML, a list
# follows its key directly, and is not numbered.
_STEP_NOT_YAML = re.compile(r"(?im)^\d+[.)] |\n\n[-*+] |^[-*+] \[.\] |\[approval\]")


class Place(NamedTuple):
    """The headings above a step, and whether any of them has a gate."""

    headings: tuple[str, ...] = ()
    gated: bool = False

    def under(self, heading: str) -> "Place":
        """The place below one more heading."""
        headings = (*self.headings, text.without_gate(heading))
        return Place(headings, self.gated or text.has_gate(heading))


@dataclass(slots=True, eq=False)
class Section:
    """A heading and its blocks. The first section is what comes before any heading."""

    level: int = 0
    line: int = 1
    first_line_of_content: int = 1
    heading: str = ""
    parent: "Section | None" = None
    place: Place = field(default_factory=Place)
    #: The position of each of the headings above it among its siblings, and its own, from 0.
    path: tuple[int, ...] = ()
    #: Whether its heading names the whole plan.
    is_title: bool = False
    numbered: NumberedHeading | None = None
    #: What its heading says that it is about, or else what the nearest one above says.
    topic: Topic = Topic.OTHER
    blocks: list[Node] = field(default_factory=list)
    subsections: list["Section"] = field(default_factory=list)

    def default_id(self, position: int) -> str:
        """The id of a step that names none."""
        return ".".join(map(str, (*self.path, position)))

    def with_subsections(self) -> Iterator["Section"]:
        """This and all that are under it, in document order."""
        yield self
        for subsection in self.subsections:
            yield from subsection.with_subsections()

    def above(self) -> Iterator["Section"]:
        """The sections that it is in, the nearest first."""
        section = self.parent
        while section is not None:
            yield section
            section = section.parent


def body_of(source: str) -> str:
    """The text to parse. Each line keeps its number."""
    if len(source) > MAX_MARKDOWN_LENGTH:
        line = source.count("\n", 0, MAX_MARKDOWN_LENGTH) + 1
        raise PlanSyntaxError(
            line, f"the plan is over {MAX_MARKDOWN_LENGTH:,} characters; split it"
        )
    if source.count("\n") > MAX_MARKDOWN_LINES:
        raise PlanSyntaxError(MAX_MARKDOWN_LINES + 1, "the plan has too many lines; split it")
    if (front := _FRONT_MATTER.match(source)) and not _STEP_NOT_YAML.search(front[0]):
        source = "\n" * front[0].count("\n") + source[front.end() :]
    # Text pasted from a web page has no-break spaces where Markdown needs plain ones.
    return _LINE_START.sub(lambda found: found[0].replace("\xa0", " "), source)


def line_of_todos(source: str) -> int | None:
    """Where the front matter has a list of `todos`, as Cursor's plans do."""
    front = _FRONT_MATTER.match(source)
    found = _TODOS.search(front[0]) if front else None
    return source.count("\n", 0, found.start()) + 1 if found else None


def sections_of(body: str) -> list[Section]:
    """The sections in document order."""
    blocks = _blocks_of(body)
    title = _title_among([block for block in blocks if block.type == "heading"])
    sections = [Section()]
    for block in blocks:
        if block.type == "heading":
            sections.append(_section(block, sections[-1], is_title=block is title))
        else:
            sections[-1].blocks.append(block)
    return sections


def title(sections: list[Section]) -> str | None:
    """The first top-level heading, as plain text."""
    heading = next((section.place.headings[-1] for section in sections if section.level == 1), "")
    spans = _INLINE.parseInline(heading[:LONGEST_TITLE])[0].children or ()
    return "".join(s.content for s in spans if s.type in ("text", "code_inline")).strip() or None


def _title_among(headings: list[Node]) -> Node | None:
    """The first heading, if no other is of its level, and none counts on from its number."""
    if not headings or [each for each in headings if each.tag == "h1"] != headings[:1]:
        return None
    first, *others = (numbered_headings.parse(text.of(each)) for each in headings)
    if first and first.label in (TASK, STEP):
        next_one = next((each for each in others if each and each.label == first.label), None)
        if next_one and next_one.number != "1" and not next_one.is_part_of(first):
            return None
    return headings[0]


def _section(block: Node, previous: Section, *, is_title: bool) -> Section:
    level, heading = int(block.tag[1]), text.of(block)
    parent = next(each for each in (previous, *previous.above()) if each.level < level)
    place, path = parent.place.under(heading), (*parent.path, len(parent.subsections))
    start, end = block.map or (0, 0)
    section = Section(level, start + 1, end + 1, heading, parent, place, path, is_title)
    parent.subsections.append(section)
    if not is_title:
        section.numbered = numbered_headings.parse(place.headings[-1])
        section.topic = _topic(section, parent.topic)
    return section


def _topic(section: Section, topic_above: Topic) -> Topic:
    label = section.numbered.label if section.numbered else BARE
    if topic_above is Topic.EXCLUDED or (topic_above is Topic.CRITERIA and label != TASK):
        return topic_above
    own = vocabulary.topic(section.heading) if label == BARE else Topic.WORK
    return topic_above if own is Topic.OTHER else own


def _blocks_of(body: str) -> list[Node]:
    """The outermost blocks."""
    tokens = _PARSER.parse(body + "\n", {"quotes_by_line": Counter[int]()})
    for token in tokens:
        if token.level >= MAX_NESTING - 1 and token.map:  # The parser would drop what is deeper.
            raise PlanSyntaxError(token.map[0] + 1, "this is nested too deep")
    return Node(tokens).children


def _count_quote(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """The parser asks if this line, which has no ">", ends a quote. It never does.

    Each quote reads ahead to the next blank line, so many with none between take squared time.
    """
    quotes = state.env["quotes_by_line"]
    quotes[line] += 1
    if quotes[line] > MAX_NESTING:
        raise PlanSyntaxError(line + 1, "too many quotes run on to here; put blank lines between")
    return False


def _count_blocks(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """The parser asks if a block begins here. One line can open dozens, which each take memory."""
    if len(state.tokens) > MAX_MARKDOWN_TOKENS:
        raise PlanSyntaxError(line + 1, "the plan has too many items and paragraphs; split it")
    return False


# With references on, "[approval]: why" would be a link's definition, and vanish.
_PARSER = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable(["inline", "reference"])
_PARSER.block.ruler.push("count_quote", _count_quote, {"alt": ["blockquote"]})
_PARSER.block.ruler.before("table", "count_blocks", _count_blocks)
