"""Tasks that a claim's holder adds in the middle of its work: `decompose` and `spawn`."""

import dataclasses
from collections.abc import Collection

from sqlalchemy import Executable, func, select

from planstore.core import lookups
from planstore.core.claims import endings, fence
from planstore.core.claims.endings import Reason
from planstore.core.claims.fence import ClaimRow
from planstore.core.lookups import PlanRow, TaskRow
from planstore.core.tasks import creating, edges, family, gates, listing, routing_keys, spawners
from planstore.core.tasks.specs import Batch
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.errors import DepthExceeded, InvalidInput, UnknownDependency
from planstore.models import Claim, Dependency, Task, TaskOrigin
from planstore.models.tasks import SETTLED
from planstore.records import ClaimOutcome, validation

DEFAULT_MAX_DEPTH = 8
#: A task that has spawned this often may never end, so what it spawns next needs approval.
_MOST_SPAWNS = 100
#: Tasks that each make a few would be thousands within `max_depth`. So from this many levels below
#: a planned task, new ones need approval once there are so many.
_DEEP, _MOST_DEEP_TASKS = 3, 100

_ON_OPEN_SPAWNED_EDGES = select(Task.pk).where(Dependency.spawned, ~one_of(Task.status, SETTLED))


@query(int)
def _children(plan_id: str, parent_id: str, ids: Collection[str], origin: TaskOrigin) -> Executable:
    named = select(Task.pk).where(Task.plan_id == plan_id, among(Task.id, ids))
    return named.where(Task.parent_task_id == parent_id, Task.origin == origin).order_by(Task.pk)


@query(str)
def _ids_waited_for(task_pk: int) -> Executable:
    targets = select(Task.id).join(Dependency, Dependency.depends_on_pk == Task.pk)
    return targets.where(Dependency.task_pk == task_pk)


@query(int)
def _waiting_spawners(pks: Collection[int]) -> Executable:
    spawners = _ON_OPEN_SPAWNED_EDGES.where(Task.pk == Dependency.task_pk)
    return spawners.where(among(Dependency.depends_on_pk, pks))


@query(int)
def _open_prerequisites(pks: Collection[int]) -> Executable:
    targets = _ON_OPEN_SPAWNED_EDGES.where(Task.pk == Dependency.depends_on_pk)
    return targets.where(among(Dependency.task_pk, pks))


@query(int)
def _count_spawns(task_pk: int) -> Executable:
    has_spawned = Claim.outcome == constant(ClaimOutcome.SPAWNED)
    return select(func.count()).where(Claim.task_pk == task_pk, has_spawned)


def decompose(tx: Transaction, token: str, batch: Batch, max_depth: int) -> list[int]:
    """Replace the claim's task with the batch. Returns the new tasks."""
    claim = fence.enter(tx, token, repeats=[ClaimOutcome.DECOMPOSED])
    if claim.outcome is not None:
        return _added_before(tx, claim, batch, TaskOrigin.DECOMPOSE)
    plan, whole = _lock_plan_of(tx, claim)
    lineage = family.lineage(tx, plan.id, whole.id)
    if sum(each.origin == TaskOrigin.DECOMPOSE for each in lineage) >= max_depth:
        raise DepthExceeded(
            f"{whole.id!r} is {max_depth} parts deep already; do the work without decomposing it, "
            "or raise max_depth"
        )
    has_multiplied = _has_multiplied(tx, plan.id, lineage)
    # A sync may have gated the task since it was claimed, and its parts are the same work.
    gated = whole.is_gated or has_multiplied
    pks = _add_children(tx, plan, claim, batch, TaskOrigin.DECOMPOSE, gated=gated)
    if whole.requires_approval and not has_multiplied:
        gates.copy_approval(tx, whole.pk, pks)
    if whole.reviewer_providers:
        routing_keys.set_reviewer_providers(tx, pks, whole.reviewer_providers)
    edges.extend_to_parts(tx, claim.plan_id, claim.task_pk, batch.specs)
    payload = validation.document({"tasks": list(batch.specs)}, "tasks")
    endings.end(tx, [claim], endings.DECOMPOSED, Reason(payload=payload))
    spawners.review(tx, claim.plan_id)
    return pks


