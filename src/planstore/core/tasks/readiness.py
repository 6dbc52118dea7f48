"""Keeps each task's count of unmet dependencies, so that nothing searches for what is ready."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlalchemy import bindparam, select, update

from planstore import records
from planstore.core.record_columns import TASK
from planstore.core.runs import states
from planstore.db.database import Transaction
from planstore.db.sql import among
from planstore.models import Dependency, Task
from planstore.models.tasks import QUEUED, SUCCEEDED
from planstore.records import TaskStatus

_DEPENDANTS = (
    select(Task.pk, Dependency.depends_on_pk, Dependency.spawned)
    .join(Dependency, Dependency.task_pk == Task.pk)
    .where(among(Dependency.depends_on_pk, "pks"))
    .order_by(Task.pk)  # Everyone locks in one order.
    .with_for_update(key_share=True, of=Task)
)
_ADJUST = (
    update(Task)
    .where(among(Task.pk, "pks"))
    .values(unmet_dependencies=Task.unmet_dependencies + bindparam("change"))
    .returning(Task.pk, Task.status, Task.unmet_dependencies, Task.has_runs)
)
_IN_ORDER = TASK.select().where(among(Task.pk, "pks")).order_by(Task.pk)


def is_unmet(status: TaskStatus, spawned: bool) -> bool:
    """Whether an edge to a task with this status holds its dependant back."""
    return status not in SUCCEEDED and not (spawned and status == TaskStatus.FAILED)


def edge_status(status: TaskStatus, failed_ancestor: str | None) -> TaskStatus:
    """The status that edges to a task go by: a prerequisite that cannot run counts as failed."""
    return TaskStatus.FAILED if failed_ancestor and status not in SUCCEEDED else status


def affects_dependants(before: TaskStatus, after: TaskStatus) -> bool:
    """Whether this change of status changes any kind of edge."""
    return any(is_unmet(before, spawned) != is_unmet(after, spawned) for spawned in (False, True))


def propagate(tx: Transaction, moved: Mapping[int, tuple[TaskStatus, TaskStatus]]) -> list[int]:
    """Tell dependants of tasks' statuses before and after. Returns those that became ready."""
    changes: Counter[int] = Counter()
    for task_pk, depends_on_pk, spawned in tx.all(_DEPENDANTS, pks=moved):
        before, after = moved[depends_on_pk]
        changes[task_pk] += is_unmet(after, spawned) - is_unmet(before, spawned)
    return adjust(tx, changes)


def adjust(tx: Transaction, changes: Mapping[int, int]) -> list[int]:
    """Add to tasks' counts. Returns those that became ready."""
    alike = defaultdict(list)
    for pk, change in changes.items():
        if change:
            alike[change].append(pk)
    rows = [row for change, pks in alike.items() for row in tx.all(_ADJUST, pks=pks, change=change)]
    states.follow_tasks(tx, [row.pk for row in rows if row.has_runs])
    return [pk for pk, status, unmet, _ in rows if status in QUEUED and not unmet]


def tasks(tx: Transaction, pks: list[int]) -> list[records.Task]:
    """The records of tasks, in the order of their creation."""
    return TASK.all(tx.all(_IN_ORDER, pks=pks)) if pks else []
