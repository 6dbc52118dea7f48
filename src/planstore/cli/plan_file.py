"""A plan's file: how it is read, and which stored plan it stands for."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePosixPath

from planstore import DuplicateSlug, InvalidInput, InvalidState, Plan, Store, TaskStatus
from planstore.cli import inputs
from planstore.formats import ParsedPlan, PlanStyle, PlanSyntaxError, read_plan, slugify

_MARKDOWN_STYLES = [style for style in PlanStyle if style.is_markdown]
#: A name with no other words than these could be any plan's.
_GENERIC_WORDS = {
    *("a", "the", "my", "our", "md", "to", "do", "todo", "list", "checklist", "steps", "roadmap"),
    *("plan", "plans", "task", "tasks", "spec", "specs", "doc", "docs"),
    *("implementation", "execution", "development", "action", "work", "project", "feature"),
}


class PlanFile:
    """The file that a command was given, with its `--style` and `--tag`."""

    def __init__(self, file: Path, style: str | None, tag: str | None) -> None:
        self.path, self._style, self._tag = file, style, tag
        #: A pipe can be read only once, so its bytes are kept.
        self._source: Path | bytes = file
        if str(file) == "-":
            self._source = inputs.content_of(sys.stdin.buffer)
        elif file.is_fifo() or file.is_char_device():
            with file.open("rb") as stream:
                self._source = inputs.content_of(stream)

    @cached_property
    def as_written(self) -> ParsedPlan:
        """The file as it is read for a new plan."""
        return self._read(self._style, self._tag)

    def for_finding_its_plan(self, from_same_path: list[Plan]) -> ParsedPlan:
        """For an update: any reading that gives the title, since the plan's own may differ."""
        if len(from_same_path) == 1:
            return self.as_read_for(from_same_path[0])
        try:
            return self.as_written
        except InvalidInput:
            for style in () if self._style or self._tag else _MARKDOWN_STYLES:
                with suppress(InvalidInput):
                    return self._read(style, None)
            raise

    def as_read_for(self, plan: Plan) -> ParsedPlan:
        """In a stored plan's style or tag, unless `--style` or `--tag` says otherwise."""
        style = plan.source_style
        with suppress(InvalidInput):
            style = self.as_written.style
        if style == PlanStyle.TASKMASTER:
            return self._read(self._style, self._tag or plan.source_tag)
        are_both_markdown = style in _MARKDOWN_STYLES and plan.source_style in _MARKDOWN_STYLES
        if are_both_markdown and not (self._style or self._tag):
            return self._read(plan.source_style, None)
        return self.as_written

    def is_edit_of(self, store: Store, plan: Plan) -> bool:
        """For a plan that came from its path: unless both title and tasks say it is a new one."""
        try:
            parsed = self.as_read_for(plan)
        except InvalidInput:
            return True
        stored = {task.description for task in store.tasks.list(plan)}
        shared = stored & {spec.description for spec in parsed.tasks}
        return parsed.title == plan.title or len(shared) > min(len(stored), len(parsed.tasks)) / 2

    def refuse_another_reading(self, store: Store, plan: Plan, parsed: ParsedPlan) -> None:
        """Where no style is on record, the plan's own text must give its tasks in this one."""
        if self._style or plan.source_style or not parsed.style.is_markdown:
            return
        with suppress(InvalidInput, InvalidState):
            if plan.source_markdown:
                parsed = read_plan(plan.source_markdown.encode(), style=parsed.style)
            changes = store.plans.sync(plan, parsed.tasks, dry_run=True)
            # With only the new file to go by, a task that it adds may simply be new.
            has_other_tasks = changes.added and (plan.source_markdown or changes.kept)
            if not (has_other_tasks or changes.cancelled):
                return
        raise InvalidState(
            f"{plan.slug} has no style on record, and the style {parsed.style} does not give its "
            f"tasks; choose with --style {'|'.join(_MARKDOWN_STYLES)}, and try that with --dry-run"
        )

    def _read(self, style: str | None, tag: str | None) -> ParsedPlan:
        try:
            return read_plan(self._source, style=style, tag=tag)
        except PlanSyntaxError as error:
            raise InvalidInput(f"{self.path}: {error}") from None


class _Verdict(Enum):
    YES = auto()
    NO = auto()
    MAYBE = auto()


@dataclass(frozen=True)
class Source:
    """A plan as it was read. `path` is None for standard input or a pipe."""

    parsed: ParsedPlan
    path: str | None

    def default_slug(self, project_name: str) -> str:
        """From the title or, if that is generic, from the folder's name or else the file's."""
        slugs = [self.parsed.slug]
        if self.path is not None and self.parsed.style != "planstore":
            path = PurePosixPath(self.path)
            slugs += map(slugify, (path.parent.name or project_name, path.stem))
        return next((slug for slug in slugs if not _is_generic(slug)), self.parsed.slug)

    def find_plan(
        self, store: Store, project_id: str, slug: str, file: PlanFile, *, update: bool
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

    def _is_source_of(self, store: Store, plan: Plan, file: PlanFile) -> _Verdict:
        if self.path is not None and plan.source_path is not None:
            return _Verdict.YES if self.path == plan.source_path else _Verdict.NO
        if not _is_generic(self.parsed.slug):
            return _Verdict.YES
        # With no path and a generic title, compare the tasks. Unrelated plans can share a few.
        tasks = store.tasks.list(plan.id)
        stored = {task.description for task in tasks if task.status != TaskStatus.CANCELLED}
        try:
            listed = {spec.description for spec in file.as_read_for(plan).tasks}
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
