"""How long a task or a provider waits after a failure, and how often a task is retried."""

from datetime import timedelta
from typing import NamedTuple

from planstore.db import retrying

DEFAULT_MAX_RETRIES = 2
DEFAULT_MAX_RECLAIMS = 5

_FIRST_DELAY, _LONGEST_DELAY = 2, 300
FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=5), timedelta(minutes=30)


def growing_pause(earlier_pauses: int) -> timedelta:
    """How long a provider or a loop rests, after so many rests in a row have not helped."""
    doublings: int = 2 ** min(earlier_pauses, 16)
    return min(FIRST_PAUSE * doublings, LONGEST_PAUSE)


class RetryPolicy(NamedTuple):
    """A claim of `worker.run` stores it, for any reaper and for an agent that reports itself."""

    max_retries: int
    #: Seconds, in place of the growing delay.
    retry_in: float | None
    resume: bool

    def allows_retry(self, retry_count: int) -> bool:
        """Whether a task that has been retried so often gets another try."""
        return retry_count < self.max_retries

    def delay(self, retry_count: int) -> timedelta:
        """How long a task that has been retried so often waits for its next try."""
        if self.retry_in is not None:
            return timedelta(seconds=self.retry_in)
        return timedelta(seconds=retrying.backoff(retry_count, _FIRST_DELAY, _LONGEST_DELAY))


DEFAULT_POLICY = RetryPolicy(DEFAULT_MAX_RETRIES, retry_in=None, resume=False)


class Wish(NamedTuple):
    """What a holder that reports a failure says of the retry."""

    max_retries: int | None = None
    retry_in: float = 0
    resume: bool = False

    def within(self, of_job: RetryPolicy | None) -> RetryPolicy:
        """A job's loop bounds what is spent, so its holder can have fewer retries, and no more."""
        if of_job is None:
            most = DEFAULT_MAX_RETRIES if self.max_retries is None else self.max_retries
            return RetryPolicy(most, self.retry_in, self.resume)
        most = of_job.max_retries if self.max_retries is None else self.max_retries
        return RetryPolicy(
            min(most, of_job.max_retries),
            self.retry_in or of_job.retry_in,
            self.resume or of_job.resume,
        )
