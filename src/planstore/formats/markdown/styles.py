"""Decides which of the three styles a Markdown plan has, and reads it so."""

import re
from collections.abc import Collection, Iterator, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.limits import slug_of
from planstore.formats.markdown import (
    boxes,
    checklist,
    document,
    done_marks,
    fences,
    headings,
    missed_work,
    outline,
    step_lists,
    steps,
    task_headings,
    task_specs,
    text,
    unread_lines,
)
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.numbered_headings import STEP, TASK, TASK_ID
from planstore.formats.markdown.steps import Step
from planstore.formats.markdown.vocabulary import Topic
from planstore.formats.parsed import ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning

_ASIDES = (Topic.BACKGROUND, Topic.CHECKS)
_NAMES_A_FILE = re.compile(r"(?i)\W{0,4}files?\**:")


class MarkdownPlan:
    """A parsed document, which can be read in any style."""

    def __init__(self, source: str, fallback_title: str) -> None:
        body = document.body_of(source)
        self._source = source
        self._sections = self._repaired_sections = document.sections_of(body)
        if (repaired := fences.repaired(body)) != body:
            self._repaired_sections = document.sections_of(repaired)
        self._numbered_tasks = task_headings.by_number(self._repaired_sections)
        self.title = document.title(self._sections) or fallback_title

    def style(self) -> PlanStyle:
        """The style that it is written in, or `PlanSyntaxError` if no rule decides."""
        if _are_tasks(self._numbered_tasks, self._repaired_sections):
            return PlanStyle.HEADINGS
        return _among_lists(self._sections)

    def read(self, style: PlanStyle) -> ParsedPlan:
        """The plan, with its warnings."""
        warnings: list[PlanWarning] = []
        found = self.steps(style, warnings)
        if not found:
            raise self._no_steps(style)
        tasks = task_specs.of_steps(found, len(self._source))
        warnings += self._unread_progress(found)
        title, in_order = self.title, sorted(set(warnings))
        return ParsedPlan(title, slug_of(title), tasks, in_order, self._source, style, None)

    def steps(self, style: PlanStyle, warnings: list[PlanWarning]) -> list[Step]:
        """The steps, with their ids and their order."""
        sections = self._repaired_sections if style is PlanStyle.HEADINGS else self._sections
        warnings += unread_lines.among(sections, style)
        if style is PlanStyle.HEADINGS:
            ids = self._numbered_tasks or task_headings.by_name(sections)
            found = headings.read(self._source, sections, ids, warnings)
        elif style is PlanStyle.CHECKLIST:
            warnings += unread_lines.boxes_in_misread_code(sections, self._repaired_sections)
            found = checklist.read(sections, warnings)
        else:
            found = outline.read(sections, warnings)
        steps.refuse_empty_gates(sections, found)
        missed_work.warn_of_left_out_work(sections, found, warnings)
        return found

    def _unread_progress(self, found: list[Step]) -> Iterator[PlanWarning]:
        """What may say that open tasks are done."""
        if line := document.line_of_todos(self._source):
            yield PlanWarning(
                line, "these todos and their statuses are not read; tick what is done"
            )
        title = next((section for section in self._sections if section.is_title), None)
        is_open = any(not (step.done or step.milestone) for step in found)
        if title and is_open and done_marks.has_done_status(title):
            yield PlanWarning(title.line, "the plan says that it is complete, but has open tasks")

    def _no_steps(self, style: PlanStyle) -> PlanSyntaxError:
        advice = 'write them as a list, or under headings such as "Task 1"'
        if style is not PlanStyle.CHECKLIST and any(
            box for section in self._sections for box in boxes.among(section.blocks)
        ):
            advice = "if its boxes are the work, give the style checklist"
        elif style is not PlanStyle.HEADINGS and task_headings.by_name(self._sections):
            advice += "; if its headings are the work, give the style headings"
        if unread := next(unread_lines.among(self._sections, style), None):
            advice = f"see {unread}"
        return PlanSyntaxError(1, f"the plan has no steps; {advice}")


def _are_tasks(headings: Collection[Section], sections: Sequence[Section]) -> bool:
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


def _among_lists(sections: Sequence[Section]) -> PlanStyle:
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
