"""From bytes to sections: each heading with the blocks directly under it."""

import codecs
import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from planstore import validation
from planstore.errors import InvalidInput
from planstore.formats.markdown import text
from planstore.formats.markdown.findings import PlanSyntaxError, PlanWarning

_DEEPEST = 100
# With references on, "[approval]: why" would be a link's definition, and vanish.
_BLOCKS = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).disable(["inline", "reference"])
_INLINE = MarkdownIt("commonmark")

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FRONT_MATTER = re.compile(
    r"\A\s*?^(?:---[ \t]*\n(?=(?:#[^\n]*\n)*[\w\"'][\w \"'-]*:)|\+\+\+[ \t]*\n)"
    r".*?^(?:---|\.\.\.|\+\+\+)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_LINE_START = re.compile(r"^[ \t\xa0]*(?:(?:#{1,6}|[-*+]|\d{1,9}[.)])[ \xa0]+)?", re.MULTILINE)
_LOOKS_LIKE_AN_ITEM = re.compile(
    r"\s*(?:[-*+•]\s+\S|-[^\W\d]|\d{1,9}[.)](?:\s+\S|[^\W\d])|[-*+]?\[[ xX-]?\])"
)
# Signs that what stands between two "---" lines is steps, and not front matter: in YAML, a list
# follows its key directly, and is not numbered.
_STEP_NOT_YAML = re.compile(r"(?im)^\d+[.)] |\n\n[-*+] |^[-*+] \[.\] |\[approval\]")


@dataclass(slots=True)
class Section:
    """A heading and its blocks. The first section is what comes before any heading."""

    level: int
    line: int
    headings: tuple[str, ...]
    #: The position of each of `headings` among its siblings, from 0.
    path: tuple[int, ...]
    blocks: list[Node] = field(default_factory=list)
    subsections: int = 0

    def default_id(self, position: int) -> str:
        """The id of a step that names none."""
        return ".".join(map(str, (*self.path, position)))


def decode(source: object) -> str:
    """The text, with no byte order mark and with one kind of line end."""
    if isinstance(source, bytes | bytearray):
        encoding = _encoding(bytes(source[:4]))
        try:
            source = source.decode(encoding)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise PlanSyntaxError(line, f"this is not {encoding}; save it as UTF-8") from None
    if not isinstance(source, str):
        raise InvalidInput(f"give the plan's text or bytes, not a {type(source).__name__}")
    checked = validation.optional_text(source, "the plan") or ""
    return re.sub(r"\r\n?", "\n", checked.lstrip("\ufeff"))


def read(source: str, warnings: list[PlanWarning]) -> list[Section]:
    """The sections in document order."""
    body = source
    if (front := _FRONT_MATTER.match(source)) and not _STEP_NOT_YAML.search(front[0]):
        # Blank lines stand in for it, so that line numbers stay right.
        body = "\n" * front[0].count("\n") + source[front.end() :]
    # Text pasted from a web page has no-break spaces where Markdown needs plain ones.
    body = _LINE_START.sub(lambda found: found[0].replace("\xa0", " "), body)
    tokens = _BLOCKS.parse(body + "\n")
    for token in tokens:
        if token.level >= _DEEPEST - 1 and token.map:  # The parser would drop what is deeper.
            raise PlanSyntaxError(token.map[0] + 1, "this is nested too deep")
    sections = [Section(0, 1, (), ())]
    enclosing = sections[:]
    for block in Node(tokens).children:
        if block.type != "heading":
            _warn_of_hidden_items(block, warnings)
            sections[-1].blocks.append(block)
            continue
        if re.match(r"\[[ xX-]\]", text.of(block)):
            warnings.append(PlanWarning(text.line(block), "a checkbox in a heading is not read"))
        level = int(block.tag[1])
        while enclosing[-1].level >= level:
            enclosing.pop()
        parent = enclosing[-1]
        headings = (*parent.headings, text.of(block))
        section = Section(level, text.line(block), headings, (*parent.path, parent.subsections))
        parent.subsections += 1
        sections.append(section)
        enclosing.append(section)
    return sections


def title(sections: list[Section]) -> str | None:
    """The first top-level heading, as plain text."""
    heading = next((section.headings[-1] for section in sections if section.level == 1), "")
    spans = _INLINE.parseInline(text.without_gate(heading))[0].children or ()
    return "".join(s.content for s in spans if s.type in ("text", "code_inline")).strip() or None


def _encoding(start: bytes) -> str:
    for mark, encoding in _BOMS:
        if start.startswith(mark):
            return encoding
    if start[:2].count(0) == 1:  # An ASCII character in UTF-16, with no byte order mark.
        return "utf-16-le" if start[0] else "utf-16-be"
    return "utf-8"


def _warn_of_hidden_items(block: Node, warnings: list[PlanWarning]) -> None:
    """Markdown reads some lines as text or code that their author took for list items."""
    for node in block.walk():
        if node.type == "blockquote":
            for item in (inner for inner in node.walk() if inner.type == "list_item"):
                warnings.append(PlanWarning(text.line(item), "a quoted list item is not a step"))
        if node.type not in ("inline", "code_block", "html_block", "fence"):
            continue
        if node.type == "fence" and _is_closed(node):
            continue
        if node.type == "html_block" and re.fullmatch(r"(?s)\s*<!--.*-->\s*", node.content):
            continue
        opens_item = node.type == "inline" and text.opens_item(node)
        for offset, line in enumerate(node.content.split("\n")):
            if not _LOOKS_LIKE_AN_ITEM.match(line) or (opens_item and not offset):
                continue
            if node.type == "fence":
                raise PlanSyntaxError(text.line(node), "this code block is never closed")
            advice = "this looks like a list item, and Markdown does not read it as one"
            warnings.append(PlanWarning(text.line(node) + offset, advice))


def _is_closed(fence: Node) -> bool:
    start, end = fence.map or (0, 0)
    # A closed fence has two lines more than its content.
    return end - start == fence.content.count("\n") + 2
