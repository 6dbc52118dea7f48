"""The checked arguments of `worker.run`."""

from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from planstore.core.claiming.request import ClaimScope, Request
from planstore.core.claiming.retry_policy import RetryPolicy
from planstore.core.spend.amounts import Amounts

MAX_CONCURRENCY = 10_000


class Until(StrEnum):
    """When a loop ends by itself."""

    FINISHED = "finished"
    IDLE = "idle"
    STOPPED = "stopped"


class Options(NamedTuple):
    """What a loop claims, how much at once, and for how long it goes on."""

    scope: ClaimScope
    concurrency: int
    retry_policy: RetryPolicy
    time_limit: timedelta | None
    reservation: Amounts
    until: Until

    def request(self, worker_id: str, limit: int) -> Request:
        """What to ask of the queue."""
        return Request(
            worker_id, self.scope, self.reservation, limit, self.time_limit, self.retry_policy
        )
