"""What a worker asks for when it claims."""

from datetime import timedelta
from typing import NamedTuple

from planstore.core.claims.retries import RetryPolicy
from planstore.core.lookups import WorkerRow
from planstore.core.spend.amounts import Amounts
from planstore.core.workers.heartbeats import LiveWorker
from planstore.records import Worker


class ClaimScope(NamedTuple):
    """Where to take tasks from. With a `task_id`, it is that task or the reason why not."""

    project_id: str | None = None
    plan_id: str | None = None
    task_id: str | None = None


class Request(NamedTuple):
    """What one claim asks of the queue, whichever call makes it."""

    worker_id: str
    scope: ClaimScope
    reservation: Amounts = Amounts()
    limit: int = 1
    time_limit: timedelta | None = None
    retry_policy: RetryPolicy | None = None
    token_suffix: str = ""
    #: For a loop, whether it has a job already.
    has_jobs: bool | None = None
    #: Whether a task that has met an outage keeps its place in the queue.
    in_order: bool = False


class Claimant(NamedTuple):
    """All that the claim rules know of who is asking. With no provider, it is any live worker."""

    provider: str | None = None
    capabilities: frozenset[str] = frozenset()
    reservation: Amounts = Amounts()

    @classmethod
    def of(cls, worker: WorkerRow | LiveWorker | Worker, reservation: Amounts) -> "Claimant":
        """A worker that asks for this reservation."""
        capabilities = frozenset(worker.capabilities)
        if worker.native_fanout:  # Ralph's plans require it by this name.
            capabilities |= {"native_fanout"}
        return cls(worker.provider, capabilities, reservation)

    def without_reservation(self) -> "Claimant":
        """What it has in common with every worker that the same tasks fit."""
        return self._replace(reservation=Amounts())
