"""Ends claims for somebody other than their holders: a person, the reaper or a deadline."""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import Executable, select

from planstore.core import event_log, lookups
from planstore.core.claims import fence, outcomes
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import RetryPolicy
from planstore.core.event_log import SERVICE, Entry, Subject
from planstore.core.tasks import spawners, transitions
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.backend import Deadlock
from planstore.db.sql import AnySelect, among
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.models import Claim
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome, EventKind, TaskStatus

STALE_HEARTBEAT = "stale_heartbeat"
_OVERDUE = "it overran its time limit"


def take_back(
    tx: Transaction, claims: Sequence[ClaimRow], reason: str, *, max_reclaims: int | None = None
) -> None:
    """End claims whose workers are gone. With `max_reclaims`, it counts against the task."""
    outcome = ClaimOutcome.RECLAIMED if max_reclaims is None else ClaimOutcome.REAPED
    fence.end(tx, [claim.token for claim in claims], outcome, reason)
    _requeue_or_block(tx, claims, EventKind.TASK_RECLAIMED, reason, max_reclaims)


def time_out(tx: Transaction, claims: Sequence[ClaimRow], max_reclaims: int) -> None:
    """End overdue claims. One with a retry policy has failed, and any other counts as reaped."""
    for claim in sorted(claims, key=lambda claim: claim.plan_id):
        if (policy := claim.policy) is not None:
            fail_overdue(tx, claim, policy)
    reaped = [claim for claim in claims if claim.policy is None]
    fence.end(tx, [claim.token for claim in reaped], ClaimOutcome.TIMED_OUT, _OVERDUE)
    _requeue_or_block(tx, reaped, EventKind.TASK_TIMED_OUT, _OVERDUE, max_reclaims)


def fail_overdue(tx: Transaction, claim: ClaimRow, policy: RetryPolicy) -> None:
    """End an overdue claim as a failed attempt."""
    fence.end(tx, [claim.token], ClaimOutcome.TIMED_OUT, _OVERDUE)
    payload = {"reason": _OVERDUE, "worker_id": claim.worker_id}
    move = Move(claim.task_pk, TaskStatus.RUNNING, None, payload, TaskChanges(reason=_OVERDUE))
    if policy.allows_retry(claim.retry_count):
        move.changes |= outcomes.next_retry(tx, claim, policy)
        kind, fail_runs = EventKind.TASK_TIMED_OUT, not policy.resume
        moved = transitions.move(tx, [move], TaskStatus.PENDING, kind, SERVICE, fail_runs=fail_runs)
        outcomes.wake_spawners_behind(tx, moved)
    else:
        lookups.plan(tx, claim.plan_id, lock=True)  # So that a spawn cannot miss this failure.
        subject = Subject(claim.project_id, claim.plan_id, claim.task_id)
        event_log.write(tx, Entry(EventKind.TASK_TIMED_OUT, SERVICE, None, payload, subject))
        transitions.move(tx, [move], TaskStatus.FAILED, EventKind.TASK_FAILED_TERMINAL, SERVICE)
        spawners.review(tx, claim.plan_id)


def _requeue_or_block(
    tx: Transaction,
    claims: Sequence[ClaimRow],
    kind: EventKind,
    reason: str,
    max_reclaims: int | None,
) -> None:
    cause = "its workers went silent" if reason == STALE_HEARTBEAT else reason
    claims_of_worker = Counter(claim.worker_id for claim in claims)
    requeued: list[Move] = []
    blocked: list[Move] = []
    for claim in claims:
        count = claim.reclaim_count if max_reclaims is None else claim.reclaim_count + 1
        is_past_limit = max_reclaims is not None and count > max_reclaims
        why = f"reaped {count} times: {cause}" if is_past_limit else reason
        changes = TaskChanges(reason=why, reclaim_count=count)
        payload = {
            **changes,
            "worker_id": claim.worker_id,
            "concurrent_claims": claims_of_worker[claim.worker_id],
        }
        move = Move(claim.task_pk, TaskStatus.RUNNING, None, payload, changes)
        (blocked if is_past_limit else requeued).append(move)
    moved = transitions.move(tx, requeued, TaskStatus.PENDING, kind, SERVICE)
    outcomes.wake_spawners_behind(tx, moved)
    transitions.move(tx, blocked, TaskStatus.BLOCKED, EventKind.TASK_BLOCKED, SERVICE)


def _live_tokens(task_pks: Collection[int]) -> AnySelect:
    return select(Claim.token).where(among(Claim.task_pk, task_pks), IS_LIVE).order_by(Claim.pk)


_find_live_tokens = query(str)(_live_tokens)


@row_lock
def lock_claims_on(task_pks: Collection[int]) -> Executable:
    """Wait for what the tasks' holders are writing. It comes before the plan's and tasks' locks."""
    return _live_tokens(task_pks).with_for_update(key_share=True)


@query(str)
def _lock_free_claims_on(task_pks: Collection[int]) -> Executable:
    return _live_tokens(task_pks).with_for_update(key_share=True, skip_locked=True)


def end_claims_on(
    tx: Transaction, task_pks: Collection[int], outcome: ClaimOutcome, reason: str | None
) -> None:
    """End the live claims on locked tasks. The caller moves the tasks."""
    if tokens := _find_live_tokens.all(tx, task_pks):
        # If a task was claimed while we waited for its lock, its holder may now be waiting for us.
        if _lock_free_claims_on.all(tx, task_pks) != tokens:
            raise Deadlock("a task was claimed while its claims were being ended; try again")
        fence.end(tx, tokens, outcome, reason)
