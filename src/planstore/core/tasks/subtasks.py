"""Tasks that a claim's holder adds in the middle of its work."""

import dataclasses

from sqlalchemy import bindparam, select

from planstore import validation
from planstore.core import lookups
from planstore.core.claiming import endings, fence
from planstore.core.tasks import creating, edges, prerequisites, transitions
from planstore.core.tasks.specs import Batch
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, AnySelect, among, one_of
from planstore.errors import DepthExceeded, InvalidInput, UnknownDependency
from planstore.models import Dependency, Task, TaskOrigin
from planstore.models.tasks import SETTLED
from planstore.records import ClaimOutcome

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
_PREREQUISITES = (
    select(Task.id)
    .join(Dependency, Dependency.depends_on_pk == Task.pk)
    .where(Dependency.task_pk == bindparam("pk"))
)
_UNFINISHED = select(Task.pk).where(Dependency.spawned, ~one_of(Task.status, SETTLED))
_WAITERS = _UNFINISHED.where(Task.pk == Dependency.task_pk, among(Dependency.depends_on_pk, "pks"))
_AWAITED = _UNFINISHED.where(Task.pk == Dependency.depends_on_pk, among(Dependency.task_pk, "pks"))


def decompose(tx: Transaction, token: str, batch: Batch) -> list[int]:
    """Replace the claim's task with the batch. Returns the new tasks."""
    claim = fence.hold(tx, token, repeats=[ClaimOutcome.DECOMPOSED])
    if claim.outcome is not None:
        return _added_before(tx, claim, batch, TaskOrigin.DECOMPOSE)
    pks = _add_children(tx, claim, batch, TaskOrigin.DECOMPOSE)
    edges.hand_down(tx, claim.plan_id, claim.task_pk, batch.specs)
    payload = validation.document({"tasks": list(batch.specs)}, "tasks")
    endings.end(tx, [token], ClaimOutcome.DECOMPOSED, endings.Reason(payload=payload))
    prerequisites.review(tx, claim.plan_id)
    return pks


def spawn(
    tx: Transaction, token: str, batch: Batch, existing: list[str], max_depth: int
) -> list[int]:
    """Make the claim's task wait for the batch and for existing tasks. Returns the new tasks."""
    claim = fence.hold(tx, token, repeats=[ClaimOutcome.SPAWNED])
    ids = list(dict.fromkeys([*batch.specs, *existing]))
    if claim.outcome is not None:
        if not set(ids) <= set(tx.scalars(_PREREQUISITES, pk=claim.task_pk)):
            raise fence.lost(claim)
        return _added_before(tx, claim, batch, TaskOrigin.SPAWN)
    pks = _add_children(tx, claim, batch, TaskOrigin.SPAWN)
    found = edges.pin(tx, claim.plan_id, ids)
    for unknown in (id for id in ids if id not in found):
        raise UnknownDependency(f"depends_on names {unknown!r}, which is not in the plan")
    targets = edges.with_parts(tx, claim.plan_id, found.values())
    edges.link(tx, claim.plan_id, [claim.task_pk], targets, spawned=True)
    if sum(_depth(tx, way, claim.task_pk, max_depth) for way in (_WAITERS, _AWAITED)) > max_depth:
        raise DepthExceeded(
            f"this would leave more than {max_depth} spawned edges in a row through {claim.id!r}; "
            "do the work without spawning, or raise max_depth"
        )
    payload = validation.document({"tasks": ids}, "tasks")
    endings.end(tx, [token], ClaimOutcome.SPAWNED, endings.Reason(payload=payload))
    prerequisites.review(tx, claim.plan_id, [target.pk for target in targets])
    return pks


def _depth(tx: Transaction, neighbours: AnySelect, task_pk: int, enough: int) -> int:
    """The length of the longest path from a task, counted no further than past `enough`."""
    depth, layer = 0, {task_pk}
    while depth <= enough and (layer := set(tx.scalars(neighbours, pks=layer))):
        depth += 1
    return depth


def _add_children(tx: Transaction, claim: AnyRow, batch: Batch, origin: TaskOrigin) -> list[int]:
    plan = lookups.plan(tx, claim.plan_id, lock=True)
    parent = lookups.task(tx, plan.id, claim.id)
    # A sync may have gated the task since it was claimed, and its parts are the same work.
    inherits_gate = origin == TaskOrigin.DECOMPOSE and transitions.is_gated(parent)
    for id, spec in batch.specs.items():
        if spec.parent_task_id not in (None, claim.id):
            raise InvalidInput(f"task {id!r}: its parent is {claim.id!r}; leave parent_task_id out")
        batch.specs[id] = dataclasses.replace(
            spec,
            parent_task_id=claim.id,
            requires_approval=spec.requires_approval or inherits_gate,
        )
    pks = creating.add_tasks(tx, plan, batch, origin, listed=False)
    creating.log_created(tx, plan, batch.specs, claim.session_id)
    return pks


def _added_before(tx: Transaction, claim: AnyRow, batch: Batch, origin: TaskOrigin) -> list[int]:
    """The answer to a repeated call. One that names other tasks is no repeat."""
    pks = tx.scalars(_CHILDREN, plan=claim.plan_id, ids=batch.specs, parent=claim.id, origin=origin)
    if len(pks) != len(batch.specs):
        raise fence.lost(claim)
    return list(pks)
