"""The ways in which a holder ends its claim, and what each does to its task."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Unpack

from sqlalchemy import Executable, select

from planstore.core import locks, lookups
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import RetryPolicy, Wish
from planstore.core.event_log import ORCHESTRATOR, WORKER
from planstore.core.masking import masked
from planstore.core.tasks import questions, readiness, spawners, transitions
from planstore.core.tasks.readiness import Edge
from planstore.core.tasks.transitions import Move, MovedTask, TaskChanges, Transition
from planstore.db.sql import among
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.models import Claim, Dependency
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome, EventKind, EventPayload, TaskStatus, validation
from planstore.records.validation import EncodedJson

#: For each way in which a holder ends its claim: the task's status, the event and its stream.
_ENDINGS = {
    ClaimOutcome.RETRIED: (TaskStatus.PENDING, EventKind.TASK_FAILED, WORKER),
    ClaimOutcome.FAILED: (TaskStatus.FAILED, EventKind.TASK_FAILED_TERMINAL, WORKER),
    ClaimOutcome.BLOCKED: (TaskStatus.BLOCKED, EventKind.TASK_BLOCKED, WORKER),
    ClaimOutcome.RELEASED: (TaskStatus.PENDING, EventKind.TASK_RELEASED, ORCHESTRATOR),
    ClaimOutcome.DECOMPOSED: (TaskStatus.DECOMPOSED, EventKind.TASK_DECOMPOSED, WORKER),
    ClaimOutcome.SPAWNED: (TaskStatus.PENDING, EventKind.TASK_SPAWNED, WORKER),
    ClaimOutcome.SENT_BACK: (TaskStatus.PENDING, EventKind.TASK_RELEASED, WORKER),
}
#: Any other outcome is somebody else's doing.
HOLDERS_OUTCOMES = frozenset({ClaimOutcome.COMPLETED, *_ENDINGS})


class Reason(NamedTuple):
    """A caller's reason: as the text that the task keeps, and as the event's payload."""

    text: str | None = None
    payload: EncodedJson | None = None
    needs_context: bool = False

    @classmethod
    def given(cls, reason: object) -> "Reason":
        """Check text, an `EventPayload` or None, and mask the secrets in it."""
        if reason is None or isinstance(reason, str):
            reason = EventPayload(reason=reason)
        if not isinstance(reason, EventPayload):
            raise InvalidInput(
                f"reason must be text or an EventPayload, not {type(reason).__name__}"
            )
        fields = {field.name: getattr(reason, field.name) for field in dataclasses.fields(reason)}
        for name in ("evidence", "needs_context"):
            fields[name] = validation.items(fields[name] or (), name)
        payload = {name: value for name, value in fields.items() if value}
        needs = ", ".join(map(str, fields["needs_context"]))
        told = reason.reason or reason.summary or (f"needs {needs}" if needs else None)
        text = validation.optional_text(told, "reason")
        checked = validation.decoded(validation.document(payload, "reason"))
        return cls(masked(text), validation.encoded(masked(checked)), bool(reason.needs_context))


@query(ClaimRow)
def _lock_live_claims(tokens: Collection[str]) -> Executable:
    return fence.LOCKED_CLAIMS.where(among(Claim.token, tokens), IS_LIVE)


@row_lock
def _lock_claimed_tasks(tokens: Collection[str]) -> Executable:
    return locks.against_new_edges(select(Claim.task_pk).where(among(Claim.token, tokens)))


@query(Edge)
def _edges_to_claimed_tasks(tokens: Collection[str]) -> Executable:
    edges = readiness.EDGES.join(Claim, Claim.task_pk == Dependency.depends_on_pk)
    return edges.where(among(Claim.token, tokens))


def begin_completing(
    tx: Transaction, evidence: Mapping[str, EncodedJson | None]
) -> Transition | None:
    """The first half of `complete`. Unless it is None, the caller must `finish` the result."""
    if not (tokens := list(evidence)):
        return None
    # These three share a round trip. Locking and reading do no harm if a claim is lost.
    ended = fence.send_end(tx, tokens, ClaimOutcome.COMPLETED)
    _lock_claimed_tasks(tx, tokens)
    edges = _edges_to_claimed_tasks.send(tx, tokens)
    moves = [
        Move(
            claim.task_pk,
            TaskStatus.RUNNING,
            actor=claim.session_id,
            payload=evidence[claim.token],
            changes=TaskChanges(evidence=evidence[claim.token]),
        )
        for claim in ended()
    ]
    if not moves:
        return None
    kind = EventKind.WORKER_COMPLETED
    return transitions.begin_move(tx, moves, TaskStatus.DONE, kind, WORKER, edges.all())


def complete(tx: Transaction, evidence: Mapping[str, EncodedJson | None]) -> list[int]:
    """Complete the claims with these tokens. Returns the tasks that this made ready."""
    completion = begin_completing(tx, evidence)
    return completion.finish() if completion else []


def fail(tx: Transaction, token: str, reason: Reason, wish: Wish) -> bool:
    """Fail a claim. Returns whether its task gets another try."""
    claim = fence.enter(tx, token, repeats=(ClaimOutcome.RETRIED, ClaimOutcome.FAILED))
    if claim.outcome is not None:
        return claim.outcome == ClaimOutcome.RETRIED
    policy = wish.within(claim.policy)
    if not policy.allows_retry(claim.retry_count):
        lookups.plan(tx, claim.plan_id, lock=True)  # So that a spawn cannot miss this failure.
        end(tx, [token], ClaimOutcome.FAILED, reason)
        spawners.review(tx, claim.plan_id)
        return False
    changes = next_retry(tx, claim, policy)
    end(tx, [token], ClaimOutcome.RETRIED, reason, fail_runs=not policy.resume, **changes)
    return True


def next_retry(tx: Transaction, claim: ClaimRow, policy: RetryPolicy) -> TaskChanges:
    """What charging a retry changes in the claim's task."""
    not_before = _after(tx, policy.delay(claim.retry_count))
    return TaskChanges(retry_count=claim.retry_count + 1, not_before=not_before)


