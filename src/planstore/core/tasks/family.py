"""A task's ancestors and descendants, and what a task that an agent adds takes from its parent."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Executable, select

from planstore import records
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Task, TaskOrigin
from planstore.models.tasks import Listing
from planstore.records import TaskSpec, TaskStatus

_FOR_OTHER_WORK = ("providers", "requires", "time_limit")
_FOR_PARTS = (*_FOR_OTHER_WORK, "different_from", "resources", "priority")


class Relative(NamedTuple):
    """A task, with how it came to be."""

    pk: int
    id: str
    parent_task_id: str | None
    status: TaskStatus
    origin: TaskOrigin
    listing: Listing

    @property
    def is_planned(self) -> bool:
        """Whether it is in the plan's list, or has no parent."""
        return self.parent_task_id is None or self.listing != Listing.UNLISTED


_RELATIVES = select(*columns_of(Relative, Task))


@query(Relative)
def _by_id(plan_id: str, id: str) -> Executable:
    return _RELATIVES.where(Task.plan_id == plan_id, Task.id == id)


@query(Relative, replan=True)
def _children(plan_id: str, parent_ids: Collection[str]) -> Executable:
    return _RELATIVES.where(Task.plan_id == plan_id, among(Task.parent_task_id, parent_ids))


def lineage(tx: Transaction, plan_id: str, id: str) -> list[Relative]:
    """A task and its ancestors, up to the nearest that was planned."""
    found = [_by_id.one(tx, plan_id, id)]
    while not found[-1].is_planned:
        found.append(_by_id.one(tx, plan_id, str(found[-1].parent_task_id)))
    return found


def descendants(tx: Transaction, plan_id: str, id: str, *, planned: bool) -> Iterator[Relative]:
    """A task's children, then theirs, and so on. Without `planned`, only what was added to it."""
    ids = [id]
    while ids:
        layer = [each for each in _children.all(tx, plan_id, ids) if planned or not each.is_planned]
        yield from sorted(layer)
        ids = [each.id for each in layer]


def child_of(parent: records.Task, spec: TaskSpec, origin: TaskOrigin) -> TaskSpec:
    """The spec, with the parent's value wherever it has none. A part is the parent's own work."""
    names = _FOR_PARTS if origin == TaskOrigin.DECOMPOSE else _FOR_OTHER_WORK
    unset = [name for name in names if not (spec.milestone or getattr(spec, name))]
    spec = replace(spec, parent_task_id=parent.id, **{n: getattr(parent, n) for n in unset})
    return replace(spec, depends_on=tuple(dict.fromkeys([*spec.depends_on, *spec.different_from])))
