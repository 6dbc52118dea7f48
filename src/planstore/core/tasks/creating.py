"""Adds tasks to a plan, with their edges."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Executable, select

from planstore.core import event_log, lookups
from planstore.core.event_log import Entry, Subject
from planstore.core.lookups import PlanRow
from planstore.core.tasks import (
    edges,
    fields,
    gates,
    list_overrides,
    milestones,
    routing_keys,
    transitions,
)
from planstore.core.tasks.edges import EdgeTarget
from planstore.core.tasks.readiness import Edge, Effects
from planstore.core.tasks.specs import Batch
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import DuplicateTask, UnknownDependency
from planstore.models import Task, TaskOrigin
from planstore.models.tasks import Listing
from planstore.records import EventKind, TaskSpec, TaskStatus
from planstore.records.tasks import SUCCEEDED


class _Keys(NamedTuple):
    id: str
    pk: int


class _Node(NamedTuple):
    status: TaskStatus
    level: int


@query(_Keys)
def _keys_of(plan_id: str, ids: Collection[str]) -> Executable:
    return select(*columns_of(_Keys, Task)).where(Task.plan_id == plan_id, among(Task.id, ids))


def add_by_hand(tx: Transaction, plan_id: str, batch: Batch, actor: str | None) -> list[int]:
    """Add tasks that the plan's list does not name, and return their keys."""
    plan = lookups.plan(tx, plan_id, lock=True)
    pks = add_tasks(tx, plan, batch, listed=False)
    for pk, spec in zip(pks, batch.specs.values(), strict=True):
        if spec.depends_on:
            list_overrides.store(tx, pk, {list_overrides.EDGES: []})
    log_created(tx, plan, batch.specs, actor)
    finish_adding(tx, batch, pks)
    return pks


def add_tasks(
    tx: Transaction,
    plan: PlanRow,
    batch: Batch,
    origin: TaskOrigin = TaskOrigin.PLAN,
    *,
    listed: bool = True,
) -> list[int]:
    """Insert tasks in a locked plan, and return their keys. A sync owns the `listed` ones.

    Once it has logged them, the caller must call `finish_adding`.
    """
    tx.channel.expect_rows(len(batch.specs))
    if taken := _keys_of.first(tx, plan.id, batch.specs):
        raise DuplicateTask(f"the plan already has a task {taken.id!r}; choose another id")
    outside = _stored_targets(tx, plan.id, batch)
    stored = {target.id: target for targets in outside.values() for target in targets}

    def targets_of(spec: TaskSpec) -> Iterable[str]:
        if not outside:
            return spec.depends_on
        parts = (target.id for id in spec.depends_on for target in outside.get(id, ()))
        return {*spec.depends_on, *parts}

    nodes = {id: _Node(target.status, target.level) for id, target in stored.items()}
    for id in batch.order:
        spec = batch.specs[id]
        level = max((nodes[target].level + 1 for target in targets_of(spec)), default=0)
        nodes[id] = _Node(_first_status(spec), level)

    routings = routing_keys.keys_of_new(tx, plan.id, batch.specs.values())

    def task_rows() -> Iterator[dict[str, Any]]:
        for id, spec in batch.specs.items():
            unmet = sum(nodes[target].status not in SUCCEEDED for target in targets_of(spec))
            listing = Listing.TICKED if spec.done else Listing.LISTED
            yield {
                **fields.column_values(spec, tx.now),
                "id": id,
                "plan_id": plan.id,
                "project_id": plan.project_id,
                "origin": origin,
                "routing": routings[id],
                "excluded_providers": (),
                "listing": listing if listed else Listing.UNLISTED,
                "status": nodes[id].status,
                "level": nodes[id].level,
                "unmet_dependencies": unmet,
                "attempts": 0,
                "retry_count": 0,
                "reclaim_count": 0,
                "created_at": tx.now,
                "updated_at": tx.now,
                "ticked_early": spec.milestone and spec.done,
                "finished_at": tx.now if spec.done else None,
            }

    tx.insert(Task, task_rows())
    pks = {id: target.pk for id, target in stored.items()}
    pks.update(_keys_of.all(tx, plan.id, batch.specs))
    new_edges = (
        Edge(pks[id], pks[target], spawned=(id, target) in batch.chained)
        for id, spec in batch.specs.items()
        for target in targets_of(spec)
    )
    edges.insert(tx, new_edges)
    return [pks[id] for id in batch.specs]


def finish_adding(tx: Transaction, batch: Batch, pks: Sequence[int]) -> None:
    """Do for new tasks what is otherwise done when their last dependency is met."""
    added = list(zip(pks, batch.specs.values(), strict=True))
    effects = Effects(at_gate={pk for pk, spec in added if spec.requires_approval})
    effects.add_milestones([pk for pk, spec in added if spec.milestone])
    transitions.finish_edit(tx, effects)
    if ticked := [pk for pk, spec in added if spec.milestone and spec.done]:
        milestones.note_ticks(tx, ticked)
    routing_keys.refresh(tx, [pk for pk, spec in added if spec.different_from])


def log_created(tx: Transaction, plan: PlanRow, ids: Iterable[str], actor: str | None) -> None:
    """Log tasks that joined a plan after it was made."""
    kind, stream = EventKind.TASK_CREATED, event_log.ORCHESTRATOR
    subjects = (Subject(plan.project_id, plan.id, id) for id in ids)
    event_log.write_all(tx, (Entry(kind, stream, actor, None, subject) for subject in subjects))


def _stored_targets(tx: Transaction, plan_id: str, batch: Batch) -> dict[str, list[EdgeTarget]]:
    """For each stored task that the batch names, the tasks that an edge to it stands for."""
    outside = batch.outside()
    found = edges.lock_targets(tx, plan_id, outside)
    for id, named_by in outside.items():
        if id not in found:
            raise UnknownDependency(f"task {named_by!r} names {id!r}, which is not in the plan")
    return {id: edges.with_parts(tx, plan_id, [target]) for id, target in found.items()}


def _first_status(spec: TaskSpec) -> TaskStatus:
    return TaskStatus.DONE if spec.done else gates.queued_status(spec.requires_approval)
