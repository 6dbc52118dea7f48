"""Slows a loop down while task after task fails, since the cause is then unlikely to be theirs."""

import logging
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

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

_logger = logging.getLogger("planstore")


@dataclass(frozen=True)
class DelayIsOver(Condition):
    """A slowed loop may start its next job, or a person has had it speed up."""

    worker_id: str
    ends_at: float

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have nothing left to wait for."""
        slowed, now = _slowed_ids(database), time.monotonic()
        return [each for each in conditions if now >= each.ends_at or each.worker_id not in slowed]


def _slowed_ids(database: Database) -> set[str]:
    with database.read() as tx:
        return {worker.id for worker in providers.slowed_workers.all(tx)}


class Brake:
    """One loop's. It goes by real time, and uses the store only while it is on."""

    def __init__(self, database: Database, *, is_enabled: bool) -> None:
        self._database, self._is_enabled = database, is_enabled
        self._failed_tasks: set[tuple[str, str]] = set()
        self._reason = ""
        self._delays = 0
        self._delay_ends_at = 0.0
        #: The worker that the store shows as slowed.
        self._marked_id: str | None = None

    @property
    def is_on(self) -> bool:
        """Whether the loop takes one job at a time."""
        return self._delays > 0

    def note(self, slot: Slot, outcome: ClaimOutcome | None) -> None:
        """Note how a job has ended."""
        if outcome == ClaimOutcome.COMPLETED:
            self.release()
        elif outcome in FAILURES and self._is_enabled:
            self._failed_tasks.add((slot.claim.plan_id, slot.claim.task_id))
            # The jobs that were under way when a delay began say nothing new.
            is_news = not self.is_on or slot.started_at >= self._delay_ends_at
            if len(self._failed_tasks) >= _TASKS_IN_A_ROW and is_news:
                report = slot.report
                self._reason = beginning(report.reason if isinstance(report, Failure) else outcome)
                self._delay_ends_at = time.monotonic() + growing_pause(self._delays).total_seconds()
                self._delays += 1

    def release(self) -> None:
        """Go at full speed again."""
        self._failed_tasks.clear()
        self._delays = 0

    def delay(self) -> DelayIsOver | None:
        """What a loop with no job must wait for, if anything."""
        if self._marked_id is None:
            return None
        if self._marked_id not in _slowed_ids(self._database):
            self.release()
        if self.is_on and time.monotonic() < self._delay_ends_at:
            return DelayIsOver(self._marked_id, self._delay_ends_at)
        return None

    def tell_store(self, worker_id: str) -> None:
        """Have `attention` list the worker for as long as the brake is on."""
        if self.is_on and self._marked_id is None:
            write_retrying(self._database, providers.slow_down, worker_id, self._reason)
            self._marked_id = worker_id
            message = "%d tasks have failed in a row, so the loop slows down until one succeeds: %s"
            _logger.warning(message, len(self._failed_tasks), self._reason)
        elif self._marked_id is not None and not self.is_on:
            write_retrying(self._database, providers.speed_up, [self._marked_id])
            self._marked_id = None
