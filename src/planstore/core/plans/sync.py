"""Makes in a stored plan the changes that its list of tasks has had since the last sync."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, delete, select, update

from planstore import validation
from planstore.core import event_log
from planstore.core.claiming import fence
from planstore.core.plans import renumbering
from planstore.core.record_columns import TASK
from planstore.core.runs import states
from planstore.core.tasks import (
    creating,
    cycle_check,
    derived_columns,
    edges,
    hand_edits,
    prerequisites,
    transitions,
)
from planstore.core.tasks.specs import Batch
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import DependencyCycle, DuplicateTask, UnknownDependency
from planstore.models import Claim, Dependency, Task, TaskOrigin
from planstore.models.claims import IS_LIVE
from planstore.models.tasks import QUEUED, SUCCEEDED, Listing
from planstore.records import ClaimOutcome, EventKind, PlanChanges, TaskSpec, TaskStatus

_REMOVED = "removed from the plan"
_GATED = TaskStatus.READY_PENDING_APPROVAL
#: Any insertion above a step changes these, and what was approved is still the same.
_PLACE_ONLY = {"sequence_ordinal", "parallel_group"}
#: Tasks with these statuses are kept as they are, but for their gate: they may be queued again.
_MAY_RETURN = (TaskStatus.RUNNING, TaskStatus.SKIPPED)

_IN_PLAN = Task.plan_id == bindparam("plan")
_LOCK_TASKS = (
    TASK.select(Task.pk, Task.origin, Task.listing, Task.last_listed)
    .where(_IN_PLAN)
    .order_by(Task.pk)
    .with_for_update()
)
_EDGES = select(Dependency.__table__).join(Task, Task.pk == Dependency.task_pk).where(_IN_PLAN)
_UPDATE = update(Task).where(Task.pk == bindparam("task_pk"))
_UNLINK = delete(Dependency).where(
    Dependency.task_pk == bindparam("task"), Dependency.depends_on_pk == bindparam("target")
)
_LIVE_TOKENS = select(Claim.token).where(among(Claim.task_pk, "pks"), IS_LIVE)


class Sync:
    """One sync of a plan whose lock is held."""

    def __init__(self, tx: Transaction, plan: AnyRow, batch: Batch, actor: str | None) -> None:
        self._tx, self._plan, self._batch, self._actor = tx, plan, batch, actor
        self._changes = PlanChanges()
        self._moves: defaultdict[tuple[TaskStatus, EventKind], list[transitions.Move]]
        self._moves = defaultdict(list)
        self._tasks = self._read_tasks()
        #: The tasks whose edges, after this sync, are not just those in the list.
        self._with_own_edges: set[str] = set()

    def run(self) -> PlanChanges:
        """Make the changes, and return them."""
        tx, specs = self._tx, self._batch.specs
        authored = {id: t for id, t in self._tasks.items() if t.origin == TaskOrigin.PLAN}
        merged = {
            id: hand_edits.merge(authored[id], s) for id, s in specs.items() if id in authored
        }
        gone = [
            t for id, t in authored.items() if id not in specs and t.listing != Listing.UNLISTED
        ]
        self._refuse_misfits(gone)
        with_history = list(filter(_has_history, authored.values()))
        renumbering.refuse_if_shifted(authored, specs | merged, with_history)

        self._add([id for id in specs if id not in authored])
        rewired = self._rewire(list(merged.values()))
        for id, spec in merged.items():
            self._revise(authored[id], spec, rewired.get(id))
            self._note_listed(authored[id], specs[id])
        self._remove([task for task in gone if not _was_removed(task)])
        for (to, kind), moves in self._moves.items():
            transitions.move(tx, moves, to, kind, event_log.ORCHESTRATOR)
        prerequisites.review(tx, self._plan.id)
        return self._changes

    def _read_tasks(self) -> dict[str, AnyRow]:
        return {task.id: task for task in self._tx.each(_LOCK_TASKS, plan=self._plan.id)}

    def _refuse_misfits(self, gone: list[AnyRow]) -> None:
        leaving = {task.id for task in gone if task.status not in SUCCEEDED}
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
            self._tasks = self._read_tasks()

    def _rewire(self, specs: list[TaskSpec]) -> dict[str, bool]:
        """Make the list's changes of edges, for tasks that have yet to run.

        Returns, for each whose edges changed, whether that is more than ticking a box does.
        """
        tx, plan_id = self._tx, self._plan.id
        old: defaultdict[int, dict[int, bool]] = defaultdict(dict)
        for edge in tx.each(_EDGES, plan=plan_id):
            old[edge.task_pk][edge.depends_on_pk] = edge.spawned
        ticked = {id for id, spec in self._batch.specs.items() if spec.done}
        over = {t.pk for t in self._tasks.values() if t.status in SUCCEEDED or t.id in ticked}
        removed, added, rewired = [], [], {}
        for spec in specs:
            task = self._tasks[spec.id]
            if _is_fixed(task) or spec.done:
                continue
            stored = {pk for pk, spawned in old[task.pk].items() if not spawned}
            wanted = self._merge_edges(task, spec, stored)
            if wanted != stored:
                rewired[task.id] = bool((stored ^ wanted) - over)
                stale = (stored ^ wanted) & old[task.pk].keys()
                removed += [{"task": task.pk, "target": pk} for pk in stale]
                added += [{"task_pk": task.pk, "depends_on_pk": pk} for pk in wanted - stored]
        if rewired:
            tx.run_many(_UNLINK, removed)
            tx.insert(Dependency, added)
            cycle_check.rebuild(tx, plan_id)
            pks = [self._tasks[id].pk for id in rewired]
            derived_columns.refresh(tx, pks)
            states.follow_tasks(tx, pks)
        return rewired

    def _merge_edges(self, task: AnyRow, spec: TaskSpec, stored: set[int]) -> set[int]:
        """The stored targets, less those that the list has dropped, plus those it has gained."""
        listed = self._targets(spec.depends_on)
        if task.pk in listed:
            raise DependencyCycle([task.id, task.id])
        if (last_listed := (task.last_listed or {}).get(hand_edits.EDGES)) is None:
            return listed
        before = self._targets(last_listed)
        wanted = (stored - (before - listed)) | (listed - before)
        if wanted != listed:
            self._with_own_edges.add(task.id)
        return wanted

    def _targets(self, ids: Iterable[str]) -> set[int]:
        named = (self._tasks[id] for id in ids if id in self._tasks)
        return {target.pk for target in edges.with_parts(self._tx, self._plan.id, named)}

    def _revise(self, task: AnyRow, spec: TaskSpec, rewired: bool | None) -> None:
        changes = self._changes
        fields = [
            name
            for name in hand_edits.FIELDS
            if not validation.same_json(getattr(task, name), getattr(spec, name))
        ]
        differs = bool(rewired or set(fields) - _PLACE_ONLY)
        fields += ["depends_on"] * (rewired is not None)
        if _is_fixed(task):
            if differs or (spec.done and task.status == TaskStatus.RUNNING):
                changes.kept.append(task.id)
            if (
                "requires_approval" in fields
                and task.status in _MAY_RETURN
                and not task.approved_at
            ):
                changes.changed[task.id] = ["requires_approval"]
                self._update(task, requires_approval=spec.requires_approval)
            return
        approved_at = None if differs else task.approved_at
        if task.approved_at and differs and spec.requires_approval and not spec.done:
            changes.regated.append(task.id)
        if fields:
            changes.changed[task.id] = fields
            self._update(task, approved_at=approved_at, **creating.columns(spec))
        queued = _GATED if spec.requires_approval and not approved_at else TaskStatus.PENDING
        if spec.done:
            changes.completed.append(task.id)
            self._move(task, TaskStatus.DONE, EventKind.TASK_MARKED_DONE)
        elif _was_removed(task):
            changes.restored.append(task.id)
            self._move(task, queued, EventKind.TASK_REQUEUED, reason=None)
        elif task.status in (*QUEUED, _GATED) and (task.status == _GATED) != (queued == _GATED):
            self._move(task, queued, EventKind.TASK_REQUEUED)

    def _note_listed(self, task: AnyRow, spec: TaskSpec) -> None:
        """Record what the list now says. What could not be applied stays new for the next sync."""
        is_ticked = spec.done and task.status != TaskStatus.RUNNING
        listing = Listing.TICKED if is_ticked else Listing.LISTED
        if listing != task.listing:
            self._tx.run(_UPDATE, task_pk=task.pk, listing=listing)
        if task.last_listed and not _is_fixed(task) and not spec.done:
            last_listed = hand_edits.unchanged_fields(task, spec)
            if task.id in self._with_own_edges:
                last_listed[hand_edits.EDGES] = list(spec.depends_on)
            hand_edits.store(self._tx, task.pk, last_listed)

    def _remove(self, tasks: list[AnyRow]) -> None:
        """Cancel those that are still open. The list has no further say over the others."""
        tokens = self._tx.scalars(_LIVE_TOKENS, pks=[task.pk for task in tasks])
        fence.end(self._tx, tokens, ClaimOutcome.CANCELLED, _REMOVED)
        for task in tasks:
            if task.status in (*SUCCEEDED, TaskStatus.CANCELLED):
                self._tx.run(_UPDATE, task_pk=task.pk, listing=Listing.UNLISTED)
            else:
                self._changes.cancelled.append(task.id)
                removal = {"reason": _REMOVED, "listing": Listing.REMOVED}
                self._move(task, TaskStatus.CANCELLED, EventKind.TASK_CANCELLED, **removal)

    def _update(self, task: AnyRow, **columns: Any) -> None:
        self._tx.run(_UPDATE, task_pk=task.pk, updated_at=self._tx.now, **columns)

    def _move(self, task: AnyRow, to: TaskStatus, kind: EventKind, **changes: Any) -> None:
        payload = {"from": str(task.status), "to": str(to), "reason": "the plan was edited"}
        move = transitions.Move(task.pk, task.status, self._actor, payload, changes)
        self._moves[to, kind].append(move)


def _is_fixed(task: AnyRow) -> bool:
    return task.status in SUCCEEDED or task.status == TaskStatus.RUNNING


def _has_history(task: AnyRow) -> bool:
    """Whether a worker or an operator has given it its status."""
    return task.status not in (*QUEUED, _GATED) and not _was_removed(task)


def _was_removed(task: AnyRow) -> bool:
    return bool(task.listing == Listing.REMOVED)