def spawn(
    tx: Transaction, token: str, batch: Batch, existing: list[str], max_depth: int
) -> list[int]:
    """Make the claim's task wait for the batch and for existing tasks. Returns the new tasks."""
    claim = fence.enter(tx, token, repeats=[ClaimOutcome.SPAWNED])
    ids = list(dict.fromkeys([*batch.specs, *existing]))
    if claim.outcome is not None:
        if not set(ids) <= set(_ids_waited_for.all(tx, claim.task_pk)):
            raise fence.lost(claim)
        return _added_before(tx, claim, batch, TaskOrigin.SPAWN)
    plan, spawner = _lock_plan_of(tx, claim)
    is_endless = claim.attempt > _MOST_SPAWNS and _count_spawns.one(tx, spawner.pk) >= _MOST_SPAWNS
    gated = is_endless or _has_multiplied(tx, plan.id, family.lineage(tx, plan.id, spawner.id))
    pks = _add_children(tx, plan, claim, batch, TaskOrigin.SPAWN, gated=gated)
    found = edges.lock_targets(tx, claim.plan_id, ids)
    if unknown := [id for id in ids if id not in found]:
        raise UnknownDependency(f"depends_on names {unknown[0]!r}, which is not in the plan")
    targets = edges.with_parts(tx, claim.plan_id, found.values())
    edges.link(tx, claim.plan_id, [claim.task_pk], targets, spawned=True)
    if _depth(tx, claim.task_pk, max_depth) > max_depth:
        raise DepthExceeded(
            f"this would leave more than {max_depth} spawned edges in a row through "
            f"{claim.task_id!r}; do the work without spawning, or raise max_depth"
        )
    payload = validation.document({"tasks": ids}, "tasks")
    spawners.review(tx, claim.plan_id, [target.pk for target in targets])
    if lookups.task(tx, plan.id, spawner.id).unmet_dependencies:
        endings.end(tx, [claim], endings.SPAWNED, Reason(payload=payload), give_back_count=0)
    else:
        endings.end(tx, [claim], endings.IDLE_SPAWN, Reason(payload=payload))
    if spawner.unmet_dependencies:  # A dependency was reopened while it ran.
        spawners.review(tx, claim.plan_id)
    return pks


def _depth(tx: Transaction, task_pk: int, max_depth: int) -> int:
    """The most open spawned edges in a row through a task. Counting stops past `max_depth`."""
    depth = 0
    for neighbours in (_waiting_spawners, _open_prerequisites):
        layer = {task_pk}
        while depth <= max_depth and (layer := set(neighbours.all(tx, layer))):
            depth += 1
    return depth


def _lock_plan_of(tx: Transaction, claim: ClaimRow) -> tuple[PlanRow, TaskRow]:
    plan = lookups.plan(tx, claim.plan_id, lock=True)
    return plan, lookups.task(tx, plan.id, claim.task_id)


def _add_children(
    tx: Transaction,
    plan: PlanRow,
    claim: ClaimRow,
    batch: Batch,
    origin: TaskOrigin,
    *,
    gated: bool,
) -> list[int]:
    parent = listing.by_keys.one(tx, [claim.task_pk])
    for id, spec in batch.specs.items():
        if spec.parent_task_id not in (None, parent.id):
            raise InvalidInput(
                f"task {id!r}: its parent is {parent.id!r}; leave parent_task_id out"
            )
        child = family.child_of(parent, spec, origin)
        batch.specs[id] = dataclasses.replace(
            child, requires_approval=spec.requires_approval or gated
        )
    pks = creating.add_tasks(tx, plan, batch, origin, listed=False)
    creating.log_created(tx, plan, batch.specs, claim.session_id)
    creating.finish_adding(tx, batch, pks)
    return pks


def _has_multiplied(tx: Transaction, plan_id: str, lineage: list[family.Relative]) -> bool:
    if len(lineage) < _DEEP:
        return False
    level_of, deep = {lineage[-1].id: 0}, 0
    for each in family.descendants(tx, plan_id, lineage[-1].id, planned=False):
        level_of[each.id] = level_of[str(each.parent_task_id)] + 1
        deep += level_of[each.id] >= _DEEP
        if deep >= _MOST_DEEP_TASKS:
            return True
    return False


def _added_before(tx: Transaction, claim: ClaimRow, batch: Batch, origin: TaskOrigin) -> list[int]:
    """The answer to a repeated call. One that names other tasks is no repeat."""
    pks = _children.all(tx, claim.plan_id, claim.task_id, batch.specs, origin)
    if len(pks) != len(batch.specs):
        raise fence.lost(claim)
    return pks
