"""Warns of what may be work and has not become a task, and of the reverse."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import boxes, step_lists, steps, text, unread_lines, vocabulary
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.numbered_headings import STEP, TASK
from planstore.formats.markdown.steps import Step
from planstore.formats.markdown.vocabulary import MAY_BE_WORK, NEVER_WORK, Topic
from planstore.formats.parsed import PlanWarning, listed

_MENTIONS_A_TASK = re.compile(r"(?i)\b(?:task|step)(?::| \d)")


def warn_of_left_out_work(
    sections: Sequence[Section], found: Sequence[Step], warnings: list[PlanWarning]
) -> None:
    """In any style: of open boxes and tasks that a heading has ruled out, perhaps wrongly."""
    known = {step.line for step in found} | {box.line for step in found for box in step.boxes}
    for section in (each for each in sections if each.topic in (Topic.CRITERIA, Topic.EXCLUDED)):
        left = [b for b in boxes.among(section.blocks) if not (b.is_ticked or b.line in known)]
        if section.topic is Topic.EXCLUDED:
            may_be_work = bool(left or (section.numbered and section.numbered.label == TASK))
        else:
            is_sure = vocabulary.is_surely_criteria(section.heading) and not section.numbered
            may_be_work = not is_sure and vocabulary.are_orders([box.text for box in left])
        if may_be_work:
            advice = "this is left out, since a heading says that it is no part of the work"
            warnings.append(PlanWarning(section.line, advice))


def warn_in_checklist(
    steps_of: Mapping[Section, Sequence[Step]], warnings: list[PlanWarning]
) -> None:
    """Warn of items with no box that stand among boxes or read as steps, and of doubtful boxes."""
    found = [step for group in steps_of.values() for step in group]
    ids = {step.id for step in found}
    with_steps = [section for section, group in steps_of.items() if group]
    have_ids = any(step.id != step.default_id for step in found)
    if found and not have_ids and all(map(step_lists.has_boxes_like_criteria, with_steps)):
        advice = "these boxes look like criteria, but are read as tasks since there are no others"
        warnings.append(PlanWarning(found[0].line, advice))
    around_steps = {each for section in with_steps for each in (section, *section.above())}
    numbered_groups = {each.parent for each in around_steps if each.numbered}
    for section in steps_of:
        is_without_steps = section not in around_steps and section.topic in MAY_BE_WORK
        if is_without_steps and any(boxes.among(section.blocks)):
            warnings.append(PlanWarning(section.line, "this has only criteria, so is no task"))
        elif is_without_steps and section.numbered and section.parent in numbered_groups:
            warnings.append(PlanWarning(section.line, "this has no checkboxes, so is no task"))
        else:
            warnings += _plain_lists_in_checklist(section, ids)


def _plain_lists_in_checklist(section: Section, ids: set[str]) -> Iterator[PlanWarning]:
    for block in step_lists.in_section(section):
        if unread := _items_that_may_be_steps(block, ids):
            more = f"; nor are {len(unread) - 1} more in its list" if unread[1:] else ""
            yield PlanWarning(text.line(unread[0]), f"this has no checkbox, so is no task{more}")
        elif section.topic in MAY_BE_WORK and _is_list_of_orders(block):
            advice = "this list has no checkboxes, so its items are no tasks"
            yield PlanWarning(text.line(block), advice)


def warn_of_doubtful_lists(
    lists_of: Mapping[Section, Sequence[Node]], warnings: list[PlanWarning]
) -> None:
    """Warn of lists that are read as steps, though their heading or wording is against it."""
    if any(map(steps.has_markers, lists_of.values())) or _is_only_lists(lists_of):
        return

    def is_doubtful(section: Section, lists: Sequence[Node]) -> bool:
        if section.topic in (*NEVER_WORK, Topic.DESIGN):
            return True
        return section.topic is not Topic.WORK and not step_lists.are_orders(lists)

    if doubtful := [s for s, lists in lists_of.items() if lists and is_doubtful(s, lists)]:
        advice = f"lists that do not look like work are read as steps, under {_names(doubtful)}"
        warnings.append(PlanWarning(doubtful[0].line, advice))


def warn_in_outline(
    lists_of: Mapping[Section, Sequence[Node]], warnings: list[PlanWarning]
) -> None:
    """Warn of sections with no steps that may be work."""
    without_steps = [section for section, lists in lists_of.items() if not lists]
    if unread := [section for section in without_steps if _has_list_that_may_be_work(section)]:
        advice = f"lists that do not look like work are left out, under {_names(unread)}"
        warnings.append(PlanWarning(unread[0].line, advice))
    for section in without_steps:
        is_empty = section.level and not (section.subsections or step_lists.in_section(section))
        if is_empty and section.topic in MAY_BE_WORK:
            warnings.append(PlanWarning(section.line, "this heading has no list of steps"))


def warn_beside_headings(
    step_of: Mapping[Section, Step], outside: Sequence[Section], warnings: list[PlanWarning]
) -> None:
    """Warn of open boxes, lists and headings in no task, and of tasks that may not be work."""
    known = {box.line for step in step_of.values() for box in step.boxes}
    groups = {each for task in step_of for each in task.above()}
    parents = {each.parent for each in (*step_of, *groups) if each.numbered}
    for section in outside:
        open_boxes = (b for b in boxes.work_in(section) if not (b.is_ticked or b.line in known))
        if section.topic is not Topic.CHECKS and (box := next(open_boxes, None)):
            warnings.append(PlanWarning(box.line, "this box is under no task's heading"))
        elif section in groups:
            if section.numbered and any(map(_is_list_of_orders, step_lists.in_section(section))):
                warnings.append(PlanWarning(section.line, "this heading's own list is no task"))
        elif (section.numbered or section.parent in parents) and _is_named_as_work(section):
            warnings.append(PlanWarning(section.line, "this heading is not read as a task"))
    has_signs = any(task.topic is Topic.WORK or step.boxes for task, step in step_of.items())
    descriptions = [step.description for step in step_of.values()]
    if step_of and not (has_signs or vocabulary.are_orders(descriptions)):
        advice = "nothing here looks like work; see that these headings are the tasks"
        warnings.append(PlanWarning(next(iter(step_of)).line, advice))


def warn_of_headings_in_task(parts: Sequence[Section], warnings: list[PlanWarning]) -> None:
    """Warn of headings that stand between two tasks, and may be meant as one."""
    task, *others = parts
    for section in (each for each in others if each.level == task.level):
        is_step_of_task = section.numbered and section.numbered.label == STEP
        if vocabulary.topic(section.heading) is Topic.OTHER and not is_step_of_task:
            advice = "this heading is not read as a task, but as detail of the one above"
            warnings.append(PlanWarning(section.line, advice))


def _items_that_may_be_steps(block: Node, ids: set[str]) -> list[Node]:
    """Those with no box that have either neighbours with boxes, or a task id that is new."""
    has_boxes = any(map(boxes.of, block.children))
    found = []
    for item in block.children:
        words = text.of_item(item)
        is_reference = words.startswith("_")  # Kiro's "_Requirements: 1.2_"
        has_box = boxes.of(item) or unread_lines.is_mistyped_box(words)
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
    is_task = section.numbered or _MENTIONS_A_TASK.search(section.heading)
    return section.topic in MAY_BE_WORK and bool(is_task or vocabulary.is_order(section.heading))
