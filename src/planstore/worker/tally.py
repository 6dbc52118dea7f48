"""Counts and logs how a loop's claims end."""

import logging
from collections import Counter

from planstore.core.claims.outcomes import HOLDERS_OUTCOMES
from planstore.core.claims.retries import RetryPolicy
from planstore.records import Claim, ClaimOutcome, JobCounts
from planstore.worker.reports import Failure, Report, describe, log_ignored

_logger = logging.getLogger("planstore")


class Tally:
    """It goes by a claim's outcome in the store, whoever gave it that."""

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy = policy
        self._counts: Counter[str] = Counter()

    def counts(self) -> JobCounts:
        """So far."""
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
