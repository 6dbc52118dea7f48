"""Two tasks of a project whose paths overlap never run together.

A task has its paths for as long as it is running or held, so nothing has to free them.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, exists, select

from planstore import records
from planstore.core import locks
from planstore.core.claims import holds
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import RUNS_WITH_RESOURCES, WANTS_RESOURCES
from planstore.records import Explanation, WaitReason


class _RunningTask(NamedTuple):
    id: str
    plan_id: str
    project_id: str
    resources: tuple[str, ...]


@query(_RunningTask)
def _running_with_paths(project_ids: Collection[str], now: datetime) -> Executable:
    columns = columns_of(_RunningTask, Task)
    running = select(*columns).where(RUNS_WITH_RESOURCES, among(Task.project_id, project_ids))
    return running.union_all(holds.held_tasks(now).with_only_columns(*columns))


class _TakenPaths:
    """The paths that one project's running tasks hold."""

    def __init__(self) -> None:
        self._taken: dict[str, _RunningTask] = {}
        self._has_taken_inside: dict[str, _RunningTask] = {}

    def add(self, task: _RunningTask) -> None:
        for path in map(_covered_by, task.resources):
            self._taken[path] = task
            self._has_taken_inside.update(dict.fromkeys(_folders_of(path), task))

    def overlapping(self, path: str) -> _RunningTask | None:
        """A task that has the path itself, something inside it, or a folder above it."""
        if (path := _covered_by(path)) in self._has_taken_inside:
            return self._has_taken_inside[path]
        return next(filter(None, map(self._taken.get, (path, *_folders_of(path)))), None)


class PathsRule(Rule):
    """Stops a task while a running one has an overlapping path."""

    never_stops = Task.resources.is_(None)

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return exists().where(Task.plan_id == Plan.id, WANTS_RESOURCES).correlate(Plan)

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        project_ids = {plan.project_id for plan in plans}
        if lock:
            locks.paths_of_projects(tx, project_ids)
        self._taken_in = _running_with_paths.send(tx, project_ids, tx.now).into(_paths_by_project)

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        for path in task.resources:
            if other := self._taken_in()[plan.project_id].overlapping(path):
                return Explanation(
                    WaitReason.RESOURCE_HELD,
                    f"needs {path!r}, which {other.id!r} holds",
                    (other.id,),
                    resource=path,
                    holder_plan_id=other.plan_id,
                )
        return None

    def count_claim(self, plan: PlanRow, task: records.Task) -> None:
        running = _RunningTask(task.id, plan.id, plan.project_id, task.resources)
        self._taken_in()[plan.project_id].add(running)


def _paths_by_project(running: list[_RunningTask]) -> dict[str, _TakenPaths]:
    taken: dict[str, _TakenPaths] = defaultdict(_TakenPaths)
    for task in running:
        taken[task.project_id].add(task)
    return taken


def _covered_by(path: str) -> str:
    """In doubt, paths overlap: a disk may ignore letter case, and a pattern takes its folder."""
    if wildcard := re.search(r"[*?]", path):
        path = posixpath.dirname(path[: wildcard.start()]) or "."
    return path.casefold()


def _folders_of(path: str) -> Iterator[str]:
    """The folders above a path, the nearest first. "." is above everything."""
    folder = path
    while folder := folder.rpartition("/")[0]:
        yield folder
    if path.startswith("/") and path != "/":
        yield "/"
    yield "."
