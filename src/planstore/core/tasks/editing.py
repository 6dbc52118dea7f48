"""Edits of one task by hand: its fields and its edges. A sync keeps them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Executable, select

from planstore import records
from planstore.core import event_log, lookups
from planstore.core.tasks import (
    derived_columns,
    edges,
    fields,
    list_overrides,
    milestones,
    readiness,
    rewriting,
    spawners,
    specs,
    transitions,
)
from planstore.core.tasks.edges import EdgeTarget
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.core.tasks.readiness import Effects
from planstore.core.tasks.rewriting import SAME_EDGES, EdgeEdit, Edit
from planstore.core.tasks.transitions import Move
from planstore.db.sql import among, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, InvalidState, TaskNotFound, UnknownDependency
from planstore.models import Dependency, Task, TaskOrigin
from planstore.models.tasks import RUNNING_OR_SUCCEEDED
from planstore.records import EventKind, TaskStatus

#: A change of one of these needs the plan's lock.
_OF_THE_GRAPH = {"different_from", "parent_task_id"}


class _LockedTask(NamedTuple):
    task: records.Task
    pk: int
    origin: TaskOrigin
    failed_ancestor: str | None

    def edit_of_no_field(self, change: EdgeEdit, *, voids_approval: bool) -> Edit:
        spec = fields.spec_of(self.task)
        return Edit(self.pk, self.task, spec, change, voids_approval=voids_approval)


@query(_LockedTask)
def _lock_by_key(pk: int) -> Executable:
    task = select(*columns_of(_LockedTask, Task, task=TASK_COLUMNS)).where(Task.pk == pk)
    return task.with_for_update(key_share=True)


@query(int, replan=True)
def _approved_dependants(pks: Collection[int]) -> Executable:
    dependants = select(Dependency.task_pk).where(among(Dependency.depends_on_pk, pks))
    may_yet_run = ~one_of(Task.status, (TaskStatus.DONE, TaskStatus.DECOMPOSED))
    approved = select(Task.pk).where(among(Task.pk, dependants), Task.approved_at.is_not(None))
    return approved.where(may_yet_run).order_by(Task.pk)


def update(
    tx: Transaction, plan_id: str, id: str, changes: Mapping[str, Any], actor: str | None
) -> int:
    """Set checked fields of a task, and return its key."""
    lookups.plan(tx, plan_id, lock=not _OF_THE_GRAPH.isdisjoint(changes))
    to_differ_from = edges.lock_named(tx, plan_id, changes.get("different_from", ()))
    locked = _lock(tx, plan_id, id)
    spec = fields.spec_of(locked.task, **changes)
    edit = Edit(locked.pk, locked.task, spec)
    _refuse_bad_edit(tx, edit, locked.origin)
    list_overrides.remember(tx, locked.pk, edit.names)
    if "different_from" in edit.names:
        added = _link(tx, locked, to_differ_from)
        edit = Edit(locked.pk, locked.task, spec, EdgeEdit(added))
    _store(tx, locked, edit, actor)
    if edit.edges.added:
        spawners.review(tx, plan_id)
    return locked.pk


def update_with_edges(
    tx: Transaction,
    plan_id: str,
    id: str,
    changes: Mapping[str, Any],
    added: Collection[str],
    removed: Collection[str],
    actor: str | None,
) -> int:
    """`update`, and then remove and add edges."""
    if others := [*removed, *added]:  # Their locks come before the task's.
        lookups.plan(tx, plan_id, lock=True)
        edges.lock_named(tx, plan_id, [lookups.task(tx, plan_id, each).id for each in others])
    pk = update(tx, plan_id, id, changes, actor)
    for other in removed:
        if not remove_dependency(tx, plan_id, id, other, actor):
            raise InvalidInput(f"{id} does not depend on {other!r}")
    for other in added:
        add_dependency(tx, plan_id, id, other, actor)
    return pk


def add_dependency(
    tx: Transaction, plan_id: str, id: str, depends_on: str, actor: str | None
) -> None:
    """Make a task wait for another."""
    locked, targets = _lock_both_ends(tx, plan_id, id, depends_on)
    has_edge = bool(edges.between.all(tx, [locked.pk], [targets[0].pk]))
    if has_edge and not _takes_other_edges(locked.task):
        return
    _refuse_unless_it_takes_other_edges(locked.task)
    _link_and_log(tx, locked, targets, actor)
    if locked.task.milestone and not has_edge:
        milestones.forget_tick(tx, locked.pk)
        transitions.settle_milestones(tx, [locked.pk])
        derived_columns.reroute_dependants(tx, [locked.pk])
    spawners.review(tx, plan_id)


def add_edges_for_reopening(
    tx: Transaction, plan_id: str, id: str, target_ids: Collection[str], actor: str | None
) -> bool:
    """In a locked plan, make a task of any status wait for others. True if an edge is new."""
    targets = edges.lock_named(tx, plan_id, target_ids)
    return _link_and_log(tx, _lock(tx, plan_id, id), targets, actor)


def remove_dependency(
    tx: Transaction, plan_id: str, id: str, depends_on: str, actor: str | None
) -> bool:
    """Stop a task from waiting for another. False if it did not."""
    locked, targets = _lock_both_ends(tx, plan_id, id, depends_on)
    task, id_of = locked.task, {target.pk: target.id for target in targets}
    if not (present := edges.between.all(tx, [locked.pk], id_of)):
        return False
    _refuse_unless_it_takes_other_edges(task)
    if targets[0] in edges.lock_named(tx, plan_id, task.different_from):
        raise InvalidState(
            f"task {id!r} must differ from {depends_on!r}; update its different_from first"
        )
    list_overrides.remember(tx, locked.pk, [list_overrides.EDGES])
    unmet = edges.unmet_among(present, targets)
    removed = [id_of[edge.depends_on_pk] for edge in sorted(present)]
    # First, so that it is back at its gate by the time that nothing else holds it.
    edit = locked.edit_of_no_field(EdgeEdit(removed=removed), voids_approval=unmet > 0)
    _store(tx, locked, edit, actor)
    if task.milestone and unmet:
        for pk in approved_behind_milestones(tx, [locked.pk]):
            withdraw_approval(tx, pk, "a milestone before it has lost a dependency", actor)
    for edge in present:
        edges.delete_edge(tx, edge.task_pk, edge.depends_on_pk)
    transitions.follow_recounts(tx, readiness.add_to_counts(tx, {locked.pk: -unmet}))
    if task.milestone:
        derived_columns.reroute_dependants(tx, [locked.pk])
    spawners.review(tx, plan_id)
    return True


def approved_behind_milestones(tx: Transaction, pks: Collection[int]) -> list[int]:
    """The tasks whose approvals rest on what these milestones wait for."""
    return _approved_dependants.all(tx, milestones.in_front_of(tx, pks)) if pks else []


def withdraw_approval(tx: Transaction, pk: int, reason: str, actor: str | None) -> None:
    """Put a task behind its gate again: now if it is queued, or else when it comes back."""
    locked = _lock_by_key.one(tx, pk)
    _store(tx, locked, locked.edit_of_no_field(SAME_EDGES, voids_approval=True), actor, reason)


def _lock(tx: Transaction, plan_id: str, id: str) -> _LockedTask:
    return _lock_by_key.one(tx, lookups.task(tx, plan_id, id, lock=True).pk)


def _lock_both_ends(
    tx: Transaction, plan_id: str, id: str, depends_on: str
) -> tuple[_LockedTask, list[EdgeTarget]]:
    """The task, and the target followed by its parts."""
    lookups.plan(tx, plan_id, lock=True)
    targets = edges.lock_named(tx, plan_id, [lookups.task(tx, plan_id, depends_on).id])
    return _lock(tx, plan_id, id), targets


def _link(tx: Transaction, locked: _LockedTask, targets: Collection[EdgeTarget]) -> list[str]:
    list_overrides.remember(tx, locked.pk, [list_overrides.EDGES])
    return edges.link(tx, locked.task.plan_id, [locked.pk], targets)


def _link_and_log(
    tx: Transaction, locked: _LockedTask, targets: Collection[EdgeTarget], actor: str | None
) -> bool:
    """A further edge only delays a task, so its approval stays."""
    added = EdgeEdit(_link(tx, locked, targets))
    locked = _lock_by_key.one(tx, locked.pk)  # A milestone may have opened.
    rewriting.store(tx, [locked.edit_of_no_field(added, voids_approval=False)], actor)
    return bool(added.added)


def _store(
    tx: Transaction,
    locked: _LockedTask,
    edit: Edit,
    actor: str | None,
    reason: str = "the task was edited",
) -> None:
    rewriting.store(tx, [edit], actor)
    effects = Effects(milestones_that_may_be_due=[edit.pk] if "milestone" in edit.names else [])
    if edit.moves_task:
        before, to = edit.task.status, edit.queued_status
        payload = {"from": str(before), "to": str(to), "reason": reason}
        moves = [Move(edit.pk, before, actor, payload, failed_ancestor=locked.failed_ancestor)]
        kind, stream = EventKind.TASK_REQUEUED, event_log.ORCHESTRATOR
        transitions.move_in_edit(tx, moves, to, kind, stream, effects)
    transitions.finish_edit(tx, effects)


def _refuse_bad_edit(tx: Transaction, edit: Edit, origin: TaskOrigin) -> None:
    task, spec = edit.task, edit.spec
    if task.status in RUNNING_OR_SUCCEEDED and not all(f.is_always_editable for f in edit.fields):
        raise InvalidState(
            f"task {task.id!r} is {task.status}, so only its priority and labels can change"
        )
    if spec.milestone:
        fields.refuse_for_milestone(task.id, lambda name: getattr(spec, name))
    if "parent_task_id" in edit.names:
        if origin != TaskOrigin.PLAN:
            raise InvalidState(f"task {task.id!r} was added by {task.parent_task_id!r}, its parent")
        _refuse_bad_parent(tx, task, spec.parent_task_id)


def _refuse_bad_parent(tx: Transaction, task: records.Task, parent_id: str | None) -> None:
    parents = {task.id: parent_id}
    while parent_id is not None and parent_id not in parents:
        try:
            parents[parent_id] = lookups.task(tx, task.plan_id, parent_id).parent_task_id
        except TaskNotFound:
            raise UnknownDependency(f"the plan has no task {parent_id!r} to be a parent") from None
        parent_id = parents[parent_id]
    specs.refuse_cycle_of_parents(parents)


def _takes_other_edges(task: records.Task) -> bool:
    is_done_milestone = task.milestone and task.status == TaskStatus.DONE
    return is_done_milestone or task.status not in RUNNING_OR_SUCCEEDED


def _refuse_unless_it_takes_other_edges(task: records.Task) -> None:
    if not _takes_other_edges(task):
        raise InvalidState(f"task {task.id!r} is {task.status}, so its dependencies cannot change")
