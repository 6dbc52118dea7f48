"""Decides in which style a Markdown plan is written."""

import re
from collections.abc import Collection, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.findings import PlanSyntaxError
from planstore.formats.markdown import boxes, done_marks, step_lists, steps, text
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.numbered_headings import STEP, TASK, TASK_ID
from planstore.formats.markdown.vocabulary import Topic
from planstore.formats.parsed import PlanStyle

_ASIDES = (Topic.BACKGROUND, Topic.CHECKS)
_NAMES_A_FILE = re.compile(r"(?i)\W{0,4}files?\**:")


def by_boxes(sections: Sequence[Section]) -> PlanStyle:
    """The choice of `parse_plan`, which must never change."""
    has_boxes = any(box.is_usual for section in sections for box in boxes.among(section.blocks))
    return PlanStyle.CHECKLIST if has_boxes else PlanStyle.OUTLINE


def are_tasks(headings: Collection[Section], sections: Sequence[Section]) -> bool:
    """Whether these numbered headings are the plan's tasks, and not just its groups."""
    if not headings:
        return False
    labels = {each.numbered.label for each in headings if each.numbered}
    is_named_as_tasks = not labels.isdisjoint((TASK, STEP))
    if all(each.parent and each.parent.topic in _ASIDES for each in headings):
        return is_named_as_tasks and not _has_work_besides(headings, sections)
    if is_named_as_tasks or all(boxes.at_start_of(each.heading, each.line) for each in headings):
        return True
    work = (box for section in sections for box in boxes.work_in(section))
    if sum(bool(boxes.title(box.text).id) for box in work) > len(headings):
        return False
    if TASK_ID in labels:
        return True
    return len(headings) > 1 and 2 * sum(map(_is_list_of_steps, headings)) <= len(headings)


def among_lists(sections: Sequence[Section]) -> PlanStyle:
    """A checklist if its boxes are the work, and otherwise an outline.

    Raises:
        PlanSyntaxError: A heading says that a plain list is the work, and there are boxes too.
    """
    work = {section: found for section in sections if (found := boxes.work_in(section))}
    if any(boxes.title(box.text).id for found in work.values() for box in found):
        return PlanStyle.CHECKLIST
    plain = [s for s, lists in step_lists.of_plan(sections).items() if lists and s not in work]
    if not work or (plain and all(map(step_lists.has_boxes_like_criteria, work))):
        return PlanStyle.OUTLINE
    named_plain = [section for section in plain if section.topic is Topic.WORK]
    if len(named_plain) > sum(section.topic is Topic.WORK for section in work):
        first_box = next(iter(work.values()))[0]
        raise PlanSyntaxError(
            named_plain[0].line,
            f"the work may be the list here, or the boxes from line {first_box.line} on; "
            "give the style outline or checklist",
        )
    return PlanStyle.CHECKLIST


def _has_work_besides(headings: Collection[Section], sections: Sequence[Section]) -> bool:
    inside = {part for heading in headings for part in heading.with_subsections()}
    lists_of = step_lists.of_plan([section for section in sections if section not in inside])
    return any(lists and section.topic is Topic.WORK for section, lists in lists_of.items())


def _is_code_or_file(block: Node) -> bool:
    is_file = block.type == "paragraph" and _NAMES_A_FILE.match(text.of(block)) is not None
    return is_file or block.type in ("fence", "code_block")


def _is_list_of_steps(heading: Section) -> bool:
    """Whether it has boxes that are work, or plain lists and no sign of describing one change."""
    parts = [s for s in heading.with_subsections() if s.topic in (heading.topic, Topic.WORK)]
    blocks = [block for part in parts for block in part.blocks]
    lists = [block for block in blocks if block.type in text.LISTS]
    if any(map(boxes.work_in, parts)) or steps.has_markers(lists):
        return True
    has_numbered_parts = any(part.numbered for part in parts[1:])
    if has_numbered_parts or done_marks.status(heading) or any(map(_is_code_or_file, blocks)):
        return False
    kinds = [{each.type for each in step_lists.in_section(part)} for part in parts]
    return any(kinds) and all(len(each) < len(text.LISTS) for each in kinds)
