"""Finds lines that their author took for boxes, items or headings, and Markdown does not."""

import re
from collections.abc import Iterator, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import boxes, numbered_headings, text
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.vocabulary import MAY_BE_WORK
from planstore.formats.parsed import PlanStyle, PlanSyntaxError, PlanWarning

_BULLET = r"(?:[-*+•]|\d{1,9}[.)])"
_LOOKS_LIKE_A_BOX = re.compile(rf"[\s>|]*(?:{_BULLET}\s*)?(?:\[[ xX-]?\](?!\()|[☐☑☒]) *[^\s,;)\]]")
_LOOKS_LIKE_AN_ITEM = re.compile(rf"\s*(?:{_BULLET}\s+\S|(?:-|\d{{1,9}}[.)])[^\W\d])")
_LOOKS_LIKE_A_HEADING = re.compile(r"\s*#{2,6} *(.*)")
_MISTYPED_BOX = re.compile(r"[*_]*\[ *(?:[xX] *)?\](?!\()")
# Terminals' colour codes, also with the escape lost or spelled out, and characters with no width.
_UNSEEN = re.compile(r"(?:\x1b|\\e|\\033|\\x1b|\^\[|␛)?\[[\d;]{0,20}m|[\u200b-\u200f\u2060\ufeff]")


def among(sections: Sequence[Section], style: PlanStyle) -> Iterator[PlanWarning]:
    """Those that could have been work in this style."""
    for section in sections:
        if style is not PlanStyle.HEADINGS and boxes.at_start_of(section.heading, section.line):
            yield PlanWarning(section.line, "a checkbox in a heading is not read")
        items_too = style is PlanStyle.OUTLINE and section.topic in MAY_BE_WORK
        for block in section.blocks:
            for node in block.walk():
                if _is_not_meant_as_code(node):
                    yield from _in_text(node, items_too)
                elif node.type == "list_item" and _is_quoted(node):
                    is_beside_steps = items_too and block.type == "blockquote"
                    if is_beside_steps or boxes.of(node):
                        yield PlanWarning(text.line(node), "a quoted list item is no task")


def boxes_in_misread_code(
    sections: Sequence[Section], repaired: Sequence[Section]
) -> Iterator[PlanWarning]:
    """Compare the boxes that Markdown sees with those that are there once fences are paired."""
    seen, meant = (
        {box.line for section in each for box in boxes.among(section.blocks)}
        for each in (sections, repaired)
    )
    if lines := seen ^ meant:
        advice = "nested fences have mixed up boxes and code from here on; lengthen the outer fence"
        yield PlanWarning(min(lines), advice)


def is_mistyped_box(words: str) -> bool:
    """Whether an item starts with what was meant as a box."""
    return bool(_MISTYPED_BOX.match(_UNSEEN.sub("", words))) and not boxes.at_start_of(words, 0)


def _in_text(node: Node, items_too: bool) -> Iterator[PlanWarning]:
    opens_item = node.type == "inline" and text.opens_item(node)
    for offset, line in enumerate(node.content.split("\n")):
        shown, number = _UNSEEN.sub("", line), text.line(node) + offset
        cause = "Markdown does not read it as one" if shown == line else "has hidden codes"
        if opens_item and not offset:
            if is_mistyped_box(line):
                yield PlanWarning(number, "this is not read as a box; write [ ] or [x]")
        elif _LOOKS_LIKE_A_BOX.match(shown) or (items_too and _LOOKS_LIKE_AN_ITEM.match(shown)):
            if node.type == "fence":
                raise PlanSyntaxError(text.line(node), "this code block is never closed")
            yield PlanWarning(number, f"this looks like a list item, but {cause}")
        elif (heading := _LOOKS_LIKE_A_HEADING.match(shown)) and numbered_headings.parse(
            heading[1]
        ):
            yield PlanWarning(number, f"this looks like a heading, but {cause}")


def _is_not_meant_as_code(node: Node) -> bool:
    if node.type == "fence":
        start, end = node.map or (0, 0)
        is_closed = end - start == node.content.count("\n") + 2  # Its content, and two fences.
        return not is_closed
    if node.type == "html_block":
        content = node.content.strip()
        return not (content.startswith("<!--") and content.endswith("-->"))
    return node.type in ("inline", "code_block")


def _is_quoted(node: Node) -> bool:
    return node.parent is not None and (node.type == "blockquote" or _is_quoted(node.parent))
