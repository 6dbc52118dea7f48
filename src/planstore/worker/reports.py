"""What the loop tells the store of a job, and how it counts and logs that."""

import asyncio
import inspect
import logging
import traceback
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from planstore.core.claims import causes, endings, fence, outcomes, revocation
from planstore.core.claims.causes import Cause, Outage, Unstorable
from planstore.core.claims.endings import LOSSES, Reason
from planstore.core.claims.retries import RetryPolicy, Wish
from planstore.core.masking import masked
from planstore.core.workers import heartbeats
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import (
    BudgetExceeded,
    CheckFailed,
    ClaimLost,
    InvalidInput,
    ProgramFailed,
    StoreUnavailable,
)
from planstore.records import Claim, ClaimOutcome, JobCounts, validation
from planstore.records.validation import EncodedJson
from planstore.worker.programs import BEFORE_OUTPUT

T = TypeVar("T")

#: The outcomes that use a retry, or find none left.
FAILURES = (ClaimOutcome.RETRIED, ClaimOutcome.FAILED, ClaimOutcome.TIMED_OUT)

_LONGEST_REASON = 2**16
#: A reason goes into the next prompt, and an agent's library may have a hundred frames.
_MOST_FRAMES = 12
#: The size from which the store may refuse a result while it takes other writes.
_LARGE = 2**16
_TRIES_OF_LARGE = 3

_logger = logging.getLogger("planstore")


class Completion(NamedTuple):
    """The handler has returned."""

    evidence: EncodedJson | None


class Failure(NamedTuple):
    """The handler has raised."""

    reason: str
    #: For the log, if it can be shown.
    error: BaseException | None = None
    cause: Cause = None


class Release(NamedTuple):
    """The attempt is given up, through no fault of the task."""

    reason: str


class Loss(NamedTuple):
    """The claim is overdue, or somebody else has ended it."""

    is_stores_fault: bool = False


Report = Completion | Failure | Release | Loss

INTERRUPTED = Release("its worker was interrupted")
NEVER_STARTED = Release("its worker stopped before it began")


def of_result(result: object) -> Report:
    """The report on a handler that has returned."""
    try:
        refuse_coroutine(result, "the handler's result")
        return Completion(validation.optional_document(result, "the handler's result"))
    except InvalidInput as error:
        return of_error(error.with_traceback(None))


def of_error(error: BaseException) -> Failure:
    """The report on a handler that has raised."""
    try:
        cause = causes.of(error)
        if cause is None and isinstance(error, ProgramFailed | CheckFailed):
            return Failure(masked(str(error)))  # A traceback would only hide the output.
        if isinstance(error, BudgetExceeded):
            return Failure(masked(str(error)), error, cause)
        reason = cause.reason if isinstance(cause, Outage) else _described(error, cause is None)
        return Failure(reason, error, cause)
    except Exception:  # Describing an error runs its own code, such as `__getattr__`.
        frames = "".join(traceback.format_tb(error.__traceback__))
        return Failure(f"{type(error).__name__}\n\n{frames}".strip())


def refuse_coroutine(result: object, what: str) -> None:
    """Raise `InvalidInput` for a result that was never awaited, and say what to do."""
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInput(f"{what} is a coroutine; await it, in a handler of an AsyncStore")


def describe(claim: Claim) -> str:
    """The claim's task, for the log. Its id alone is unique only within its plan."""
    return f"task {claim.task_id!r} of plan {claim.plan_id}"


def log_ignored(report: Report, claim: Claim) -> None:
    """An error that changes no outcome may still be a bug, such as in ending an agent."""
    expected = (ClaimLost, asyncio.CancelledError)
    if (
        isinstance(report, Failure)
        and report.cause is None
        and not isinstance(report.error, expected)
    ):
        message = "the handler of %s raised after its claim had ended"
        _logger.warning(message, describe(claim), exc_info=report.error)


def send(database: Database, claim: Claim, report: Report) -> ClaimOutcome | None:
    """End the claim, unless it has ended: that stands. Returns its outcome, or None if deleted."""
    evidence = report.evidence if isinstance(report, Completion) else None
    return store_large(
        database, claim, evidence, lambda: write_retrying(database, _send, claim.token, report)
    )


