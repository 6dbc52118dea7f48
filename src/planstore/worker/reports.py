"""What the loop tells the store of a job, and how it counts and logs that."""

import asyncio
import inspect
import logging
import traceback
from collections import Counter
from typing import NamedTuple

from planstore.core.claims import fence, outcomes, revocation
from planstore.core.claims.outcomes import HOLDERS_OUTCOMES, Reason
from planstore.core.claims.retries import RetryPolicy, Wish
from planstore.core.masking import masked
from planstore.db.transaction import Transaction
from planstore.errors import ClaimLost, InvalidInput
from planstore.records import Claim, ClaimOutcome, JobCounts, validation
from planstore.records.validation import EncodedJson

_LONGEST_REASON = 2**16

_logger = logging.getLogger("planstore")


class Completion(NamedTuple):
    """The handler has returned."""

    evidence: EncodedJson | None


class Failure(NamedTuple):
    """The handler has raised."""

    reason: str
    #: For the log, if it can be shown.
    error: BaseException | None = None


class Release(NamedTuple):
    """The attempt is given up, through no fault of the task."""

    reason: str


class Loss(NamedTuple):
    """The claim is overdue, or somebody else has ended it."""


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
        return Failure(_described(error), error)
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
    if isinstance(report, Failure) and not isinstance(report.error, expected):
        message = "the handler of %s raised after its claim had ended"
        _logger.warning(message, describe(claim), exc_info=report.error)


def send(tx: Transaction, token: str, report: Report, policy: RetryPolicy) -> ClaimOutcome | None:
    """End the claim, unless it has ended: that stands. Returns its outcome, or None if deleted."""
    claim = fence.lock_claim.first(tx, token)
    if claim is None or claim.outcome is not None:
        return claim.outcome if claim else None
    match report:
        case Completion(evidence):
            outcomes.complete(tx, {token: evidence})
            return ClaimOutcome.COMPLETED
        case Failure(reason):
            is_retried = outcomes.fail(tx, token, Reason.given(reason), Wish())
            return ClaimOutcome.RETRIED if is_retried else ClaimOutcome.FAILED
        case Release(reason):
            outcomes.release(tx, token, Reason.given(reason))
            return ClaimOutcome.RELEASED
        case Loss():
            revocation.fail_overdue(tx, claim, policy)
            return ClaimOutcome.TIMED_OUT


def _described(error: BaseException) -> str:
    """The error comes first, since screens show only how a reason begins."""
    parts = traceback.format_exception_only(error)
    if error.__traceback__:
        parts += ["\n", *traceback.format_exception(error)]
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
        elif outcome in (ClaimOutcome.RETRIED, ClaimOutcome.FAILED, ClaimOutcome.TIMED_OUT):
            self._add_failure(task, claim, report, outcome)
        elif outcome in HOLDERS_OUTCOMES:
            self._counts["handed_back"] += 1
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
        self._counts["retried" if is_retried else "failed"] += 1
        _logger.log(
            logging.WARNING if is_retried else logging.ERROR,
            "%s %s, and %s",
            task,
            what,
            "will be retried" if is_retried else "has no retries left",
            exc_info=report.error if isinstance(report, Failure) else None,
        )
