"""The ways in which a claim ends, and what each does to its task."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from planstore import validation
from planstore.core import event_log, lookups
from planstore.core.claiming import fence
from planstore.core.tasks import prerequisites, transitions
from planstore.core.tasks.transitions import Move
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import InvalidInput
from planstore.records import ClaimOutcome, EventKind, EventPayload, TaskStatus
from planstore.validation import EncodedJson

#: The reason that the reaper gives.
STALE_HEARTBEAT = "stale_heartbeat"


class Reason(NamedTuple):
    """A caller's reason: as the text that the task keeps, and as the event's payload."""

    text: str | None = None
    payload: EncodedJson | None = None
    needs_context: bool = False

    @classmethod
    def given(cls, reason: object) -> "Reason":
        """Check text, an `EventPayload` or None."""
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
        told = reason.reason or reason.summary or (needs and f"needs {needs}")
        text = validation.optional_text(told, "reason")
        return cls(text, validation.document(payload, "reason"), bool(reason.needs_context))


def complete(tx: Transaction, evidence: Mapping[str, EncodedJson | None]) -> list[int]:
    """Complete the claims with these tokens. Returns the tasks that this made ready."""
    moves = [
        Move(pk, TaskStatus.RUNNING, session_id, evidence[token], {"evidence": evidence[token]})
        for token, pk, session_id in fence.end(tx, list(evidence), ClaimOutcome.COMPLETED)
    ]
    return transitions.move(
        tx, moves, TaskStatus.DONE, EventKind.WORKER_COMPLETED, event_log.WORKER
    )


def fail(
    tx: Transaction,
    token: str,
    reason: Reason,
    max_retries: int,
    *,
    resume: bool,
    retry_in: timedelta,
) -> bool:
    """Fail a claim. Returns whether its task gets another try."""
    claim = fence.hold(tx, token, repeats=(ClaimOutcome.RETRIED, ClaimOutcome.FAILED))
    if claim.outcome is not None:
        return bool(claim.outcome == ClaimOutcome.RETRIED)
    if claim.retry_count >= max_retries:
        lookups.plan(tx, claim.plan_id, lock=True)  # So that a spawn cannot miss this failure.
        end(tx, [token], ClaimOutcome.FAILED, reason)
        prerequisites.review(tx, claim.plan_id)
        return False
    changes = {"retry_count": claim.retry_count + 1, "not_before": later(tx, retry_in)}
    end(tx, [token], ClaimOutcome.RETRIED, reason, fail_runs=not resume, **changes)
    return True


def later(tx: Transaction, delay: timedelta) -> datetime | None:
    """The `not_before` for a delay."""
    return tx.now + delay if delay else None


_ENDINGS = {
    ClaimOutcome.RETRIED: (TaskStatus.PENDING, EventKind.TASK_FAILED, event_log.WORKER),
    ClaimOutcome.FAILED: (TaskStatus.FAILED, EventKind.TASK_FAILED_TERMINAL, event_log.WORKER),
    ClaimOutcome.BLOCKED: (TaskStatus.BLOCKED, EventKind.TASK_BLOCKED, event_log.WORKER),
    ClaimOutcome.RELEASED: (TaskStatus.PENDING, EventKind.TASK_RELEASED, event_log.ORCHESTRATOR),
    ClaimOutcome.DECOMPOSED: (TaskStatus.DECOMPOSED, EventKind.TASK_DECOMPOSED, event_log.WORKER),
    ClaimOutcome.SPAWNED: (TaskStatus.PENDING, EventKind.TASK_SPAWNED, event_log.WORKER),
}


def end(
    tx: Transaction,
    tokens: Sequence[str],
    outcome: ClaimOutcome,
    reason: Reason,
    *,
    fail_runs: bool = False,
    **changes: Any,
) -> None:
    """End claims for their holder, and move their tasks on."""
    status, kind, stream = _ENDINGS[outcome]
    if outcome == ClaimOutcome.BLOCKED and reason.needs_context:
        kind = EventKind.TASK_CONTEXT_REQUESTED
    if reason.text:
        changes["reason"] = reason.text
    moves = [
        Move(claim.task_pk, TaskStatus.RUNNING, claim.session_id, reason.payload, changes)
        for claim in fence.end(tx, tokens, outcome, reason.text)
    ]
    transitions.move(tx, moves, status, kind, stream, fail_runs=fail_runs)


def take_back(
    tx: Transaction, claims: Sequence[AnyRow], reason: str, *, max_reclaims: int | None = None
) -> None:
    """End locked claims whose workers are gone. With `max_reclaims`, it counts against the task."""
    if not claims:
        return
    reaped = max_reclaims is not None
    outcome = ClaimOutcome.REAPED if reaped else ClaimOutcome.RECLAIMED
    fence.end(tx, [claim.token for claim in claims], outcome, reason)
    cause = "its workers went silent" if reason == STALE_HEARTBEAT else reason
    held = Counter(claim.worker_id for claim in claims)
    requeued: list[Move] = []
    blocked: list[Move] = []
    for claim in claims:
        count = claim.reclaim_count + reaped
        hopeless = max_reclaims is not None and count > max_reclaims
        changes = {
            "reason": f"reaped {count} times: {cause}" if hopeless else reason,
            "reclaim_count": count,
        }
        payload = changes | {
            "worker_id": claim.worker_id,
            "concurrent_claims": held[claim.worker_id],
        }
        move = Move(claim.task_pk, TaskStatus.RUNNING, None, payload, changes)
        (blocked if hopeless else requeued).append(move)
    transitions.move(tx, requeued, TaskStatus.PENDING, EventKind.TASK_RECLAIMED, event_log.SERVICE)
    transitions.move(tx, blocked, TaskStatus.BLOCKED, EventKind.TASK_BLOCKED, event_log.SERVICE)
