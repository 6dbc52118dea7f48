"""Which stored plan a file stands for, when no `--slug` says."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from planstore.errors import DuplicateSlug, InvalidInput
from planstore.formats.slugs import slugify
from planstore.records import Plan, TaskStatus

if TYPE_CHECKING:
    from planstore import Store
    from planstore.cli.plan_file import PlanFile
    from planstore.formats import ParsedPlan

#: A name with no other words than these could be any plan's.
_GENERIC_WORDS = {
    *("a", "the", "my", "our", "md", "to", "do", "todo", "list", "checklist", "steps", "roadmap"),
    *("plan", "plans", "task", "tasks", "spec", "specs", "doc", "docs"),
    *("implementation", "execution", "development", "action", "work", "project", "feature"),
}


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
