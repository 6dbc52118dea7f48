"""What the loop tells the store of a job."""

import traceback
from typing import NamedTuple

from planstore import validation
from planstore.core.claiming import endings, fence, taking_back
from planstore.core.claiming.endings import Reason
from planstore.core.claiming.retry_policy import RetryPolicy
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.records import ClaimOutcome
from planstore.validation import EncodedJson

_LONGEST_REASON = 2**16


class Completion(NamedTuple):
    """The handler has returned."""

    evidence: EncodedJson | None


class Failure(NamedTuple):
    """The handler has raised."""

    error: BaseException


class Release(NamedTuple):
    """The attempt is given up, through no fault of the task."""

    reason: str


class Timeout(NamedTuple):
    """The claim is overdue, unless it has ended."""


Report = Completion | Failure | Release | Timeout

INTERRUPTED = Release("its worker was interrupted")
NEVER_STARTED = Release("its worker stopped before it began")


def of_result(result: object) -> Report:
    """The report on a handler that has returned."""
    try:
        return Completion(validation.optional_document(result, "the handler's result"))
    except InvalidInput as error:
        return Failure(error.with_traceback(None))


def send(tx: Transaction, token: str, report: Report, policy: RetryPolicy) -> ClaimOutcome | None:
    """End the claim, unless it has ended: that stands. Returns its outcome, or None if deleted."""
    claim = fence.lock_claim.first(tx, token)
    if claim is None or claim.outcome is not None:
        return claim.outcome if claim else None
    match report:
        case Completion(evidence):
            endings.complete(tx, {token: evidence})
            return ClaimOutcome.COMPLETED
        case Failure(error):
            is_retried = endings.fail(tx, token, Reason.given(_described(error)), policy)
            return ClaimOutcome.RETRIED if is_retried else ClaimOutcome.FAILED
        case Release(reason):
            endings.release(tx, token, Reason.given(reason))
            return ClaimOutcome.RELEASED
        case Timeout():
            taking_back.fail_overdue(tx, claim, policy)
            return ClaimOutcome.TIMED_OUT


def _described(error: BaseException) -> str:
    """The error comes first, since screens show only how a reason begins."""
    parts = traceback.format_exception_only(error)
    if error.__traceback__:
        parts += ["\n", *traceback.format_exception(error)]
    text = "".join(parts).strip()
    if len(text) <= _LONGEST_REASON:
        return text
    half = _LONGEST_REASON // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
