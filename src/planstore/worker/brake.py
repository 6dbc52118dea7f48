"""Slows a loop down while task after task fails, since the cause is then unlikely to be theirs."""

import logging
import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from planstore.core.attention import beginning
from planstore.core.claims.retries import growing_pause
from planstore.core.watcher import Condition
from planstore.core.workers import providers
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.records import ClaimOutcome
from planstore.worker.reports import FAILURES, Failure
from planstore.worker.slots import Slot

_TASKS_IN_A_ROW = 5
_SUCCESSES = (
    ClaimOutcome.COMPLETED,
    ClaimOutcome.DECOMPOSED,
    ClaimOutcome.SPAWNED,
    ClaimOutcome.SENT_BACK,
)

_logger = logging.getLogger("planstore")


@dataclass(frozen=True)
class DelayIsOver(Condition):
    """A slowed loop may start its next job, or a person has had it speed up."""

    worker_id: str
    ends_at: float

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have nothing left to wait for."""
        with database.read() as tx:
            slowed = providers.still_slowed.all(tx, {each.worker_id for each in conditions})
        now = time.monotonic()
        return [each for each in conditions if now >= each.ends_at or each.worker_id not in slowed]


class _Mark(NamedTuple):
    """What the store shows of a slowed loop."""

    worker_id: str
    reason: str


class Brake:
    """One loop's. It goes by real time, and uses the store only while the loop is slowed."""

    def __init__(self, database: Database, *, is_enabled: bool) -> None:
        self._database, self._is_enabled = database, is_enabled
        self._failed_tasks: set[tuple[str, str]] = set()
        self._reason = ""
        self._delays = 0
        self._delay_ends_at = 0.0
        self._mark: _Mark | None = None

    @property
    def is_on(self) -> bool:
        """Whether the loop takes one job at a time."""
        return self._delays > 0

    def note(self, slot: Slot, outcome: ClaimOutcome | None) -> None:
        """Note how a job has ended."""
        if outcome in _SUCCESSES:
            self.release()
        elif outcome in FAILURES and self._is_enabled:
            self._failed_tasks.add((slot.claim.plan_id, slot.claim.task_id))
            # The jobs that were under way when a delay began say nothing new.
            is_news = not self.is_on or slot.started_at >= self._delay_ends_at
            if len(self._failed_tasks) >= _TASKS_IN_A_ROW and is_news:
                if not self.is_on:
                    last = slot.report.reason if isinstance(slot.report, Failure) else outcome
                    self._reason = f"task after task fails: {beginning(last)}"
                self._delay_ends_at = time.monotonic() + growing_pause(self._delays).total_seconds()
                self._delays += 1

    def release(self) -> None:
        """Go at full speed again."""
        self._failed_tasks.clear()
        self._delays = 0

    def is_resumed(self) -> bool:
        """Whether somebody has called `workers.resume` since the loop slowed down."""
        return bool((resume := self.resumption()) and DelayIsOver.look(self._database, resume))

    def resumption(self) -> list[DelayIsOver]:
        """What a slowed loop waits for, whatever else it waits for."""
        return [DelayIsOver(self._mark.worker_id, math.inf)] if self._mark else []

    def delay(self) -> DelayIsOver | None:
        """What a loop with no job must wait for, if anything."""
        if self._mark and self.is_on and time.monotonic() < self._delay_ends_at:
            return DelayIsOver(self._mark.worker_id, self._delay_ends_at)
        return None

    def tell_store(self, worker_id: str, slots: Collection[Slot]) -> None:
        """Have `attention` list the worker while the brake is on, or a handler is hung."""
        reason = self._reason if self.is_on else None
        if hung := [slot.claim.task_id for slot in slots if slot.is_hung]:
            reason = f"the handler of {beginning(', '.join(hung))} will not stop."
        mark = _Mark(worker_id, reason) if reason else None
        if self._mark and self._mark != mark:
            write_retrying(self._database, providers.speed_up, [self._mark.worker_id])
            self._mark = None
        if mark and not self._mark:
            write_retrying(self._database, providers.slow_down, *mark)
            self._mark = mark
            _logger.warning("the loop slows down, as %s", reason)
