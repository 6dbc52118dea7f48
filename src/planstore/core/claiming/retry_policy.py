"""What `worker.run` does after a failed attempt."""

import random
from datetime import timedelta
from typing import NamedTuple

_FIRST_DELAY, _LONGEST_DELAY = 2, 300


class RetryPolicy(NamedTuple):
    """A claim with a deadline stores it, so that any reaper can apply it."""

    max_retries: int
    #: Seconds, in place of the growing delay.
    retry_in: float | None
    resume: bool

    def allows_retry(self, retry_count: int) -> bool:
        """Whether a task that has been retried so often gets another try."""
        return retry_count < self.max_retries

    def delay(self, retry_count: int) -> timedelta:
        """It doubles with each retry, and is jittered so that tasks which failed together part."""
        if self.retry_in is not None:
            return timedelta(seconds=self.retry_in)
        longest = min(_FIRST_DELAY * 2 ** min(retry_count, 32), _LONGEST_DELAY)
        return timedelta(seconds=random.uniform(longest / 2, longest))
