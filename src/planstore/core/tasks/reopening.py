"""Opens done tasks again. Each starts afresh, and keeps its claims, runs and spend as history."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, func, null, select, update

from planstore.core import locks, lookups
from planstore.core.claims import endings, revocation
from planstore.core.lookups import TaskRow
from planstore.core.runs import states
from planstore.core.tasks import (
    edges,
    editing,
    gates,
    messages,
    milestones,
    questions,
    routing_keys,
    spawners,
    transitions,
)
from planstore.core.tasks.routing_keys import RoutedTask
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.sql import AnySelect, among, constant, one_of, sealed
from planstore.db.statements import Query, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState
from planstore.models import Claim, Dependency, Task
from planstore.models.claims import IS_LAST_COMPLETION
from planstore.models.tasks import QUEUED, Listing
from planstore.models.workers import PROVIDER_OF_CLAIM
from planstore.records import ClaimOutcome, EventKind, TaskStatus, validation

_MOST_NAMED = 10
_AFTER_A_REVIEW = (ClaimOutcome.COMPLETED, ClaimOutcome.SENT_BACK, ClaimOutcome.REOPENED)
_HAS_STARTED = (TaskStatus.RUNNING, TaskStatus.DONE, TaskStatus.FAILED, TaskStatus.DECOMPOSED)


class Cause(NamedTuple):
    """Who reopens tasks, and why."""

    actor: str | None
    stream: str
    note: str | None


class _Affected(NamedTuple):
    """A task that a reopening reaches."""

    pk: int
    id: str
    level: int
    status: TaskStatus
    milestone: bool
    requires_approval: bool
    failed_ancestor: str | None
    finished_at: datetime | None


class _Evidence(NamedTuple):
    pk: int
    evidence: Any


def _is_reached_by_cascade(task: type[Task]) -> ColumnElement[bool]:
    """What a person has blocked, skipped or cancelled stays so."""
    was_attempted = task.attempts > func.coalesce(task.attempts_before_reopening, constant(0))
    is_under_way = one_of(task.status, (*QUEUED, gates.AT_GATE)) & was_attempted
    has_started = one_of(task.status, _HAS_STARTED) | is_under_way
    return milestones.is_reached(task) | (~task.milestone & has_started)


@query(_Affected, replan=True)
def _with_reached_milestones(pks: Collection[int]) -> Executable:
    return milestones.with_followers(_Affected, among(Task.pk, pks), milestones.is_reached)


@query(_Affected, replan=True)
def _with_started_dependants(pks: Collection[int]) -> Executable:
    return milestones.with_followers(_Affected, among(Task.pk, pks), _is_reached_by_cascade)


def _dependants_of(pks: Collection[int]) -> AnySelect:
    edges_to = select(Dependency.task_pk).where(among(Dependency.depends_on_pk, pks))
    return select(Task.pk).where(among(Task.pk, edges_to)).order_by(Task.pk)


@query(int, replan=True)
def _dependants_approved_since(pks: Collection[int], time: datetime) -> Executable:
    may_yet_run = ~one_of(Task.status, (TaskStatus.DONE, TaskStatus.DECOMPOSED))
    return _dependants_of(pks).where(Task.requires_approval, Task.approved_at >= time, may_yet_run)


@query(int, replan=True)
def _blocked_dependants(pks: Collection[int]) -> Executable:
    return _dependants_of(pks).where(sealed(Task.status == constant(TaskStatus.BLOCKED)))


@query(RoutedTask, replan=True)
def _reviews_among_dependants(pks: Collection[int]) -> Executable:
    reviews = _dependants_of(pks).where(Task.different_from.is_not(None))
    return reviews.with_only_columns(*columns_of(RoutedTask, Task))


@query(str)
def _providers_that_reviewed(task_pk: int) -> Executable:
    has_reviewed = Claim.outcome.is_(None) | one_of(Claim.outcome, _AFTER_A_REVIEW)
    return (
        select(PROVIDER_OF_CLAIM).select_from(Claim).where(Claim.task_pk == task_pk, has_reviewed)
    )


@query(str, replan=True)
def _parts_of(plan_id: str, pk: int) -> Executable:
    work = milestones.work_behind(plan_id, Task.pk == pk, lambda t: t.milestone.expression)
    parts = select(work.c.id).where(~work.c.is_milestone, ~work.c.is_decomposed)
    return parts.order_by(work.c.pk).limit(constant(_MOST_NAMED + 1))


@command
def _move_evidence_to_claims(pks: Collection[int]) -> Executable:
    evidence = select(Task.evidence).where(IS_LAST_COMPLETION).correlate(Claim).scalar_subquery()
    claims = update(Claim).where(among(Claim.task_pk, pks), Claim.evidence.is_(None))
    return claims.where(evidence.is_not(None)).values(evidence=evidence)


@query(_Evidence)
def _evidence_of_no_claim(pks: Collection[int]) -> Executable:
    tasks = select(*columns_of(_Evidence, Task)).where(among(Task.pk, pks))
    completion = select(Claim.pk).where(IS_LAST_COMPLETION).correlate(Task).scalar_subquery()
    return tasks.where(Task.evidence.is_not(None), completion.is_(None))


@command
def _start_afresh(pks: Collection[int]) -> Executable:
    tasks = update(Task).where(among(Task.pk, pks))
    return tasks.values(
        attempts_before_reopening=Task.attempts, approved_at=null(), evidence=null()
    )


@command
def _count_ticks_as_applied(pks: Collection[int]) -> Executable:
    """A tick in the list, seen yet or not, is for the earlier work, and must not complete this."""
    is_listed = one_of(Task.listing, (Listing.LISTED, Listing.TICKED_WHILE_RUNNING))
    tasks = update(Task).where(among(Task.pk, pks), is_listed)
    return tasks.values(listing=constant(Listing.TICKED))


def reopen_by_hand(tx: Transaction, plan_id: str, id: str, cause: Cause, *, cascade: bool) -> None:
    """Reopen a task and, with `cascade`, all that has started since it was done."""
    pks = [lookups.task(tx, plan_id, id).pk]
    if cascade and tx.backend.has_row_locks:
        revocation.lock_claims_on(tx, [each.pk for each in _with_started_dependants.all(tx, pks)])
    lookups.plan(tx, plan_id, lock=True)
    task = lookups.task(tx, plan_id, id)  # A done task stays so while the plan is locked.
    refuse_unless_done(tx, task)
    if cause.note:
        messages.append(tx, task, messages.OPERATOR, cause.note, actor=cause.actor)
    reopen(tx, plan_id, pks, cause, cascade=cascade)
    spawners.review(tx, plan_id)


def refuse_unless_done(tx: Transaction, task: TaskRow) -> None:
    """Raise unless the task is one that can be reopened."""
    if task.milestone or task.status == TaskStatus.DECOMPOSED:
        parts = [repr(id) for id in _parts_of.all(tx, task.plan_id, task.pk)]
        named = ", ".join(parts[:_MOST_NAMED]) + (" and more" if len(parts) > _MOST_NAMED else "")
        kind = "is a milestone" if task.milestone else "was decomposed"
        raise InvalidState(f"task {task.id!r} {kind}; reopen its parts instead: {named or 'none'}")
    if task.status != TaskStatus.DONE:
        raise InvalidState(f"task {task.id!r} is {task.status}; only a done task can be reopened")


def reopen(
    tx: Transaction, plan_id: str, pks: Collection[int], cause: Cause, *, cascade: bool = False
) -> None:
    """Reopen done tasks of a locked plan. The caller must then review its spawners."""
    find = _with_started_dependants if cascade else _with_reached_milestones
    affected = _lock_with_dependants(tx, find, pks)
    while _make_parts_wait(tx, plan_id, affected, cause):
        affected = _lock_with_dependants(tx, find, pks)
    tasks = [t for t in affected if not t.milestone and t.status != TaskStatus.DECOMPOSED]
    task_pks = {task.pk for task in tasks}
    further_reason = ": ".join(filter(None, [f"{affected[0].id!r} was reopened", cause.note]))
    reasons = {pk: cause.note if pk in pks else further_reason for pk in task_pks}

    revocation.end_claims_on(tx, task_pks, endings.REOPENED, further_reason)
    blocked = _blocked_dependants.all(tx, [each.pk for each in affected]) if cascade else []
    states.finish_with_tasks(tx, ClaimOutcome.REOPENED, dict.fromkeys([*task_pks, *blocked]))
    _move_evidence_to_claims(tx, task_pks)
    unkept_evidence = dict(_evidence_of_no_claim.all(tx, task_pks))
    _start_afresh(tx, task_pks)
    _count_ticks_as_applied(tx, task_pks)
    keep_from_reviewers(tx, plan_id, task_pks)
    questions.forget_all(tx, task_pks)

    moves = [_move(task, cause, reasons[task.pk], unkept_evidence.get(task.pk)) for task in tasks]
    transitions.move(tx, moves, TaskStatus.PENDING, EventKind.TASK_REOPENED, cause.stream)
    _withdraw_later_approvals(tx, affected, cause)


def keep_from_reviewers(tx: Transaction, plan_id: str, pks: Collection[int]) -> None:
    """Keep locked tasks' rework from each provider that has reviewed them, or alone may."""
    providers_of: defaultdict[int, set[str]] = defaultdict(set)
    for review in _reviews_among_dependants.all(tx, milestones.in_front_of(tx, pks)) if pks else ():
        reviewers = set(_providers_that_reviewed.all(tx, review.pk))
        reviewers.update(review.providers if len(review.providers) == 1 else ())
        for pk in routing_keys.work_to_differ_from.all(tx, plan_id, review.different_from):
            providers_of[pk] |= reviewers
    alike = defaultdict(list)
    for pk in pks:
        alike[frozenset(providers_of[pk])].append(pk)
    for providers, some in alike.items():
        routing_keys.set_reviewer_providers(tx, some, providers)