def release(tx: Transaction, token: str, reason: Reason, retry_in: timedelta = timedelta()) -> None:
    """Put a claim's task back in the queue, uncharged."""
    end(tx, [token], ClaimOutcome.RELEASED, reason, not_before=_after(tx, retry_in))


def release_unreceived(tx: Transaction, tokens: Collection[str]) -> None:
    """Release those of the claims that have committed and are still live."""
    if tokens:
        live = [claim.token for claim in _lock_live_claims.all(tx, tokens)]
        end(tx, live, ClaimOutcome.RELEASED, Reason.given("its worker never received it"))


def end(
    tx: Transaction,
    tokens: Sequence[str],
    outcome: ClaimOutcome,
    why: Reason,
    *,
    fail_runs: bool = False,
    **changes: Unpack[TaskChanges],
) -> None:
    """End claims for their holder, and move their tasks on."""
    status, kind, stream = _ENDINGS[outcome]
    is_question = outcome == ClaimOutcome.BLOCKED and why.needs_context
    if is_question:
        kind = EventKind.TASK_CONTEXT_REQUESTED
    needs_a_person = outcome in (ClaimOutcome.BLOCKED, ClaimOutcome.FAILED)
    if why.text or needs_a_person:  # They must not be shown the reason of an earlier attempt.
        changes["reason"] = why.text
    moves = [
        Move(claim.task_pk, TaskStatus.RUNNING, claim.session_id, why.payload, changes)
        for claim in fence.end(tx, tokens, outcome, why.text)
    ]
    moved = transitions.move(tx, moves, status, kind, stream, fail_runs=fail_runs)
    if is_question and why.text:
        for task in moved:
            questions.put(tx, task.pk, why.text)
    if outcome in (ClaimOutcome.RETRIED, ClaimOutcome.RELEASED):
        wake_spawners_behind(tx, moved)


def wake_spawners_behind(tx: Transaction, requeued: Sequence[MovedTask]) -> None:
    """While such a task ran, a dependency of it may have been reopened, and then have failed."""
    for plan_id in sorted({task.plan_id for task in requeued if task.unmet_dependencies}):
        spawners.review(tx, lookups.plan(tx, plan_id, lock=True).id)


def _after(tx: Transaction, delay: timedelta) -> datetime | None:
    return tx.now + delay if delay else None
