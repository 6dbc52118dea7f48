"""A job's own calls on the store. Each is one try, and is safe to repeat after an outage."""

import itertools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from planstore.core.claims import context
from planstore.core.spend import charges
from planstore.core.spend.charges import Recorded
from planstore.core.workers import recovery
from planstore.db.database import Database
from planstore.db.ids import uuid7
from planstore.db.retrying import wait_out_outage, write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import BudgetExceeded, ClaimLost
from planstore.records import Spend, TaskContext, Usage, validation
from planstore.worker import processes
from planstore.worker.slots import Slot

P = ParamSpec("P")
T = TypeVar("T")


class JobCalls:
    """A job's calls on the store. They block, so a coroutine makes them on a thread."""

    def __init__(self, database: Database, slot: Slot) -> None:
        self.database, self.claim, self.token = database, slot.claim, slot.claim.token
        self.slot = slot
        self._charges_past_cap = itertools.count()

    def context(self) -> TaskContext:
        """As `claims.context`."""
        with self.database.read(snapshot=True) as tx:
            return context.of_claim(tx, self.token)

    def track(self, pid: int, *, from_exec: bool = False) -> None:
        """Record an agent, unless it has ended already."""
        process = processes.find(validation.integer(pid, "pid", 1, processes.MAX_PID))
        if process and not from_exec:
            self.slot.agents.append(process)
        recovery.track(self.database, self.token, process, from_exec=from_exec)

    def log(self, text: str) -> None:
        """As `Job.log`. It does not wait."""
        if checked := validation.optional_text(validation.instance(text, str, "text"), "text"):
            self.slot.log.say(checked)

    def charge(self, usage: Usage, key: str | None, provider: str | None) -> Callable[[], Recorded]:
        """A call that records a charge. Without a key it gets one, as it may be repeated."""
        usage, key = charges.checked_usage(usage), validation.optional_identifier(key, "key")
        provider = validation.optional_identifier(provider, "provider")
        record = charges.record_for_job if key is None else charges.record_for_jobs_run
        once, model = key or uuid7(), None if provider else self.slot.model
        return lambda: self.write(record, self.claim, provider, charges.priced(usage, model), once)

    def within_budget(self, recorded: Recorded, *, is_in_step: bool) -> Spend:
        """The first charge past a cap may be for the last of the work. The second stops the job."""
        could_stop = recorded.is_past_cap and not (is_in_step or self.slot.lost)
        if could_stop and next(self._charges_past_cap):
            raise BudgetExceeded("the spend has passed a budget; this charge has been recorded")
        return recorded.spend

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """The result of a function that is given a transaction."""
        return write_retrying(self.database, work, *given, **named)

    def through_outages(self, call: Callable[[], T]) -> T:
        """The result of one of these calls, which is repeated until the job is lost."""

        def sleep(seconds: float) -> None:
            self.slot.lost.wait(seconds)
            self.refuse_if_lost()

        with self.slot.using_store():
            return wait_out_outage(call, sleep=sleep)

    def refuse_if_lost(self) -> None:
        """Raise `ClaimLost` if the handler has been told to stop. Its claim may still be live."""
        if self.slot.lost:
            raise ClaimLost(f"the job for task {self.claim.task_id!r} is lost; stop working on it")
