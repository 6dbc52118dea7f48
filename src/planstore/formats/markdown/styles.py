"""Reads a Markdown plan in one of its three styles."""

from collections.abc import Iterator
from contextlib import suppress

from planstore.errors import InvalidInput
from planstore.formats.findings import WHOLE_FILE, PlanSyntaxError, PlanWarning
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
    steps,
    style_choice,
    task_headings,
    task_specs,
    unread_lines,
)
from planstore.formats.markdown.steps import Step
from planstore.formats.parsed import ParsedPlan, PlanStyle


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
        if style_choice.are_tasks(self._numbered_tasks, self._repaired_sections):
            return PlanStyle.HEADINGS
        return style_choice.among_lists(self._sections)

    def style_by_boxes(self) -> PlanStyle:
        """A checklist if it has any box, and otherwise an outline."""
        return style_choice.by_boxes(self._sections)

    def read(self, style: PlanStyle, *, as_released: bool = False) -> ParsedPlan:
        """The plan. With `as_released`, it has the ids that `parse_plan` has always given."""
        warnings: list[PlanWarning] = []
        found = self.steps(style, warnings, as_released=as_released)
        if not found:
            raise self._no_steps(style)
        tasks = task_specs.of_steps(found, len(self._source))
        warnings += self._unread_progress(found)
        if as_released:
            warnings += self._other_style_than(style)
        title, in_order = self.title, sorted(set(warnings))
        return ParsedPlan(title, slug_of(title), tasks, in_order, self._source, style)

    def steps(
        self, style: PlanStyle, warnings: list[PlanWarning], *, as_released: bool
    ) -> list[Step]:
        """The steps, with their ids and their order."""
        sections = self._repaired_sections if style is PlanStyle.HEADINGS else self._sections
        warnings += unread_lines.among(sections, style)
        if style is PlanStyle.HEADINGS:
            ids = self._numbered_tasks or task_headings.by_name(sections)
            found = headings.read(self._source, sections, ids, warnings)
        elif style is PlanStyle.CHECKLIST:
            warnings += unread_lines.boxes_in_misread_code(sections, self._repaired_sections)
            found = checklist.read(sections, warnings, as_released=as_released)
        else:
            found = outline.read(sections, warnings, as_released=as_released)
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

    def _other_style_than(self, style: PlanStyle) -> list[PlanWarning]:
        with suppress(InvalidInput):
            if (likely := self.style()) is not style:
                advice = f"this is read in the style {style}, but looks like the style {likely}"
                return [PlanWarning(WHOLE_FILE, f"{advice}, which gives other tasks and ids")]
        return []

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
