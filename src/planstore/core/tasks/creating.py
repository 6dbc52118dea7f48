"""Adds tasks to a plan, with their edges. The caller holds the plan's lock."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from planstore.core import event_log
from planstore.core.tasks import edges, hand_edits
from planstore.core.tasks.specs import Batch
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import DuplicateTask, UnknownDependency
from planstore.models import Dependency, Task, TaskOrigin
from planstore.models.tasks import SUCCEEDED, UNORDERED, Listing
from planstore.records import EventKind, TaskSpec, TaskStatus

_KEYS = select(Task.id, Task.pk).where(Task.plan_id == bindparam("plan"), among(Task.id, "ids"))


class _Node(NamedTuple):
    status: TaskStatus
    level: int


def add_tasks(
    tx: Transaction,
    plan: AnyRow,
    batch: Batch,
    origin: TaskOrigin = TaskOrigin.PLAN,
    *,
    listed: bool = True,
) -> list[int]:
    """Insert the tasks in their order, and return their keys. A sync owns the `listed` ones."""
    tx.expect_rows(len(batch.specs))
    if taken := tx.first(_KEYS, plan=plan.id, ids=batch.specs):
        raise DuplicateTask(f"the plan already has a task {taken.id!r}; choose another id")
    outside = stored_targets(tx, plan.id, batch)
    stored = {row.id: row for rows in outside.values() for row in rows}

    def targets(spec: TaskSpec) -> Iterable[str]:
        if not outside:
            return spec.depends_on
        expanded = (
            [r.id for r in outside[id]] if id in outside else [id] for id in spec.depends_on
        )
        return set(itertools.chain.from_iterable(expanded))

    nodes = {id: _Node(row.status, row.level) for id, row in stored.items()}
    for id in batch.order:
        spec = batch.specs[id]
        level = max((nodes[target].level + 1 for target in targets(spec)), default=0)
        nodes[id] = _Node(first_status(spec), level)

    def task_rows() -> Iterator[dict[str, Any]]:
        for id, spec in batch.specs.items():
            unmet = sum(nodes[target].status not in SUCCEEDED for target in targets(spec))
            listing = Listing.TICKED if spec.done else Listing.LISTED
            yield {
                **columns(spec),
                "id": id,
                "plan_id": plan.id,
                "project_id": plan.project_id,
                "origin": origin,
                "listing": listing if listed else Listing.UNLISTED,
                "status": nodes[id].status,
                "level": nodes[id].level,
                "unmet_dependencies": unmet,
                "attempts": 0,
                "retry_count": 0,
                "reclaim_count": 0,
                "created_at": tx.now,
                "updated_at": tx.now,
            }

    tx.insert(Task, task_rows())
    pks = {id: row.pk for id, row in stored.items()}
    pks.update((id, pk) for id, pk in tx.each(_KEYS, plan=plan.id, ids=batch.specs))
    edge_rows = (
        {"task_pk": pks[id], "depends_on_pk": pks[target], "spawned": (id, target) in batch.chained}
        for id, spec in batch.specs.items()
        for target in targets(spec)
    )
    tx.insert(Dependency, edge_rows)
    return [pks[id] for id in batch.specs]


def log_created(tx: Transaction, plan: AnyRow, ids: Iterable[str], actor: str | None) -> None:
    """Log tasks that joined a plan after it was made."""
    scope = {"project_id": plan.project_id, "plan_id": plan.id}
    kind = EventKind.TASK_CREATED
    event_log.write(
        tx,
        *(
            event_log.entry(tx, kind, event_log.ORCHESTRATOR, actor, task_id=id, **scope)
            for id in ids
        ),
    )


def stored_targets(tx: Transaction, plan_id: str, batch: Batch) -> dict[str, list[AnyRow]]:
    """For each stored task that the batch names, the tasks that an edge to it stands for."""
    outside = batch.outside()
    found = edges.pin(tx, plan_id, outside)
    for id, named_by in outside.items():
        if id not in found:
            raise UnknownDependency(f"task {named_by!r} names {id!r}, which is not in the plan")
    return {id: edges.with_parts(tx, plan_id, [row]) for id, row in found.items()}


def columns(spec: TaskSpec) -> dict[str, Any]:
    """The columns that a task's author decides."""
    sort_ordinal = UNORDERED if spec.sequence_ordinal is None else spec.sequence_ordinal
    return {name: getattr(spec, name) for name in hand_edits.FIELDS} | {
        "sort_ordinal": sort_ordinal
    }


def first_status(spec: TaskSpec) -> TaskStatus:
    """The status that a task is created with."""
    if spec.done:
        return TaskStatus.DONE
    return TaskStatus.READY_PENDING_APPROVAL if spec.requires_approval else TaskStatus.PENDING
