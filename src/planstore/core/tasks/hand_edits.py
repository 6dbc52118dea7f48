"""Tells what a plan's list has changed from what was changed by hand.

A task is as its list last gave it, except for the fields in `Task.last_listed`. Whatever changes
a field by hand first notes there what the list said.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, select, update

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.models import Dependency, Task
from planstore.models.tasks import SUCCEEDED, Listing
from planstore.records import TaskSpec

#: The columns that a list decides.
FIELDS = (
    "description",
    "priority",
    "requires_approval",
    "parallel_group",
    "sequence_ordinal",
    "acceptance",
    "input",
    "parent_task_id",
    "resources",
)
EDGES = "depends_on"

_IS_TASK = Task.pk == bindparam("task_pk")
_LAST_LISTED = select(Task.last_listed).where(_IS_TASK)
_STORE = update(Task).where(_IS_TASK)
_TARGETS = (
    select(Task.id)
    .join(Dependency, Dependency.depends_on_pk == Task.pk)
    .where(Dependency.task_pk == bindparam("task_pk"), ~Dependency.spawned)
)


def remember(tx: Transaction, task_pk: int, names: Collection[str]) -> None:
    """Note what the list said of a locked task's fields, before they are changed by hand."""
    noted = tx.scalar(_LAST_LISTED, task_pk=task_pk) or {}
    if new := {name: _stored(tx, task_pk, name) for name in names if name not in noted}:
        store(tx, task_pk, noted | new)


def store(tx: Transaction, task_pk: int, last_listed: dict[str, Any]) -> None:
    """Replace a task's note of what its list said."""
    tx.run(_STORE, task_pk=task_pk, last_listed=last_listed or None)


def unchanged_fields(task: AnyRow, spec: TaskSpec) -> dict[str, Any]:
    """Of the fields that were changed by hand, those for which the list says what it did before."""
    return {
        name: before
        for name, before in (task.last_listed or {}).items()
        if name != EDGES and validation.same_json(before, getattr(spec, name))
    }


def merge(task: AnyRow, spec: TaskSpec) -> TaskSpec:
    """The spec, with the task's own value wherever the list has changed nothing."""
    own = {name: getattr(task, name) for name in unchanged_fields(task, spec)}
    if task.listing == Listing.TICKED and task.status not in SUCCEEDED:
        own["done"] = False
    return replace(spec, **own) if own else spec


def _stored(tx: Transaction, task_pk: int, name: str) -> Any:
    if name == EDGES:
        return tx.scalars(_TARGETS, task_pk=task_pk)
    return tx.scalar(select(getattr(Task, name)).where(_IS_TASK), task_pk=task_pk)
