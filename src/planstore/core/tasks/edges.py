"""Adds edges between stored tasks. The caller holds the plan's lock."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, select, update

from planstore.core.tasks import cycle_check, readiness
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant
from planstore.errors import DependencyCycle
from planstore.models import Dependency, Task, TaskOrigin
from planstore.records import TaskStatus

_NODES = select(Task.pk, Task.id, Task.status, Task.level, Task.failed_ancestor).where(
    Task.plan_id == bindparam("plan"), among(Task.id, "ids")
)
# FOR KEY SHARE keeps a task from settling, and does not keep it from being claimed.
_PIN = _NODES.order_by(Task.pk).with_for_update(read=True, key_share=True)
_PARTS = select(Task.id).where(
    Task.plan_id == bindparam("plan"),
    among(Task.parent_task_id, "ids"),
    Task.origin == constant(TaskOrigin.DECOMPOSE),
)
_EXISTING = select(Dependency.task_pk, Dependency.depends_on_pk, Dependency.spawned).where(
    among(Dependency.task_pk, "tasks"), among(Dependency.depends_on_pk, "targets")
)
_DEPENDANTS = select(Dependency.task_pk).where(
    Dependency.depends_on_pk == bindparam("pk"), Dependency.spawned == bindparam("spawned")
)
_HARDEN = (
    update(Dependency)
    .where(among(Dependency.task_pk, "tasks"), among(Dependency.depends_on_pk, "targets"))
    .values(spawned=False)
)
_MARK_PREREQUISITES = (
    update(Task).where(among(Task.pk, "pks"), ~Task.is_prerequisite).values(is_prerequisite=True)
)


def pin(tx: Transaction, plan_id: str, ids: Collection[str]) -> dict[str, AnyRow]:
    """The tasks with these ids, kept from meeting or failing an edge until we commit."""
    if not ids:
        return {}
    tx.run(_PIN, plan=plan_id, ids=ids).close()
    return {row.id: row for row in tx.all(_NODES, plan=plan_id, ids=ids)}


def with_parts(tx: Transaction, plan_id: str, targets: Iterable[AnyRow]) -> list[AnyRow]:
    """Pinned tasks, and all that they were decomposed into: to wait for one is to wait for all."""
    found: dict[int, AnyRow] = {}
    layer = list(targets)
    while layer:
        found.update((row.pk, row) for row in layer)
        wholes = [row.id for row in layer if row.status == TaskStatus.DECOMPOSED]
        parts = tx.scalars(_PARTS, plan=plan_id, ids=wholes) if wholes else []
        layer = [row for row in pin(tx, plan_id, parts).values() if row.pk not in found]
    return list(found.values())


def link(
    tx: Transaction,
    plan_id: str,
    task_pks: Collection[int],
    targets: Collection[AnyRow],
    *,
    spawned: bool = False,
) -> None:
    """Make each of the tasks wait for each of the pinned targets, or raise `DependencyCycle`."""
    if not task_pks or not targets:
        return
    for target in targets:
        if target.pk in task_pks:
            raise DependencyCycle([target.id, target.id])
    target_pks = [target.pk for target in targets]
    rows = tx.all(_EXISTING, tasks=task_pks, targets=target_pks)
    existing = {(row.task_pk, row.depends_on_pk): row.spawned for row in rows}
    new = []
    changes: Counter[int] = Counter()
    for target in targets:
        status = readiness.edge_status(target.status, target.failed_ancestor)
        for task_pk in task_pks:
            was_spawned = existing.get((task_pk, target.pk))
            if was_spawned is None:
                new.append({"task_pk": task_pk, "depends_on_pk": target.pk, "spawned": spawned})
                changes[task_pk] += readiness.is_unmet(status, spawned)
            elif was_spawned and not spawned:
                changes[task_pk] += status == TaskStatus.FAILED
    if not spawned and any(existing.values()):
        tx.run(_HARDEN, tasks=task_pks, targets=target_pks)
    if spawned:
        tx.run(_MARK_PREREQUISITES, pks=target_pks)
    tx.insert(Dependency, new)
    cycle_check.order(tx, plan_id, task_pks, target_pks)
    readiness.adjust(tx, changes)


def hand_down(tx: Transaction, plan_id: str, whole_pk: int, part_ids: Collection[str]) -> None:
    """Make whatever waits for a task wait for its parts too, in the same way."""
    parts = pin(tx, plan_id, part_ids).values()
    for spawned in (False, True):
        dependants = set(tx.scalars(_DEPENDANTS, pk=whole_pk, spawned=spawned))
        link(tx, plan_id, dependants, parts, spawned=spawned)
