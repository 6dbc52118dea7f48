"""The thread that tells running handlers of their losses."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack

from planstore.core.waiting.for_jobs import ClaimIsLost
from planstore.core.watcher import Waiter, Watcher
from planstore.worker.reports import Loss, describe
from planstore.worker.slots import Slot

#: A job that is shorter than this is never watched, and so costs no reads.
_TICK = 0.1
#: The seconds after which a handler that has not heeded its loss is pointed out.
_WARN_AFTER = 5

_logger = logging.getLogger("planstore")


class LossMonitor:
    """It never waits for the database, so a report that is stuck delays no other job's loss."""

    def __init__(self, watcher: Watcher, slots: Callable[[], Collection[Slot]]) -> None:
        self._watcher, self._slots = watcher, slots
        self._watches: dict[Slot, ExitStack] = {}
        self._warn_at: dict[Slot, float | None] = {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(None, self._run, "planstore-losses", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(_TICK):
            slots = self._slots()
            for slot in slots:
                if slot.is_overdue:
                    slot.lose(Loss())
            began = time.monotonic() - _TICK
            self._watch({s for s in slots if s.report is None and s.started_at < began})
            self._warn_of([slot for slot in slots if slot.lost and not slot.has_returned])
        self._watch(set())

    def _watch(self, slots: set[Slot]) -> None:
        for slot in self._watches.keys() - slots:
            self._watches.pop(slot).close()
        for slot in slots - self._watches.keys():
            self._watches[slot] = watch = ExitStack()
            watch.enter_context(
                self._watcher.watching(_waiter_for(slot), [ClaimIsLost(slot.claim.token)])
            )

    def _warn_of(self, lost: list[Slot]) -> None:
        now = time.monotonic()
        self._warn_at = {slot: self._warn_at.get(slot, now + _WARN_AFTER) for slot in lost}
        for slot, moment in self._warn_at.items():
            if moment is not None and now >= moment:
                self._warn_at[slot] = None
                message = "the handler of %s goes on though job.lost is true; it keeps its slot"
                _logger.warning(message, describe(slot.claim))


def _waiter_for(slot: Slot) -> Waiter:
    return Waiter(lambda: slot.lose(Loss()), wakes_on_errors=False)
