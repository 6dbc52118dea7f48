"""Adds and removes edges between stored tasks. The caller has the plan's lock."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Executable, delete, select, update

from planstore.core import locks
from planstore.core.tasks import cycle_check, readiness, transitions
from planstore.core.tasks.readiness import Edge
from planstore.db.sql import AnySelect, among, constant
from planstore.db.statements import columns_of, command, query, row_lock
from planstore.db.transaction import Transaction
from planstore.errors import DependencyCycle, UnknownDependency
from planstore.models import Dependency, Task, TaskOrigin
from planstore.records import TaskStatus


class EdgeTarget(NamedTuple):
    """A task, as an edge to it needs to know it."""

    pk: int
    id: str
    status: TaskStatus
    level: int
    failed_ancestor: str | None


def _targets(plan_id: str, ids: Collection[str]) -> AnySelect:
    return select(*columns_of(EdgeTarget, Task)).where(Task.plan_id == plan_id, among(Task.id, ids))


_find_targets = query(EdgeTarget)(_targets)


@row_lock
def _keep_from_settling(plan_id: str, ids: Collection[str]) -> Executable:
    # FOR KEY SHARE, which does not keep a task from being claimed.
    return _targets(plan_id, ids).order_by(Task.pk).with_for_update(read=True, key_share=True)


@query(str)
def _parts_of(plan_id: str, ids: Collection[str]) -> Executable:
    return select(Task.id).where(
        Task.plan_id == plan_id,
        among(Task.parent_task_id, ids),
        Task.origin == constant(TaskOrigin.DECOMPOSE),
    )


@query(Edge)
def between(task_pks: Collection[int], target_pks: Collection[int]) -> Executable:
    """The edges from any of the tasks to any of the targets."""
    return select(*columns_of(Edge, Dependency)).where(
        among(Dependency.task_pk, task_pks), among(Dependency.depends_on_pk, target_pks)
    )


@command
def _make_need_success(task_pks: Collection[int], target_pks: Collection[int]) -> Executable:
    return (
        update(Dependency)
        .where(among(Dependency.task_pk, task_pks), among(Dependency.depends_on_pk, target_pks))
        .values(spawned=False)
    )


@command
def delete_edge(task_pk: int, target_pk: int) -> Executable:
    """The task's count is the caller's to keep right."""
    is_edge = (Dependency.task_pk == task_pk) & (Dependency.depends_on_pk == target_pk)
    return delete(Dependency).where(is_edge)


@command
def _mark_prerequisites(pks: Collection[int]) -> Executable:
    unmarked = update(Task).where(among(Task.pk, pks), ~Task.is_prerequisite)
    return unmarked.values(is_prerequisite=True)


def insert(tx: Transaction, edges: Iterable[Edge]) -> None:
    """Store edges. Counts and levels are the caller's to keep right."""
    tx.insert(Dependency, (edge._asdict() for edge in edges))


def lock_targets(tx: Transaction, plan_id: str, ids: Collection[str]) -> dict[str, EdgeTarget]:
    """The tasks with these ids, kept from meeting or failing an edge until we commit."""
    if not ids:
        return {}
    _keep_from_settling(tx, plan_id, ids)
    return {target.id: target for target in _find_targets.all(tx, plan_id, ids)}


def with_parts(tx: Transaction, plan_id: str, targets: Iterable[EdgeTarget]) -> list[EdgeTarget]:
    """Locked targets, and what they were decomposed into: to wait for one is to wait for all."""
    found: dict[int, EdgeTarget] = {}
    layer = list(targets)
    while layer:
        found.update((target.pk, target) for target in layer)
        decomposed = [target.id for target in layer if target.status == TaskStatus.DECOMPOSED]
        parts = _parts_of.all(tx, plan_id, decomposed) if decomposed else []
        layer = [part for part in lock_targets(tx, plan_id, parts).values() if part.pk not in found]
    return list(found.values())


def lock_named(tx: Transaction, plan_id: str, ids: Collection[str]) -> list[EdgeTarget]:
    """The targets with these ids and their parts, locked, or `UnknownDependency`."""
    found = lock_targets(tx, plan_id, ids)
    if unknown := [id for id in ids if id not in found]:
        raise UnknownDependency(f"the plan has no task {unknown[0]!r} to wait for")
    return with_parts(tx, plan_id, found.values())


def link(
    tx: Transaction,
    plan_id: str,
    task_pks: Collection[int],
    targets: Collection[EdgeTarget],
    *,
    spawned: bool = False,
) -> list[str]:
    """Lock the tasks, and make each wait for each locked target, or raise `DependencyCycle`.

    Returns the ids of the targets to which an edge is new, or now needs success.
    """
    if not task_pks or not targets:
        return []
    for target in targets:
        if target.pk in task_pks:
            raise DependencyCycle([target.id, target.id])
    target_pks = [target.pk for target in targets]
    stored = {(e.task_pk, e.depends_on_pk): e for e in between.all(tx, task_pks, target_pks)}
    new = []
    changes: Counter[int] = Counter()
    for target in targets:
        status = readiness.edge_status(target.status, target.failed_ancestor)
        for task_pk in task_pks:
            if (edge := stored.get((task_pk, target.pk))) is None:
                new.append(Edge(task_pk, target.pk, spawned))
                changes[task_pk] += readiness.is_unmet(status, spawned)
            elif edge.spawned and not spawned and status == TaskStatus.FAILED:
                changes[task_pk] += 1
    insert(tx, new)
    levels = cycle_check.levels_after_linking(tx, plan_id, task_pks, target_pks)
    locks.tasks(tx, [*task_pks, *levels, *(target_pks if spawned else ())])
    cycle_check.store_levels(tx, levels)
    made_strict = [edge for edge in stored.values() if edge.spawned and not spawned]
    if spawned:
        _mark_prerequisites(tx, target_pks)
    elif made_strict:
        _make_need_success(tx, task_pks, target_pks)
    transitions.follow_recounts(tx, readiness.add_to_counts(tx, changes))
    changed = {edge.depends_on_pk for edge in (*new, *made_strict)}
    return [target.id for target in targets if target.pk in changed]


def unmet_among(edges: Iterable[Edge], targets: Iterable[EdgeTarget]) -> int:
    """How many of these edges to these locked targets keep their task waiting."""
    status = {each.pk: readiness.edge_status(each.status, each.failed_ancestor) for each in targets}
    return sum(readiness.is_unmet(status[edge.depends_on_pk], edge.spawned) for edge in edges)


def extend_to_parts(tx: Transaction, plan_id: str, whole_pk: int, ids: Collection[str]) -> None:
    """Make whatever waits for a task wait for its parts too, in the same way."""
    parts = lock_targets(tx, plan_id, ids).values()
    edges = readiness.edges_to.all(tx, [whole_pk])
    for spawned in (False, True):
        dependants = {edge.task_pk for edge in edges if edge.spawned == spawned}
        link(tx, plan_id, dependants, parts, spawned=spawned)
