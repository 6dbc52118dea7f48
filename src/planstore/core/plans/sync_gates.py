"""Keeps a sync from opening a gate that nobody has approved, as an old or a ticked list would."""

from collections import defaultdict
from collections.abc import Mapping

from planstore.core.plans import sync_tasks
from planstore.core.plans.sync_tasks import StoredTask
from planstore.core.tasks import readiness
from planstore.db.transaction import Transaction
from planstore.records import TaskStatus

_OVER = frozenset(each for each in TaskStatus if each.has_succeeded) | {TaskStatus.CANCELLED}


class Gates:
    """A locked plan's closed gates and the tasks behind them, as they are before a sync."""

    def __init__(self, tx: Transaction, plan_id: str, tasks: Mapping[str, StoredTask]) -> None:
        self._tx, self._plan_id = tx, plan_id
        self._closed, self._behind = self._read(tasks)

    def passed(self) -> list[str]:
        """After the sync's changes, a phrase for each gate and task that nothing holds any more."""
        if not self._closed:
            return []
        tasks = sync_tasks.lock_all(self._tx, self._plan_id)
        closed, behind = self._read(tasks)
        found = [
            f"{'tick' if tasks[id].task.status == TaskStatus.DONE else 'remove'} the gate {id!r}"
            for id in self._closed
            if id not in closed
        ]
        escaped = (id for id in self._behind if id not in behind and id not in self._closed)
        return found or [
            f"let {id!r} past its gate"
            for id in escaped
            if tasks[id].task.status != TaskStatus.CANCELLED
        ]

    def _read(self, tasks: Mapping[str, StoredTask]) -> tuple[dict[str, int], dict[str, int]]:
        """The key of each closed gate by its id, and likewise of the open tasks that those hold."""
        open_tasks = {id: each for id, each in tasks.items() if each.task.status not in _OVER}
        closed = {
            id: each.pk
            for id, each in open_tasks.items()
            if each.task.requires_approval and each.task.approved_at is None
        }
        dependants, open_pks = defaultdict(list), {each.pk for each in open_tasks.values()}
        for edge in readiness.edges_of_plan.all(self._tx, self._plan_id) if closed else ():
            dependants[edge.depends_on_pk].append(edge.task_pk)
        held, to_visit = set(), list(closed.values())
        while to_visit:
            if (pk := to_visit.pop()) in open_pks and pk not in held:
                held.add(pk)
                to_visit += dependants[pk]
        return closed, {id: each.pk for id, each in open_tasks.items() if each.pk in held}