def _withdraw_later_approvals(tx: Transaction, affected: Sequence[_Affected], cause: Cause) -> None:
    """An approval that was given once the work was done may rest on its result."""
    if finishes := [each.finished_at for each in affected if each.finished_at]:
        pks = milestones.in_front_of(tx, [each.pk for each in affected])
        for pk in _dependants_approved_since.all(tx, pks, min(finishes)):
            editing.withdraw_approval(tx, pk, "a dependency was reopened", cause.actor)


def _lock_with_dependants(
    tx: Transaction, find: "Query[[Collection[int]], _Affected]", pks: Collection[int]
) -> list[_Affected]:
    """It asks again after each wait for locks, since a dependant may have started or finished."""
    locked: set[int] = set()
    while True:
        found = find.all(tx, pks)
        if not tx.backend.has_row_locks:
            return found
        found_pks = [each.pk for each in found]
        if not (unlocked := {*found_pks, *lookups.dependants.all(tx, found_pks)} - locked):
            return found
        locks.tasks(tx, unlocked)
        locked |= unlocked


def _make_parts_wait(
    tx: Transaction, plan_id: str, affected: Sequence[_Affected], cause: Cause
) -> bool:
    """Give parts the edges of their decomposed task, which cannot wait. True if any is new."""
    id_of, has_added = {each.pk: each.id for each in affected}, False
    for whole in (each for each in affected if each.status == TaskStatus.DECOMPOSED):
        targets = [id_of[edge.depends_on_pk] for edge in edges.between.all(tx, [whole.pk], id_of)]
        _, *parts = edges.lock_named(tx, plan_id, [whole.id])
        for part in parts:
            has_added |= editing.add_edges_for_reopening(tx, plan_id, part.id, targets, cause.actor)
    return has_added


def _move(task: _Affected, cause: Cause, reason: str | None, unkept_evidence: Any) -> Move:
    to = gates.queued_status(task.requires_approval)
    details = {"reason": reason, "evidence": unkept_evidence}
    payload = {"from": str(task.status), "to": str(to)}
    payload |= {name: value for name, value in details.items() if value is not None}
    changes = transitions.ZEROED_COUNTERS | TaskChanges(reason=reason)
    encoded = validation.encoded(payload)
    return Move(task.pk, task.status, cause.actor, encoded, changes, task.failed_ancestor)
