"""Makes in a stored plan the changes that its list of tasks has had since the last sync."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import Any, Unpack

from sqlalchemy import Executable, select, update

from planstore.core import event_log, locks
from planstore.core.claiming import fence
from planstore.core.lookups import PlanRow
from planstore.core.plans import lifecycle, reading, renumbering_check, sync_edges, sync_tasks
from planstore.core.plans.lifecycle import PlanUpdate
from planstore.core.plans.renumbering_check import Numbering
from planstore.core.plans.sync_edges import EdgeOutcome
from planstore.core.plans.sync_tasks import StoredTask
from planstore.core.tasks import (
    creating,
    fields,
    hand_edits,
    milestones,
    routing_keys,
    transitions,
    waking_spawners,
)
from planstore.core.tasks.specs import Batch
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.sql import among
from planstore.db.statements import command, query
from planstore.db.transaction import Transaction
from planstore.errors import DuplicateTask, UnknownDependency
from planstore.models import Claim, Task, TaskOrigin
from planstore.models.claims import IS_LIVE
from planstore.models.tasks import QUEUED, SUCCEEDED, Listing
from planstore.records import ClaimOutcome, EventKind, PlanChanges, TaskSpec, TaskStatus

_REMOVED = "removed from the plan"
_AT_GATE = TaskStatus.READY_PENDING_APPROVAL
#: Tasks with these statuses are kept as they are, but for their gate: they may be queued again.
_MAY_RETURN = (TaskStatus.RUNNING, TaskStatus.SKIPPED)


@command
def _rewrite_task(
    task_pk: int, approved_at: datetime | None, now: datetime, **column_values: Any
) -> Executable:
    """It sets what `fields.column_values` gives."""
    return update(Task).where(Task.pk == task_pk).values(approved_at=approved_at, updated_at=now)


@command
def _set_gate(task_pk: int, is_required: bool, now: datetime) -> Executable:
    task = update(Task).where(Task.pk == task_pk)
    return task.values(requires_approval=is_required, updated_at=now)


@command
def _set_listing(task_pk: int, listing: Listing) -> Executable:
    return update(Task).where(Task.pk == task_pk).values(listing=listing)


@query(str)
def _live_tokens(task_pks: Collection[int]) -> Executable:
    return select(Claim.token).where(among(Claim.task_pk, task_pks), IS_LIVE)


def sync(
    tx: Transaction,
    plan_id: str,
    batch: Batch,
    numbering: Numbering,
    source: PlanUpdate,
    actor: str | None,
) -> PlanChanges:
    """Make the changes, note where the list came from, and say what changed."""
    plan = locks.whole_plan(tx, plan_id)
    changes = _Sync(tx, plan, batch, actor).run(numbering)
    stored = reading.by_id.one(tx, plan_id)
    if changes or any(getattr(stored, name) != text for name, text in source.items()):
        lifecycle.update_plan(tx, plan_id, tx.now, **source)
    if changes:
        counts = {name: len(ids) for name, ids in asdict(changes).items() if ids}
        lifecycle.log(tx, plan, EventKind.PLAN_SYNCED, actor, counts)
    return changes


class _Sync:
    def __init__(self, tx: Transaction, plan: PlanRow, batch: Batch, actor: str | None) -> None:
        self._tx, self._plan, self._batch, self._actor = tx, plan, batch, actor
        self._changes = PlanChanges()
        self._moves: defaultdict[tuple[TaskStatus, EventKind], list[Move]] = defaultdict(list)
        self._tasks = sync_tasks.lock_all(tx, plan.id)

    def run(self, numbering: Numbering) -> PlanChanges:
        tx, specs = self._tx, self._batch.specs
        authored = {id: each for id, each in self._tasks.items() if each.origin == TaskOrigin.PLAN}
        merged = {id: authored[id].merge(spec) for id, spec in specs.items() if id in authored}
        gone = [
            s for id, s in authored.items() if id not in specs and s.listing != Listing.UNLISTED
        ]
        self._refuse_bad_ids(gone)
        renumbering_check.refuse_if_renumbered(authored.values(), specs | merged, numbering)

        self._add([id for id in specs if id not in authored])
        ticked = {id for id, spec in specs.items() if spec.done}
        edge_outcomes = sync_edges.apply(tx, self._plan.id, self._tasks, merged.values(), ticked)
        for id, spec in merged.items():
            edge_outcome = edge_outcomes.get(id, EdgeOutcome())
            if authored[id].is_running_or_over or (spec.done and authored[id].is_reached_milestone):
                self._keep(authored[id], spec)
            else:
                self._rewrite(authored[id], spec, edge_outcome)
            self._note_listed(authored[id], specs[id], edge_outcome)
        self._remove([stored for stored in gone if not stored.was_removed])
        self._make_moves()
        waking_spawners.review(tx, self._plan.id)
        return self._changes

    def _make_moves(self) -> None:
        """Milestones go last, since each of our moves was made for the status that we read."""
        tx, changes = self._tx, self._changes
        for (to, kind), moves in self._moves.items():
            transitions.move_in_edit(tx, moves, to, kind, event_log.ORCHESTRATOR)
        moved = transitions.settle_milestones(tx, self._keys_of_tasks_with("milestone"))
        for id, stored in self._tasks.items():
            was_approved = stored.task.requires_approval and stored.task.approved_at
            has_opened = moved.get(stored.pk) == TaskStatus.PENDING
            if was_approved and has_opened and id not in changes.regated:
                changes.regated.append(id)
        specs = (self._batch.specs[id] for id in (*changes.added, *changes.completed))
        if ticked := [self._tasks[spec.id].pk for spec in specs if spec.milestone and spec.done]:
            milestones.note_ticks(tx, ticked)
        routing_keys.refresh(tx, self._keys_of_tasks_with("different_from"))

    def _keys_of_tasks_with(self, field: str) -> list[int]:
        """Those that had the field set when we read them, or that have it set in the list."""
        listed = {id for id, spec in self._batch.specs.items() if getattr(spec, field)}
        return [s.pk for id, s in self._tasks.items() if id in listed or getattr(s.task, field)]

    def _refuse_bad_ids(self, gone: list[StoredTask]) -> None:
        leaving = {stored.task.id for stored in gone if stored.task.status not in SUCCEEDED}
        for id, named_by in self._batch.outside().items():
            if id not in self._tasks or id in leaving:
                raise UnknownDependency(f"task {named_by!r} names {id!r}, which is not in the list")
        for id in self._batch.specs.keys() & self._tasks.keys():
            if self._tasks[id].origin != TaskOrigin.PLAN:
                raise DuplicateTask(f"{id!r} is a task that a worker added; choose another id")

    def _add(self, ids: list[str]) -> None:
        if ids:
            creating.add_tasks(self._tx, self._plan, self._batch.only(ids))
            creating.log_created(self._tx, self._plan, ids, self._actor)
            self._changes.added.extend(ids)
            self._tasks = sync_tasks.lock_all(self._tx, self._plan.id)

    def _keep(self, stored: StoredTask, spec: TaskSpec) -> None:
        task = stored.task
        is_other_work = any(not field.is_position for field in fields.differing(task, spec))
        if is_other_work or (spec.done and task.status == TaskStatus.RUNNING):
            self._changes.kept.append(task.id)
        gate_differs = task.requires_approval != spec.requires_approval
        if gate_differs and task.status in _MAY_RETURN and not task.approved_at:
            self._changes.changed[task.id] = ["requires_approval"]
            _set_gate(self._tx, stored.pk, spec.requires_approval, self._tx.now)

    def _rewrite(self, stored: StoredTask, spec: TaskSpec, edge_outcome: EdgeOutcome) -> None:
        tx, task, changes = self._tx, stored.task, self._changes
        differing = fields.differing(task, spec)
        is_other_work = edge_outcome.changes_waiting or any(not f.is_position for f in differing)
        approved_at = None if is_other_work else task.approved_at
        if task.approved_at and is_other_work and spec.requires_approval and not spec.done:
            changes.regated.append(task.id)
        names = [field.name for field in differing]
        if edge_outcome.has_changed:
            names.append(hand_edits.EDGES)
        if names:
            changes.changed[task.id] = names
            _rewrite_task(tx, stored.pk, approved_at, tx.now, **fields.column_values(spec, tx.now))

        is_gated = spec.requires_approval and not approved_at
        queued = _AT_GATE if is_gated else TaskStatus.PENDING
        gate_has_moved = task.status in QUEUED if is_gated else task.status == _AT_GATE
        if spec.done:
            changes.completed.append(task.id)
            self._move(
                stored, TaskStatus.DONE, EventKind.TASK_MARKED_DONE, ticked_early=spec.milestone
            )
        elif stored.was_removed:
            changes.restored.append(task.id)
            self._move(stored, queued, EventKind.TASK_REQUEUED, reason=None)
        elif stored.is_reached_milestone and (is_gated or not spec.milestone):
            self._move(stored, queued, EventKind.TASK_REOPENED)
        elif gate_has_moved:
            self._move(stored, queued, EventKind.TASK_REQUEUED)

    def _note_listed(self, stored: StoredTask, spec: TaskSpec, edge_outcome: EdgeOutcome) -> None:
        """Record what the list now says. What could not be applied stays new for the next sync."""
        is_ticked = spec.done and stored.task.status != TaskStatus.RUNNING
        listing = Listing.TICKED if is_ticked else Listing.LISTED
        if listing != stored.listing:
            _set_listing(self._tx, stored.pk, listing)
        if stored.last_listed and not stored.is_running_or_over and not spec.done:
            last_listed = stored.edits_that_stay(spec)
            if edge_outcome.has_hand_edits:
                last_listed[hand_edits.EDGES] = list(spec.depends_on)
            hand_edits.store(self._tx, stored.pk, last_listed or None)

    def _remove(self, gone: list[StoredTask]) -> None:
        """Cancel those that are still open. The list has no further say over the others."""
        tokens = _live_tokens.all(self._tx, [stored.pk for stored in gone])
        fence.end(self._tx, tokens, ClaimOutcome.CANCELLED, _REMOVED)
        removal = TaskChanges(reason=_REMOVED, listing=Listing.REMOVED)
        for stored in gone:
            if stored.task.status in (*SUCCEEDED, TaskStatus.CANCELLED):
                _set_listing(self._tx, stored.pk, Listing.UNLISTED)
            else:
                self._changes.cancelled.append(stored.task.id)
                self._move(stored, TaskStatus.CANCELLED, EventKind.TASK_CANCELLED, **removal)

    def _move(
        self, stored: StoredTask, to: TaskStatus, kind: EventKind, **changes: Unpack[TaskChanges]
    ) -> None:
        before = stored.task.status
        payload = {"from": str(before), "to": str(to), "reason": "the plan was edited"}
        move = Move(stored.pk, before, self._actor, payload, changes, stored.failed_ancestor)
        self._moves[to, kind].append(move)
