"""Which stored plan a file stands for, when no `--slug` says."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from planstore.errors import DuplicateSlug
from planstore.records import Plan, TaskStatus
from planstore.slugs import slugify

if TYPE_CHECKING:
    from planstore import Store
    from planstore.markdown import ParsedPlan

#: A name with no other words than these could be any plan's.
_GENERIC_WORDS = {
    *("a", "the", "my", "our", "md", "to", "do", "todo", "list", "checklist", "steps", "roadmap"),
    *("plan", "plans", "task", "tasks", "spec", "specs", "doc", "docs"),
    *("implementation", "execution", "development", "action", "work", "project", "feature"),
}


@dataclass(frozen=True)
class Source:
    """A plan as it was read. `path` is None for standard input or a pipe."""

    parsed: "ParsedPlan"
    path: str | None

    def default_slug(self, project_name: str) -> str:
        """From the title or, if that is generic, from the folder's name or else the file's."""
        slugs = [self.parsed.slug]
        if self.path is not None:
            path = PurePosixPath(self.path)
            slugs += map(slugify, (path.parent.name or project_name, path.stem))
        return next((slug for slug in slugs if not _is_generic(slug)), self.parsed.slug)

    def find_plan(self, store: "Store", project_id: str, slug: str) -> Plan | None:
        """The plan that was imported from here, under the default slug or its generic title's."""
        named, titled = (store.plans.find(project_id, each) for each in (slug, self.parsed.slug))
        for plan in (named, titled):
            if plan is not None and self._is_source_of(store, plan):
                return plan
        if named is not None:
            raise DuplicateSlug(
                f"the plan {slug!r} came from {named.source_path or 'another file'}; give another "
                f"--slug to add this one, or --update --slug {slug} to replace that one's tasks"
            )
        return None

    def _is_source_of(self, store: "Store", plan: Plan) -> bool:
        if self.path is not None and plan.source_path is not None:
            return self.path == plan.source_path
        if not _is_generic(self.parsed.slug):
            return True
        # Neither a path nor the title tells, so most of the tasks must be the same.
        tasks = store.tasks.list(plan.id)
        stored = {task.description for task in tasks if task.status != TaskStatus.CANCELLED}
        listed = {spec.description for spec in self.parsed.tasks}
        return 2 * len(stored & listed) > min(len(stored), len(listed))


def _is_generic(slug: str) -> bool:
    return _GENERIC_WORDS.issuperset(slug.split("-"))
