"""A job's own calls on the store. They wait out an outage, unless the job is lost meanwhile."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from planstore.core.claims import context
from planstore.core.spend import charges
from planstore.core.workers import recovery
from planstore.db import retrying
from planstore.db.database import Database
from planstore.db.ids import uuid7
from planstore.db.retrying import write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import ClaimLost
from planstore.records import Spend, TaskContext, Usage, validation
from planstore.worker import processes
from planstore.worker.slots import Slot

P = ParamSpec("P")
T = TypeVar("T")


class JobCalls:
    """A job's calls on the store. They block, so a coroutine makes them on a thread."""

    def __init__(self, database: Database, slot: Slot) -> None:
        self.database, self.token, self._slot = database, slot.claim.token, slot

    def context(self) -> TaskContext:
        """As `claims.context`."""

        def read() -> TaskContext:
            with self.database.read(snapshot=True) as tx:
                return context.of_claim(tx, self.token)

        return self._through_outages(read)

    def track(self, pid: int) -> None:
        """Record an agent, unless it has ended already."""
        process = processes.find(validation.integer(pid, "pid", 1, processes.MAX_PID))
        if process and (machine := processes.machine()):
            self.write(recovery.track_agent, self.token, machine, process)

    def spend(self, usage: Usage, key: str | None) -> Spend:
        """Record a charge. Without a key it gets one, as it may be sent again after an outage."""
        usage, key = charges.checked_usage(usage), validation.optional_identifier(key, "key")
        if key is None:
            return self.write(charges.record_for_job, self._slot.claim, usage, uuid7())
        return self.write(charges.record_for_jobs_run, self._slot.claim, usage, key)

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """The result of a function that is given a transaction, and is safe to repeat."""
        return self._through_outages(lambda: write_retrying(self.database, work, *given, **named))

    def refuse_if_lost(self) -> None:
        """Raise `ClaimLost` if the handler has been told to stop. Its claim may still be live."""
        if self._slot.lost:
            task_id = self._slot.claim.task_id
            raise ClaimLost(f"the job for task {task_id!r} is lost; stop working on it")

    def _through_outages(self, call: Callable[[], T]) -> T:
        return retrying.wait_out_outage(call, sleep=self._sleep_unless_lost)

    def _sleep_unless_lost(self, seconds: float) -> None:
        self._slot.lost.wait(seconds)
        self.refuse_if_lost()
