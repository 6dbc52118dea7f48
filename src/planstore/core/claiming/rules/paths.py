"""Paths that tasks work on. A running task holds its own, so nothing has to free them."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Text, bindparam, select, type_coerce

from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.models import Task
from planstore.models.tasks import CLAIM_ORDER, HOLDS_RESOURCES, IS_CLAIMABLE

_AS_STORED = type_coerce(Task.resources, Text)
_TASKS = select(Task.pk, Task.id, Task.plan_id, Task.resources)
_HOLDERS = _TASKS.where(Task.project_id == bindparam("project"), HOLDS_RESOURCES)
_CANDIDATES = (
    _TASKS.add_columns(_AS_STORED.label("stored"))
    .where(
        Task.plan_id == bindparam("plan"),
        IS_CLAIMABLE,
        Task.priority >= bindparam("floor"),
        Task.resources.is_(None) | ~among(_AS_STORED, "held_up"),
    )
    .order_by(*CLAIM_ORDER)
    .limit(bindparam("size"))
)


class Held:
    """The paths that are taken in a project. Locked, nobody else takes one until we commit."""

    def __init__(self, tx: Transaction, project_id: str, *, lock: bool) -> None:
        if lock:
            tx.backend.lock(tx.connection, f"resources {project_id}")
        self._paths: dict[str, AnyRow] = {}
        self._above: dict[str, AnyRow] = {}
        for task in tx.all(_HOLDERS, project=project_id):
            self.add(task)

    def add(self, task: AnyRow) -> None:
        """Note that a task has taken its paths."""
        for path in task.resources:
            self._paths[path] = task
            self._above.update(dict.fromkeys(_folders_of(path), task))

    def clash(self, paths: Sequence[str]) -> tuple[str, AnyRow] | None:
        """The first of the paths that overlaps a held one, and the task that holds that."""
        for path in paths:
            outer = (
                self._paths[each] for each in (path, *_folders_of(path)) if each in self._paths
            )
            if holder := self._above.get(path) or next(outer, None):
                return path, holder
        return None

    def free_tasks(self, tx: Transaction, plan_id: str, floor: int) -> Iterator[AnyRow]:
        """In claim order, the claimable tasks that overlap nothing held when their turn comes."""
        held_up: set[str] = set()  # The database passes over the like of these by itself.
        offered: set[int] = set()
        size = 16
        while True:
            page = tx.all(_CANDIDATES, plan=plan_id, floor=floor, held_up=held_up, size=size)
            for task in page:
                if self.clash(task.resources):
                    held_up.add(task.stored)
                elif task.pk not in offered:
                    offered.add(task.pk)
                    yield task
            if len(page) < size:
                return
            size *= 2


def _folders_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0] or "/" * (path.startswith("/") and path != "/"):
        yield path
    yield "."
