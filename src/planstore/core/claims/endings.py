"""The one table of the ways in which an attempt can end, and the function that goes by it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Unpack

from planstore.core import event_log, lookups
from planstore.core.claims import counts, fence, holds
from planstore.core.claims.counts import Count, Terms, Verdict
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS, DEFAULT_POLICY, RetryPolicy
from planstore.core.event_log import ORCHESTRATOR, SERVICE, WORKER, Entry, Subject
from planstore.core.masking import masked
from planstore.core.tasks import spawners, transitions
from planstore.core.tasks.transitions import Move, TaskChanges
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.records import ClaimOutcome as Outcome
from planstore.records import EventKind as Kind
from planstore.records import EventPayload, validation
from planstore.records import TaskStatus as Status
from planstore.records.validation import EncodedJson


class Ending(NamedTuple):
    """One way in which an attempt can end."""

    outcome: Outcome
    #: The task's next status, unless it is past its limit.
    status: Status
    #: The limit that it counts towards, which also says how long the task waits.
    counts: Count
    #: With `resume`, a failure keeps them too.
    keeps_steps: bool
    #: Whether a job's task is held until its agent has stopped.
    holds: bool
    event: Kind
    stream: str


_QUEUE, _YES, _NO = Status.PENDING, True, False

# fmt: off
# ruff: disable[E501]
#                     outcome                       status             counts                steps holds event                        stream
COMPLETED    = Ending(Outcome.COMPLETED,            Status.DONE,       counts.nothing,       _NO,  _NO,  Kind.WORKER_COMPLETED,       WORKER)
FAILED       = Ending(Outcome.RETRIED,              _QUEUE,            counts.retries,       _NO,  _NO,  Kind.TASK_FAILED,            WORKER)
# The holder gives the task back: for no stated time, for one, or because its worker stops.
GIVEN_BACK   = Ending(Outcome.RELEASED,             _QUEUE,            counts.give_backs,    _YES, _NO,  Kind.TASK_RELEASED,          ORCHESTRATOR)
PUT_OFF      = Ending(Outcome.RELEASED,             _QUEUE,            counts.nothing,       _YES, _NO,  Kind.TASK_RELEASED,          ORCHESTRATOR)
INTERRUPTED  = Ending(Outcome.RELEASED,             _QUEUE,            counts.nothing,       _YES, _NO,  Kind.TASK_RELEASED,          ORCHESTRATOR)
# It waits for its provider, or for room in a budget.
OUTAGE       = Ending(Outcome.PROVIDER_UNAVAILABLE, _QUEUE,            counts.day_of_outage, _YES, _NO,  Kind.TASK_RELEASED,          WORKER)
OVER_BUDGET  = Ending(Outcome.OVER_BUDGET,          _QUEUE,            counts.nothing,       _YES, _NO,  Kind.TASK_RELEASED,          WORKER)
# It waits for a person.
BLOCKED      = Ending(Outcome.BLOCKED,              Status.BLOCKED,    counts.nothing,       _YES, _NO,  Kind.TASK_BLOCKED,           WORKER)
LACKS_INPUT  = Ending(Outcome.BLOCKED,              Status.BLOCKED,    counts.nothing,       _YES, _NO,  Kind.TASK_CONTEXT_REQUESTED, WORKER)
# It waits for other tasks, or after an idle spawn, for none.
DECOMPOSED   = Ending(Outcome.DECOMPOSED,           Status.DECOMPOSED, counts.nothing,       _NO,  _NO,  Kind.TASK_DECOMPOSED,        WORKER)
SPAWNED      = Ending(Outcome.SPAWNED,              _QUEUE,            counts.nothing,       _YES, _NO,  Kind.TASK_SPAWNED,           WORKER)
IDLE_SPAWN   = Ending(Outcome.SPAWNED,              _QUEUE,            counts.give_backs,    _YES, _NO,  Kind.TASK_SPAWNED,           WORKER)
SENT_BACK    = Ending(Outcome.SENT_BACK,            _QUEUE,            counts.nothing,       _NO,  _NO,  Kind.TASK_RELEASED,          WORKER)
# Its time limit passes: as a job, as any other claim, or as it waits for an answer or the store.
JOB_OVERRAN  = Ending(Outcome.TIMED_OUT,            _QUEUE,            counts.retries,       _NO,  _YES, Kind.TASK_TIMED_OUT,         SERVICE)
OVERRAN      = Ending(Outcome.TIMED_OUT,            _QUEUE,            counts.reclaims,      _YES, _NO,  Kind.TASK_TIMED_OUT,         SERVICE)
UNANSWERED   = Ending(Outcome.BLOCKED,              Status.BLOCKED,    counts.nothing,       _YES, _YES, Kind.TASK_BLOCKED,           SERVICE)
HELD_UP      = Ending(Outcome.RELEASED,             _QUEUE,            counts.give_backs,    _YES, _YES, Kind.TASK_RELEASED,          ORCHESTRATOR)
# Its worker has crashed, has left, or is ended by a person while it works.
REAPED       = Ending(Outcome.REAPED,               _QUEUE,            counts.reclaims,      _YES, _NO,  Kind.TASK_RECLAIMED,         SERVICE)
LEFT         = Ending(Outcome.RECLAIMED,            _QUEUE,            counts.nothing,       _YES, _NO,  Kind.TASK_RECLAIMED,         SERVICE)
RECLAIMED    = Ending(Outcome.RECLAIMED,            _QUEUE,            counts.nothing,       _YES, _YES, Kind.TASK_RECLAIMED,         SERVICE)
# A person or a sync moves its task.
CANCELLED    = Ending(Outcome.CANCELLED,            Status.CANCELLED,  counts.nothing,       _NO,  _YES, Kind.TASK_CANCELLED,         ORCHESTRATOR)
REOPENED     = Ending(Outcome.REOPENED,             _QUEUE,            counts.nothing,       _NO,  _YES, Kind.TASK_REOPENED,          ORCHESTRATOR)
# ruff: enable[E501]
# fmt: on

STALE_HEARTBEAT = "stale_heartbeat"
#: Any other outcome is the holder's own doing.
LOSSES = frozenset(each.outcome for each in (OVERRAN, REAPED, RECLAIMED, CANCELLED, REOPENED))


class Reason(NamedTuple):
    """Why an attempt has ended: as the text that the task keeps, and as the event's payload."""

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


