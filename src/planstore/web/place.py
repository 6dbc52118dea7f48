"""What a page is about, from its address."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from planstore import InvalidInput, Plan, Project, Store, Task
from planstore.web.rendering import link


@dataclass(frozen=True)
class Place:
    """A project, and perhaps a plan and a task. `log` is that of the task's chosen `attempt`."""

    path: str
    query: Mapping[str, str]
    project: Project
    plan: Plan | None = None
    task: Task | None = None
    attempt: int = 0
    log: str = ""

    @classmethod
    def find(cls, store: Store, path: str, query: Mapping[str, str]) -> Self | None:
        """None if the address names no project."""
        if path in ("/", "/spend"):
            id = query.get("project")
            return cls(path, query, store.projects.get(id)) if id else None
        plan = store.plans.get(query.get("plan", ""))
        project = store.projects.get(plan.project_id)
        if path == "/plan":
            return cls(path, query, project, plan)
        task = store.tasks.get(plan, query.get("task", ""))
        attempt = _number(query, "attempt") or task.attempts
        log = store.tasks.log(plan, task.id, attempt=attempt) if attempt else ""
        return cls(path, query, project, plan, task, attempt, log)

    def link(self, /, **changes: object) -> str:
        """This page's address, with some parameters changed."""
        return link(self.path, **{**self.query, **changes})

    def number(self, name: str) -> int:
        """A parameter that is a whole number, by default 0."""
        return _number(self.query, name)

    def choice(self, name: str, choices: Collection[str], usual: str) -> str:
        """A parameter that has only a few values."""
        if (chosen := self.query.get(name, usual)) not in choices:
            raise InvalidInput(f"{name} must be one of: {', '.join(choices)}")
        return chosen


def _number(query: Mapping[str, str], name: str) -> int:
    text = query.get(name, "0")
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInput(f"{name} must be a whole number")
    return int(text)
