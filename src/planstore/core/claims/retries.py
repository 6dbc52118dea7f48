"""What follows a failed attempt."""

from datetime import timedelta
from typing import NamedTuple

from planstore.db import retrying

_FIRST_DELAY, _LONGEST_DELAY = 2, 300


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
