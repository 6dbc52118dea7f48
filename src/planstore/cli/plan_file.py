"""A plan's file: how it is read, and which stored plan it stands for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from planstore import Store
from planstore.errors import DuplicateSlug, InvalidInput
from planstore.formats import ParsedPlan, PlanStyle, files
from planstore.formats.json_plans.tools import is_json
from planstore.formats.markdown.steps import Step
from planstore.formats.markdown.styles import MarkdownPlan
from planstore.formats.parsed import MARKDOWN_STYLES, slugify
from planstore.records import Plan, Task, TaskStatus

if TYPE_CHECKING:
    from planstore import Store
    from planstore.formats import ParsedPlan

#: A name with no other words than these could be any plan's.
_GENERIC_WORDS = {
    *("a", "the", "my", "our", "md", "to", "do", "todo", "list", "checklist", "steps", "roadmap"),
    *("plan", "plans", "task", "tasks", "spec", "specs", "doc", "docs"),
    *("implementation", "execution", "development", "action", "work", "project", "feature"),
}


class Reading(NamedTuple):
    """What a file gives. `as_released` says that it was read as `parse_plan` does with no style."""

    parsed: ParsedPlan
    as_released: bool = False


class PlanFile:
    """The file that a command was given, with its `--style` and `--tag`."""

    def __init__(self, file: Path, style: str | None = None, tag: str | None = None) -> None:
        self._file, self._style, self._tag = file, style, tag
        is_stdin = str(file) == "-"
        self.content = (
            files.content_of_stream(sys.stdin.buffer) if is_stdin else files.content_of(file)
        )
        with self._named_in_errors():
            self._source = files.decode(self.content)

    @cached_property
    def markdown(self) -> MarkdownPlan:
        """The file as a Markdown document."""
        with self._named_in_errors():
            if is_json(self._source):
                raise InvalidInput("this is JSON, and has no boxes")
            return MarkdownPlan(self._source, files.title_of(self._file))

    @cached_property
    def as_written(self) -> Reading:
        """For a new plan."""
        return self._read(self._style, self._tag)

    def for_finding_its_plan(self, from_same_path: list[Plan], store: Store) -> Reading:
        """For an update: any reading that gives the title, since the plan's own may differ."""
        if len(from_same_path) == 1:
            return self.as_read_for(from_same_path[0], store)
        try:
            return self.as_written
        except InvalidInput:
            if self._style or self._tag or is_json(self._source):
                raise
            return self._read_as_released(self.markdown.style_by_boxes())

    def as_read_for(self, plan: Plan, store: Store) -> Reading:
        """In the way that gives a stored plan's ids, unless `--style` or `--tag` says otherwise."""
        if is_json(self._source):
            with suppress(InvalidInput):
                if self.as_written.parsed.style is not PlanStyle.TASKMASTER:
                    return self.as_written
            return self._read(self._style, self._tag or plan.source_tag)
        if self._style or self._tag:
            return self.as_written
        if plan.source_style in MARKDOWN_STYLES:
            return self._read(plan.source_style, None)
        earlier = MarkdownPlan(plan.source_markdown, "Plan") if plan.source_markdown else None
        style, as_released = _way_that_gave(store.tasks.list(plan.id), earlier or self.markdown)
        return self._read_as_released(style) if as_released else self._read(style, None)

    def _read(self, style: str | None, tag: str | None) -> Reading:
        with self._named_in_errors():
            title = files.title_of(self._file)
            return Reading(files.read_source(self._source, title, style=style, tag=tag))

    def _read_as_released(self, style: PlanStyle) -> Reading:
        markdown = self.markdown
        with self._named_in_errors():
            return Reading(markdown.read(style, as_released=True), as_released=True)

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(f"{self._file}: {error}") from None


def _way_that_gave(tasks: list[Task], markdown: MarkdownPlan) -> tuple[PlanStyle, bool]:
    """The style and `as_released` of a plan with none on record. The release's way wins a tie."""
    stored = {(task.id, task.description) for task in tasks}

    def stored_steps(style: PlanStyle, as_released: bool) -> list[Step]:
        try:
            steps = markdown.steps(style, [], as_released=as_released)
        except InvalidInput:
            return []
        return [step for step in steps if (step.id, step.description) in stored]

    # An outline may have been given boxes since. Only an outline has tasks with none.
    is_outline = any(not step.boxes for step in stored_steps(PlanStyle.OUTLINE, True))
    released = PlanStyle.OUTLINE if is_outline else markdown.style_by_boxes()
    ways = [(released, True), *((style, False) for style in MARKDOWN_STYLES)]
    return max(ways, key=lambda way: len(stored_steps(*way)))


class _Verdict(Enum):
    YES = auto()
    NO = auto()
    MAYBE = auto()


@dataclass(frozen=True)
class Source:
    """A plan as it was read. `path` is None for standard input or a pipe."""

    parsed: "ParsedPlan"
    path: str | None

    def default_slug(self, project_name: str) -> str:
        """From the title or, if that is generic, from the folder's name or else the file's."""
        slugs = [self.parsed.slug]
        if self.path is not None and self.parsed.style != "planstore":
            path = PurePosixPath(self.path)
            slugs += map(slugify, (path.parent.name or project_name, path.stem))
        return next((slug for slug in slugs if not _is_generic(slug)), self.parsed.slug)

    def find_plan(
        self, store: "Store", project_id: str, slug: str, file: "PlanFile", *, update: bool
    ) -> Plan | None:
        """The plan that was imported from here, under the default slug or its generic title's.

        Raises:
            DuplicateSlug: There is a plan that may be this file's, or that is in its way.
        """
        slugs = dict.fromkeys([slug, self.parsed.slug])
        plans = (store.plans.find(project_id, each) for each in slugs)
        verdicts = [(plan, self._is_source_of(store, plan, file)) for plan in plans if plan]
        for plan, verdict in verdicts:
            if verdict is _Verdict.YES:
                return plan
        for plan, verdict in verdicts:
            may_be_this_files = verdict is _Verdict.MAYBE or (update and plan.source_path is None)
            if plan.slug == slug or may_be_this_files:
                origin = (
                    f"came from {plan.source_path}" if plan.source_path else "may be another file's"
                )
                raise DuplicateSlug(
                    f"the plan {plan.slug!r} {origin}; give another --slug to add this one, or "
                    f"--update --slug {plan.slug} to replace that one's tasks"
                )
        return None

    def _is_source_of(self, store: "Store", plan: Plan, file: "PlanFile") -> _Verdict:
        if self.path is not None and plan.source_path is not None:
            return _Verdict.YES if self.path == plan.source_path else _Verdict.NO
        if not _is_generic(self.parsed.slug):
            return _Verdict.YES
        # With no path and a generic title, compare the tasks. Unrelated plans can share a few.
        tasks = store.tasks.list(plan.id)
        stored = {task.description for task in tasks if task.status != TaskStatus.CANCELLED}
        try:
            listed = {spec.description for spec in file.as_read_for(plan, store).parsed.tasks}
        except InvalidInput:
            return _Verdict.NO
        shared = stored & listed
        if shared and (shared == stored or len(shared) > max(len(stored), len(listed)) / 2):
            return _Verdict.YES
        if len(shared) > min(len(stored), len(listed)) / 2:
            return _Verdict.MAYBE
        return _Verdict.NO


def _is_generic(slug: str) -> bool:
    return _GENERIC_WORDS.issuperset(slug.split("-"))
