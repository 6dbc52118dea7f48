"""Warns of what may be work and has not become a task, and of the reverse."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.findings import PlanSyntaxError, PlanWarning, listed
from planstore.formats.markdown import boxes, step_lists, steps, text, vocabulary
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.steps import Step
from planstore.formats.markdown.vocabulary import Topic

_BULLET = r"(?:[-*+•]|\d{1,9}[.)])"
_LOOKS_LIKE_A_BOX = re.compile(rf"[\s>|]*(?:{_BULLET}\s*)?(?:\[[ xX-]?\](?!\()|[☐☑☒]) *[^\s,;)\]]")
_LOOKS_LIKE_AN_ITEM = re.compile(rf"\s*(?:{_BULLET}\s+\S|(?:-|\d{{1,9}}[.)])[^\W\d])")
_MISTYPED_BOX = re.compile(r"[*_]*\[(?: *[xX]? *)\](?!\()")
# Terminals' colour codes, also with the escape lost or spelled out, and characters with no width.
_UNSEEN = re.compile(r"(?:\x1b|\\e|\\033|\\x1b|\^\[|␛)?\[[\d;]{0,20}m|[\u200b-\u200f\u2060\ufeff]")
_MAY_BE_WORK = (Topic.WORK, Topic.OTHER)


def warn_of_unread_lines(
    sections: Sequence[Section], warnings: list[PlanWarning], *, plain_items_too: bool
) -> None:
    """Markdown reads some lines as text or code that their author took for boxes or list items."""
    for section in sections:
        if boxes.at_start_of(section.heading, section.line):
            warnings.append(PlanWarning(section.line, "a checkbox in a heading is not read"))
        items_too = plain_items_too and section.topic in _MAY_BE_WORK
        for block in section.blocks:
            warnings += _unread_lines(block, items_too)
            is_quote = block.type == "blockquote"
            for item in (node for node in block.walk() if node.type == "list_item"):
                if _is_quoted(item) and (boxes.of(item) or (items_too and is_quote)):
                    warnings.append(PlanWarning(text.line(item), "a quoted list item is no task"))


def warn_of_boxes_in_misread_code(
    sections: Sequence[Section], repaired: Sequence[Section], warnings: list[PlanWarning]
) -> None:
    """Compare the boxes that Markdown sees with those that are there once fences are paired."""
    seen, meant = (
        {box.line for section in each for box in boxes.among(section.blocks)}
        for each in (sections, repaired)
    )
    if lines := seen ^ meant:
        advice = "nested fences have mixed up boxes and code from here on; lengthen the outer fence"
        warnings.append(PlanWarning(min(lines), advice))


def warn_in_checklist(
    steps_of: Mapping[Section, Sequence[Step]], warnings: list[PlanWarning]
) -> None:
    """Of items with no box that stand among boxes, or that read as steps."""
    ids = {step.id for found in steps_of.values() for step in found}
    with_steps = {each for s, found in steps_of.items() if found for each in (s, *s.above())}
    numbered_groups = {each.parent for each in with_steps if each.numbered}
    for section in steps_of:
        if section.numbered and section not in with_steps and section.parent in numbered_groups:
            warnings.append(PlanWarning(section.line, "this has no checkboxes, so is no task"))
            continue
        has_only_criteria = section not in with_steps and any(boxes.among(section.blocks))
        if has_only_criteria and section.topic in _MAY_BE_WORK:
            warnings.append(PlanWarning(section.line, "this has only criteria, so is no task"))
        for block in step_lists.in_section(section):
            if unread := _items_that_may_be_steps(block, ids):
                problem = "this has no checkbox, so is no task"
                more = f"; nor are {len(unread) - 1} more in its list" if unread[1:] else ""
                warnings.append(PlanWarning(text.line(unread[0]), problem + more))
            elif section.topic in _MAY_BE_WORK and _is_list_of_orders(block):
                advice = "this list has no checkboxes, so its items are no tasks"
                warnings.append(PlanWarning(text.line(block), advice))


def warn_of_doubtful_lists(
    lists_of: Mapping[Section, Sequence[Node]], warnings: list[PlanWarning], *, by_wording: bool
) -> None:
    """Of lists that an outline reads as steps, though their heading or wording is against it."""
    if any(map(steps.has_markers, lists_of.values())) or _is_only_lists(lists_of):
        return

    def is_doubtful(section: Section, lists: Sequence[Node]) -> bool:
        if section.topic in (Topic.BACKGROUND, Topic.CRITERIA, Topic.DESIGN):
            return True
        return by_wording and section.topic is not Topic.WORK and not step_lists.are_orders(lists)

    if doubtful := [s for s, lists in lists_of.items() if lists and is_doubtful(s, lists)]:
        advice = f"these lists do not look like work, but are read as steps: {_names(doubtful)}"
        warnings.append(PlanWarning(doubtful[0].line, advice))


def warn_in_outline(
    lists_of: Mapping[Section, Sequence[Node]], warnings: list[PlanWarning]
) -> None:
    """Of sections with no steps that may be work."""
    without_steps = [section for section, lists in lists_of.items() if not lists]
    if unread := [section for section in without_steps if _has_list_that_may_be_work(section)]:
        advice = f"these lists do not look like work, and are no tasks: {_names(unread)}"
        warnings.append(PlanWarning(unread[0].line, advice))
    for section in without_steps:
        is_empty = section.level and not (section.subsections or step_lists.in_section(section))
        if is_empty and section.topic in _MAY_BE_WORK:
            warnings.append(PlanWarning(section.line, "this heading has no list of steps"))


def warn_beside_headings(
    step_of: Mapping[Section, Step], outside: Sequence[Section], warnings: list[PlanWarning]
) -> None:
    """Of open boxes and headings that are in no task, and of tasks that may not be work."""
    known = {box.line for step in step_of.values() for box in step.boxes}
    groups = {each for task in step_of for each in task.above()}
    parents = {each.parent for each in (*step_of, *groups) if each.numbered}
    for section in outside:
        open_boxes = (b for b in boxes.work_in(section) if not (b.is_ticked or b.line in known))
        if section.topic is not Topic.CHECKS and (box := next(open_boxes, None)):
            warnings.append(PlanWarning(box.line, "this box is under no task's heading"))
        elif section.parent in parents and section not in groups and _is_named_as_work(section):
            warnings.append(PlanWarning(section.line, "this heading is not read as a task"))
    has_signs = any(task.topic is Topic.WORK or step.boxes for task, step in step_of.items())
    descriptions = [step.description for step in step_of.values()]
    if step_of and not (has_signs or vocabulary.are_orders(descriptions)):
        advice = "nothing here looks like work; see that these headings are the tasks"
        warnings.append(PlanWarning(next(iter(step_of)).line, advice))


def _unread_lines(block: Node, items_too: bool) -> Iterator[PlanWarning]:
    for node in filter(_is_not_meant_as_code, block.walk()):
        opens_item = node.type == "inline" and text.opens_item(node)
        for offset, line in enumerate(node.content.split("\n")):
            shown, number = _UNSEEN.sub("", line), text.line(node) + offset
            if opens_item and not offset:
                if _MISTYPED_BOX.match(shown) and not boxes.at_start_of(line, number):
                    yield PlanWarning(number, "this is not read as a box; write [ ] or [x]")
            elif _LOOKS_LIKE_A_BOX.match(shown) or (items_too and _LOOKS_LIKE_AN_ITEM.match(shown)):
                if node.type == "fence":
                    raise PlanSyntaxError(text.line(node), "this code block is never closed")
                cause = "Markdown does not read it as one" if shown == line else "has hidden codes"
                yield PlanWarning(number, f"this looks like a list item, but {cause}")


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


def _items_that_may_be_steps(block: Node, ids: set[str]) -> list[Node]:
    """Those with no box that have either neighbours with boxes, or a task id that is new."""
    has_boxes = any(map(boxes.of, block.children))
    found = []
    for item in block.children:
        words = text.of_item(item)
        is_reference = words.startswith("_")  # Kiro's "_Requirements: 1.2_"
        has_box = boxes.of(item) or _MISTYPED_BOX.match(_UNSEEN.sub("", words))
        if not (is_reference or has_box or any(boxes.among(item.children))):
            id = boxes.title(words).id
            if has_boxes or (id.startswith("T") and id not in ids):
                found.append(item)
    return found


def _is_list_of_orders(block: Node) -> bool:
    return not any(boxes.among([block])) and step_lists.are_orders([block])


def _is_only_lists(sections: Iterable[Section]) -> bool:
    """Whether the file can be nothing but steps: no prose, and no word of anything else."""
    return all(
        block.type in text.LISTS and vocabulary.topic(section.heading) is not Topic.BACKGROUND
        for section in sections
        for block in section.blocks
    )


def _has_list_that_may_be_work(section: Section) -> bool:
    lists = step_lists.in_section(section)
    return bool(lists) and (section.topic is Topic.OTHER or step_lists.are_orders(lists))


def _names(sections: Iterable[Section]) -> str:
    return listed([repr(section.heading[:40]) for section in sections])


def _is_named_as_work(section: Section) -> bool:
    is_named = bool(section.numbered) or vocabulary.is_order(section.heading)
    return is_named and section.topic in _MAY_BE_WORK
