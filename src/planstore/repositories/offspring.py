"""Tasks that a claim's holder adds in the middle of its work."""

import dataclasses

from sqlalchemy import bindparam, select

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import InvalidInput
from planstore.models import Task, TaskOrigin
from planstore.records import ClaimOutcome
from planstore.repositories import edges, fence, graph, lookups, reports
from planstore.repositories.specs import Batch

_CHILDREN = (
    select(Task.pk)
    .where(
        Task.plan_id == bindparam("plan"),
        among(Task.id, "ids"),
        Task.parent_task_id == bindparam("parent"),
        Task.origin == bindparam("origin"),
    )
    .order_by(Task.pk)
)


def decompose(tx: Transaction, token: str, batch: Batch) -> list[int]:
    """Replace the claim's task with the batch. Returns the new tasks."""
    claim = fence.hold(tx, token, repeats=[ClaimOutcome.DECOMPOSED])
    if claim.outcome is not None:
        return _added_before(tx, claim, batch, TaskOrigin.DECOMPOSE)
    pks = _add_children(tx, claim, batch, TaskOrigin.DECOMPOSE)
    edges.hand_down(tx, claim.plan_id, claim.task_pk, batch.specs)
    payload = validation.document({"tasks": list(batch.specs)}, "tasks")
    reports.end(tx, [token], ClaimOutcome.DECOMPOSED, reports.Reason(payload=payload))
    return pks


def _add_children(tx: Transaction, claim: AnyRow, batch: Batch, origin: TaskOrigin) -> list[int]:
    for id, spec in batch.specs.items():
        if spec.parent_task_id not in (None, claim.id):
            raise InvalidInput(f"task {id!r}: its parent is {claim.id!r}; leave parent_task_id out")
        batch.specs[id] = dataclasses.replace(spec, parent_task_id=claim.id)
    plan = lookups.plan(tx, claim.plan_id, lock=True)
    pks = graph.add_tasks(tx, plan, batch, origin)
    graph.log_created(tx, plan, batch.specs, claim.session_id)
    return pks


def _added_before(tx: Transaction, claim: AnyRow, batch: Batch, origin: TaskOrigin) -> list[int]:
    """The answer to a repeated call. One that names other tasks is no repeat."""
    pks = tx.scalars(_CHILDREN, plan=claim.plan_id, ids=batch.specs, parent=claim.id, origin=origin)
    if len(pks) != len(batch.specs):
        raise fence.lost(claim)
    return list(pks)