def store_large(
    database: Database, claim: Claim, value: EncodedJson | None, write: Callable[[], T]
) -> T:
    """Write a result. If the store keeps refusing that alone, no wait would help: `Unstorable`."""
    if value is None or len(value) < _LARGE:
        return write()
    for _ in range(_TRIES_OF_LARGE):
        try:
            return write()
        except StoreUnavailable as error:
            refusal = error
        with database.write() as tx:  # In an outage, this raises too.
            heartbeats.beat_session(tx, claim.session_id, tx.now)
    raise Unstorable(f"a result of {len(value):,} characters could not be stored: {refusal}")


def _send(tx: Transaction, token: str, report: Report) -> ClaimOutcome | None:
    claim = fence.lock_claim.first(tx, token)
    if claim is None or claim.outcome is not None:
        return claim.outcome if claim else None
    match report:
        case Completion(evidence):
            outcomes.complete(tx, {token: evidence})
            return ClaimOutcome.COMPLETED
        case Failure(reason, _, cause):
            return outcomes.fail_locked(tx, claim, Reason.given(reason), Wish(), cause)
        case Release(reason):
            return endings.end(tx, [claim], endings.INTERRUPTED, Reason.given(reason))[0]
        case Loss(is_stores_fault=True):
            why = Reason.given("its time limit passed while it waited for the store")
            return endings.end(tx, [claim], endings.HELD_UP, why)[0]
        case Loss():
            revocation.time_out(tx, [claim])
            return fence.find(tx, token).outcome


def _described(error: BaseException, with_traceback: bool) -> str:
    """The error comes first, since screens show only how a reason begins."""
    parts = traceback.format_exception_only(error)
    if with_traceback and error.__traceback__:
        parts += ["\n", *traceback.format_exception(error, limit=-_MOST_FRAMES)]
    text = masked("".join(parts).strip())  # Before the cut, which could leave half of a secret.
    if len(text) <= _LONGEST_REASON:
        return text
    half = _LONGEST_REASON // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


class Tally:
    """Counts and logs a loop's claims by their outcomes in the store, whoever gave them those."""

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy = policy
        self._counts: Counter[str] = Counter()

    def counts(self) -> JobCounts:
        """How the claims have ended so far."""
        return JobCounts(**self._counts)

    def add(self, claim: Claim, report: Report, outcome: ClaimOutcome | None) -> None:
        """Note a claim that has ended, or with no outcome, has been deleted."""
        task = f"{describe(claim)}, attempt {claim.attempt},"
        if outcome not in (ClaimOutcome.RETRIED, ClaimOutcome.FAILED):
            log_ignored(report, claim)
        if outcome == ClaimOutcome.COMPLETED:
            self._counts["completed"] += 1
            _logger.info("%s is done", task)
        elif outcome in FAILURES:
            self._add_failure(task, claim, report, outcome)
        elif outcome is not None and outcome not in LOSSES:
            self._counts["handed_back"] += 1
            if isinstance(report, Failure) and report.cause is not None:
                _logger.warning("%s is handed back (%s): %s", task, outcome, report.reason)
            else:
                _logger.info("%s is handed back (%s)", task, outcome)
        else:
            self._counts["lost"] += 1
            _logger.warning("%s is lost (%s), and its result is void", task, outcome or "deleted")

    def _add_failure(self, task: str, claim: Claim, report: Report, outcome: ClaimOutcome) -> None:
        if outcome == ClaimOutcome.TIMED_OUT:
            what = "overran its time limit"
            is_retried = self._policy.allows_retry(claim.task.retry_count)
        else:
            what, is_retried = "has failed", outcome == ClaimOutcome.RETRIED
            if isinstance(report, Failure) and report.error is None:
                what += f" ({report.reason.partition(BEFORE_OUTPUT)[0]})"
        self._counts["retried" if is_retried else "failed"] += 1
        _logger.log(
            logging.WARNING if is_retried else logging.ERROR,
            "%s %s, and %s",
            task,
            what,
            "will be retried" if is_retried else "has no retries left",
            exc_info=report.error if isinstance(report, Failure) else None,
        )
