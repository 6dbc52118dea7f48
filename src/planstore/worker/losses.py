"""The thread that tells handlers of losses. One serves all the loops of a process.

It never waits for the database, so a stuck report delays no handler's news.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from planstore.core.claims.wait_conditions import ClaimIsLost
from planstore.core.watcher import Waiter, Watcher
from planstore.db import forking
from planstore.worker.reports import Loss, describe
from planstore.worker.slots import Slot

#: A job that is shorter than this is never watched, and so costs no reads.
_TICK = 0.1
#: The seconds after which a handler that has not heeded its loss is pointed out.
_WARN_AFTER = 5

_logger = logging.getLogger("planstore")


class _Jobs:
    """One loop's, with what is being watched for them."""

    def __init__(self, watcher: Watcher, slots: list[Slot]) -> None:
        self._watcher, self.slots = watcher, slots
        self._watches: dict[Slot, ExitStack] = {}
        self._warn_at: dict[Slot, float | None] = {}

    def look(self) -> None:
        slots = self.slots.copy()
        for slot in slots:
            slot.lose_if_overdue()
            if slot.agents and slot.has_stopped:
                slot.wake_loop()
            if slot.is_late and not (slot.has_returned or slot.is_hung):
                slot.is_hung = True
                slot.wake_loop()
        began = time.monotonic() - _TICK
        self.watch({s for s in slots if s.report is None and s.started_at < began})
        self._warn_of([slot for slot in slots if slot.lost and not slot.has_returned])

    def watch(self, slots: set[Slot]) -> None:
        for slot in self._watches.keys() - slots:
            self._watches.pop(slot).close()
        for slot in slots - self._watches.keys():
            watch = ExitStack()
            watch.enter_context(
                self._watcher.watching(_waiter_for(slot), [ClaimIsLost(slot.claim.token)])
            )
            self._watches[slot] = watch

    def _warn_of(self, lost: list[Slot]) -> None:
        now = time.monotonic()
        self._warn_at = {slot: self._warn_at.get(slot, now + _WARN_AFTER) for slot in lost}
        for slot, moment in self._warn_at.items():
            if moment is not None and now >= moment:
                self._warn_at[slot] = None
                message = "the handler of %s goes on though job.lost is true; it keeps its slot"
                _logger.warning(message, describe(slot.claim))


class _Monitor:
    """Its thread runs only while a loop does."""

    def __init__(self) -> None:
        self._reset()
        forking.watch(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._loops: set[_Jobs] = set()
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, watcher: Watcher, slots: list[Slot]) -> Iterator[None]:
        """For the length of the block, look after whichever jobs are in the list."""
        jobs = _Jobs(watcher, slots)
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(None, self._run, "planstore-losses", daemon=True)
                thread.start()
                self._thread = thread
            self._loops.add(jobs)
        try:
            yield
        finally:
            with self._changed:
                self._loops.remove(jobs)
                jobs.watch(set())
                self._changed.notify()

    def is_a_job_running(self) -> bool:
        """Whether any loop of this process has one."""
        return any(jobs.slots for jobs in self._loops.copy())

    def before_fork(self) -> None:
        """There is nothing to prepare."""

    def after_fork(self, *, in_child: bool) -> None:
        """The thread and the loops are the parent's."""
        if in_child:
            self._reset()

    def _run(self) -> None:
        with self._changed:
            try:
                while not self._changed.wait_for(lambda: not self._loops, _TICK):
                    for jobs in self._loops:
                        try:
                            jobs.look()
                        except Exception:  # Every loop's time limits depend on this thread.
                            _logger.exception("a look at a loop's jobs has failed")
            finally:
                self._thread = None


def _waiter_for(slot: Slot) -> Waiter:
    return Waiter(lambda: slot.lose(Loss()), wakes_on_errors=False)


_monitor = _Monitor()
watching, is_a_job_running = _monitor.watching, _monitor.is_a_job_running
