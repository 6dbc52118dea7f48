"""A holder's report on its claim, and which of the endings it is."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import Executable, select, update

from planstore.core import locks, lookups
from planstore.core.claims import counts, endings, fence, outages
from planstore.core.claims.causes import Cause, Outage
from planstore.core.claims.endings import Ending, Reason
from planstore.core.claims.fence import ClaimRow, EndedClaim
from planstore.core.claims.retries import Wish
from planstore.core.spend import reservations
from planstore.core.spend.amounts import Amounts
from planstore.core.tasks import messages, questions, readiness, transitions
from planstore.core.tasks.readiness import Edge
from planstore.core.tasks.transitions import Move, TaskChanges, Transition
from planstore.db.sql import among
from planstore.db.statements import command, query, row_lock
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState
from planstore.models import Claim, Dependency
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome, TaskStatus, validation
from planstore.records.validation import EncodedJson

_AFTER_FAILURE = (ClaimOutcome.RETRIED, ClaimOutcome.FAILED)
_AFTER_ANY_ERROR = (
    *_AFTER_FAILURE,
    ClaimOutcome.PROVIDER_UNAVAILABLE,
    ClaimOutcome.OVER_BUDGET,
    ClaimOutcome.RELEASED,
    ClaimOutcome.BLOCKED,
)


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


@command
def _store_report(claim_pk: int, report: EncodedJson | None) -> Executable:
    return update(Claim).where(Claim.pk == claim_pk).values(report=report)


@command
def _store_verdict(claim_pk: int, checked: bool | None) -> Executable:
    return update(Claim).where(Claim.pk == claim_pk).values(checked=checked)


def begin_completing(
    tx: Transaction, evidence: Mapping[str, EncodedJson | None]
) -> Transition | None:
    """The first half of `complete`. Unless it is None, the caller must `finish` the result."""
    if not (tokens := list(evidence)):
        return None
    # These three share a round trip. Locking and reading do no harm if a claim is lost.
    ended = fence.send_end(tx, tokens, endings.COMPLETED.outcome)
    _lock_claimed_tasks(tx, tokens)
    edges = _edges_to_claimed_tasks.send(tx, tokens)
    moves = [_move_to_done(claim, evidence[claim.token]) for claim in ended()]
    if not moves:
        return None
    done = endings.COMPLETED
    return transitions.begin_move(tx, moves, done.status, done.event, done.stream, edges.all())


def _move_to_done(claim: EndedClaim, evidence: EncodedJson | None) -> Move:
    if evidence is None and claim.report is not None:
        evidence = validation.encoded(claim.report)
    changes = TaskChanges(evidence=evidence)
    return Move(claim.task_pk, TaskStatus.RUNNING, claim.session_id, evidence, changes)


def complete(tx: Transaction, evidence: Mapping[str, EncodedJson | None]) -> list[int]:
    """Complete the claims with these tokens. Returns the tasks that this made ready."""
    completion = begin_completing(tx, evidence)
    return completion.finish() if completion else []


def submit(tx: Transaction, token: str, evidence: EncodedJson | None) -> bool:
    """An agent says that it is done. Returns whether that completes its task."""
    claim = admit_submission(tx, fence.lock_claim.first(tx, token))
    if claim.outcome is None and claim.policy is not None:  # The job's handler has the last word.
        _store_report(tx, claim.pk, evidence)
        return False
    complete(tx, {token: evidence})
    return True


def admit_submission(tx: Transaction, found: ClaimRow | None) -> ClaimRow:
    """The claim, unless it is lost, or its agent has yet to be shown a note."""
    claim = fence.admit(found, [ClaimOutcome.COMPLETED])
    if claim.outcome is None and messages.unread.all(tx, claim.task_pk, claim.attempt):
        raise InvalidState(
            f"task {claim.task_id!r} is not done yet, as a person has left a note on it; "
            "act on that, and then report again; see claims.notes()"
        )
    return claim


def record_verdict(tx: Transaction, token: str, checked: bool | None) -> None:
    """Note on a live claim how its check came out."""
    _store_verdict(tx, fence.enter(tx, token).pk, checked)


def fail(tx: Transaction, token: str, why: Reason, wish: Wish, cause: Cause = None) -> bool:
    """End a claim whose work has raised an error. Returns whether its task gets another try."""
    claim = fence.enter(tx, token, repeats=_AFTER_FAILURE if cause is None else _AFTER_ANY_ERROR)
    outcome = claim.outcome or fail_locked(tx, claim, why, wish, cause)
    if cause is None:
        return outcome == ClaimOutcome.RETRIED
    status = lookups.task(tx, claim.plan_id, claim.task_id).status
    return status not in (TaskStatus.FAILED, TaskStatus.BLOCKED)


def fail_locked(
    tx: Transaction, claim: ClaimRow, why: Reason, wish: Wish, cause: Cause
) -> ClaimOutcome:
    """`fail`, for a claim that is locked and live. Returns its outcome."""
    ending, changes = _ending_for(tx, claim, cause)
    policy = wish.within(claim.policy) if ending is endings.FAILED else None
    return endings.end(tx, [claim], ending, why, policy=policy, **changes)[0]


def _ending_for(tx: Transaction, claim: ClaimRow, cause: Cause) -> tuple[Ending, TaskChanges]:
    match cause:
        case Outage():
            return outages.meet(tx, claim, cause)
        case Ending():
            return cause, TaskChanges()
        case Amounts() if cause.usd and reservations.passed_cap_of_run(tx, claim, cause.usd):
            return endings.BLOCKED, TaskChanges()  # No wait would make room.
        case Amounts() if reservations.note_if_refused(tx, claim, cause):
            wanted = TaskChanges(wanted_usd=cause.usd, wanted_tokens=cause.tokens)
            return endings.OVER_BUDGET, wanted
        case Amounts():  # With nothing to wait for, it could come straight back for ever.
            return endings.GIVEN_BACK, TaskChanges()
    return endings.FAILED, TaskChanges()


def block(tx: Transaction, token: str, why: Reason) -> None:
    """Set a claim's task aside. What it says that it needs becomes a question."""
    claim = fence.enter(tx, token, repeats=[ClaimOutcome.BLOCKED])
    if claim.outcome is None:
        endings.end(tx, [claim], endings.LACKS_INPUT if why.needs_context else endings.BLOCKED, why)
        if why.needs_context and why.text:
            questions.put(tx, claim.task_pk, why.text)


def release(tx: Transaction, token: str, why: Reason, retry_in: timedelta) -> None:
    """Put a claim's task back in the queue."""
    claim = fence.enter(tx, token, repeats=[ClaimOutcome.RELEASED])
    if claim.outcome is None:
        ending = endings.PUT_OFF if retry_in else endings.GIVEN_BACK
        endings.end(tx, [claim], ending, why, not_before=counts.after(tx, retry_in))


def release_unreceived(tx: Transaction, tokens: Collection[str]) -> None:
    """Release those of the claims that have committed and are still live."""
    if tokens:
        why = Reason.given("its worker never received it")
        endings.end(tx, _lock_live_claims.all(tx, tokens), endings.INTERRUPTED, why)
