"""Keeps apart what a plan's list has said of a task, and what was changed by hand.

A task is as its list last gave it, except for the fields in `Task.last_listed` and in
`Task.unapplied_changes`. Whatever changes a field by hand notes in the first what the list said.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Executable, select, update

from planstore import records
from planstore.core.tasks import fields
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task

#: By the name of each field that has been changed by hand, what the list last said.
LastListed = dict[str, Any]

EDGES = "depends_on"


class _EditedTask(NamedTuple):
    task: records.Task
    last_listed: LastListed | None
    unapplied_changes: dict[str, Any] | None


@query(_EditedTask)
def _find_task(task_pk: int) -> Executable:
    return select(*columns_of(_EditedTask, Task, task=TASK_COLUMNS)).where(Task.pk == task_pk)


@query(str)
def _ids_of_targets(task_pk: int) -> Executable:
    targets = select(Task.id).join(Dependency, Dependency.depends_on_pk == Task.pk)
    return targets.where(Dependency.task_pk == task_pk, ~Dependency.spawned)


@command
def store(task_pk: int, last_listed: LastListed | None) -> Executable:
    """Replace a task's note of what its list said."""
    return update(Task).where(Task.pk == task_pk).values(last_listed=last_listed)


def remember(tx: Transaction, task_pk: int, names: Collection[str]) -> None:
    """Note what the list said of a task's fields, before they are changed by hand."""
    stored = _find_task.first(tx, task_pk)
    if stored is None:
        return
    noted = stored.last_listed or {}
    new = {
        name: _ids_of_targets.all(tx, task_pk)
        if name == EDGES
        else fields.as_json(stored.task, name)
        for name in names
        if name not in noted
    }
    new |= {name: said for name, said in (stored.unapplied_changes or {}).items() if name in names}
    if new:
        store(tx, task_pk, noted | new)
