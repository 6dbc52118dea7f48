"""Reads a Markdown plan in one of its three styles."""

from contextlib import suppress

from planstore.errors import InvalidInput
from planstore.formats.findings import WHOLE_FILE, PlanSyntaxError, PlanWarning
from planstore.formats.markdown import (
    boxes,
    checklist,
    document,
    fences,
    headings,
    missed_work,
    outline,
    steps,
    style_choice,
    task_headings,
    task_specs,
)
from planstore.formats.markdown.steps import Step
from planstore.formats.parsed import ParsedPlan, PlanStyle
from planstore.slugs import slugify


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

    def read(self, style: PlanStyle, *, keeps_ids: bool = False) -> ParsedPlan:
        """The plan. With `keeps_ids`, every list of an outline is steps, and #6 is no id."""
        warnings: list[PlanWarning] = []
        found = self.steps(style, warnings, keeps_ids=keeps_ids)
        if not found:
            raise self._no_steps(style, warnings)
        tasks = task_specs.of_steps(found, len(self._source))
        if keeps_ids:
            warnings += self._other_style_than(style)
        title, in_order = self.title, sorted(set(warnings))
        return ParsedPlan(title, slugify(title), tasks, in_order, self._source, style)

    def steps(
        self, style: PlanStyle, warnings: list[PlanWarning], *, keeps_ids: bool
    ) -> list[Step]:
        """The steps, with their ids and their order."""
        if style is PlanStyle.HEADINGS:
            sections = self._repaired_sections
            ids = self._numbered_tasks or task_headings.by_name(sections)
            found = headings.read(self._source, sections, ids, warnings)
        elif style is PlanStyle.CHECKLIST:
            sections = self._sections
            missed_work.warn_of_unread_lines(sections, warnings, plain_items_too=False)
            missed_work.warn_of_boxes_in_misread_code(sections, self._repaired_sections, warnings)
            found = checklist.read(sections, warnings, keeps_ids=keeps_ids)
        else:
            sections = self._sections
            missed_work.warn_of_unread_lines(sections, warnings, plain_items_too=True)
            found = outline.read(sections, warnings, keeps_ids=keeps_ids)
        steps.refuse_empty_gates(sections, found)
        return found

    def _other_style_than(self, style: PlanStyle) -> list[PlanWarning]:
        with suppress(InvalidInput):
            if (likely := self.style()) is not style:
                advice = f"this is read in the style {style}, but looks like the style {likely}"
                return [PlanWarning(WHOLE_FILE, f"{advice}, which gives other tasks and ids")]
        return []

    def _no_steps(self, style: PlanStyle, warnings: list[PlanWarning]) -> PlanSyntaxError:
        advice = 'write them as a list, or under headings such as "Task 1"'
        if style is not PlanStyle.CHECKLIST and any(
            box for section in self._sections for box in boxes.among(section.blocks)
        ):
            advice = "if its boxes are the work, give the style checklist"
        elif style is not PlanStyle.HEADINGS and task_headings.by_name(self._sections):
            advice += "; if its headings are the work, give the style headings"
        if unread := [each for each in warnings if "list item" in each.text]:
            advice = f"see {unread[0]}"
        return PlanSyntaxError(1, f"the plan has no steps; {advice}")