def end(
    tx: Transaction,
    claims: Sequence[ClaimRow],
    ending: Ending,
    why: Reason,
    *,
    policy: RetryPolicy | None = None,
    max_reclaims: int = DEFAULT_MAX_RECLAIMS,
    **changes: Unpack[TaskChanges],
) -> list[Outcome]:
    """End locked, live claims, and move their tasks on. Returns the claims' outcomes.

    `policy` replaces the claims' own. The `changes` are made to the tasks too.
    """
    alike: defaultdict[Ending, list[tuple[ClaimRow, Move]]] = defaultdict(list)
    claims_of_worker = Counter(claim.worker_id for claim in claims)
    outcomes = []
    for claim in claims:
        terms = Terms(policy or claim.policy or DEFAULT_POLICY, max_reclaims, changes)
        verdict = ending.counts(tx, claim, terms)
        final = _past_limit(ending, verdict.stops_as) if verdict.stops_as else ending
        if terms.policy.resume and final.counts is counts.retries:
            final = final._replace(keeps_steps=True)
        move = _move(claim, final, why, verdict._replace(changes=changes | verdict.changes))
        if ending.stream == SERVICE:
            move.payload = {
                "reason": move.changes["reason"],
                "reclaim_count": move.changes.get("reclaim_count", claim.reclaim_count),
                "worker_id": claim.worker_id,
                "concurrent_claims": claims_of_worker[claim.worker_id],
            }
        if final.status == Status.FAILED and final.outcome == Outcome.TIMED_OUT:
            subject = Subject(claim.project_id, claim.plan_id, claim.task_id)
            event_log.write(tx, Entry(ending.event, SERVICE, None, move.payload, subject))
        alike[final].append((claim, move))
        outcomes.append(final.outcome)
    for final, pairs in alike.items():
        _end_alike(tx, [claim for claim, _ in pairs], [move for _, move in pairs], final, why)
    return outcomes


def end_claims_only(
    tx: Transaction, tokens: Sequence[str], ending: Ending, reason: str | None
) -> None:
    """The claims' part of an ending, for a caller that moves their tasks."""
    fence.end(tx, tokens, ending.outcome, reason)
    if ending.holds:
        holds.hold(tx, tokens)


def _past_limit(ending: Ending, status: Status) -> Ending:
    return ending._replace(
        outcome=Outcome.FAILED if ending.outcome == Outcome.RETRIED else ending.outcome,
        status=status,
        event=Kind.TASK_FAILED_TERMINAL if status == Status.FAILED else Kind.TASK_BLOCKED,
    )


def _move(claim: ClaimRow, ending: Ending, why: Reason, verdict: Verdict) -> Move:
    changes = verdict.changes
    if verdict.why_stopped:
        cause = "its workers went silent" if why.text == STALE_HEARTBEAT else why.text
        why = Reason.given(": ".join(filter(None, (verdict.why_stopped, cause))))
    # A person must not be shown the reason of an earlier attempt.
    if why.text or ending.status in (Status.BLOCKED, Status.FAILED):
        changes["reason"] = why.text
    actor = None if ending.stream == SERVICE else claim.session_id
    return Move(claim.task_pk, Status.RUNNING, actor, why.payload, changes)


def _end_alike(
    tx: Transaction, claims: list[ClaimRow], moves: list[Move], ending: Ending, why: Reason
) -> None:
    plan_ids = {claim.plan_id for claim in claims} if ending.status == Status.FAILED else set()
    for plan_id in sorted(plan_ids):  # So that a spawn cannot miss this failure.
        lookups.plan(tx, plan_id, lock=True)
    end_claims_only(tx, [claim.token for claim in claims], ending, why.text)
    fail_runs = ending.status == _QUEUE and not ending.keeps_steps
    moved = transitions.move(
        tx, moves, ending.status, ending.event, ending.stream, fail_runs=fail_runs
    )
    if ending.status == _QUEUE and ending not in (SPAWNED, SENT_BACK):  # Those review it all.
        # While the task ran, a dependency of it may have been reopened, and then have failed.
        plan_ids = {task.plan_id for task in moved if task.unmet_dependencies}
    for plan_id in sorted(plan_ids):
        spawners.review(tx, lookups.plan(tx, plan_id, lock=True).id)
