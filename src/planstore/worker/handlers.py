"""Runs a loop's handlers on threads, for `Store`."""

import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress

from planstore.core.waiting import longest_sleep
from planstore.errors import InvalidInput
from planstore.records import JobCounts
from planstore.worker import reports, sigterm
from planstore.worker.job import Job, enter_job
from planstore.worker.loop import TIMEOUT_AFTER_INTERRUPT, Loop
from planstore.worker.options import check_handler
from planstore.worker.slots import Slot

_NOT_FOR_THREADS = "the handler is async; give it to a worker of AsyncStore, and await run"
_LONGEST_KNOCK = 1


class HandlerThreads:
    """The handlers' threads. They are daemons, so a stuck handler cannot outlast Ctrl-C."""

    def __init__(self, handler: Callable[[Job], object]) -> None:
        check_handler(handler)
        if is_async(handler):
            raise InvalidInput(_NOT_FOR_THREADS)
        self._handler = handler
        self._context = contextvars.copy_context()
        self._waiting: queue.SimpleQueue[tuple[Loop, Slot] | None] = queue.SimpleQueue()
        #: One item for each thread that has no job.
        self._free: list[None] = []
        self._thread_count = 0
        #: The thread that has called `run` sets each.
        self._knocks: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()

    def run(self, loop: Loop) -> JobCounts:
        """Start the loop, and wait for its end."""
        try:
            with sigterm.interrupting(_raise_interrupt):
                loop.start()
                loop.result.add_done_callback(lambda _: self._knocks.put(threading.Event()))
                while not loop.result.done():
                    with suppress(queue.Empty):
                        self._knocks.get(timeout=longest_sleep()).set()
        except BaseException:
            loop.interrupt()
            futures.wait([loop.result], TIMEOUT_AFTER_INTERRUPT)
            raise
        finally:
            for _ in range(self._thread_count):
                self._waiting.put(None)
        return loop.result.result()

    def start(self, loop: Loop, slot: Slot) -> None:
        """Have a free thread, or a new one, call the handler."""
        if self._free:
            self._free.pop()
        else:
            threading.Thread(None, self._serve, "planstore-handler", daemon=True).start()
            self._thread_count += 1
        self._waiting.put((loop, slot))

    def _serve(self) -> None:
        while work := self._waiting.get():
            loop, slot = work
            report = self._context.copy().run(self._call_handler, loop, slot)
            if isinstance(report, reports.Failure) and not slot.lost:
                self._let_signal_in()
            self._free.append(None)
            slot.finish(report)
            loop.take_turn_here()

    def _let_signal_in(self) -> None:
        """A signal to the whole group ends agents too, and must be seen before their failures."""
        self._knocks.put(answered := threading.Event())
        answered.wait(_LONGEST_KNOCK)

    def _call_handler(self, loop: Loop, slot: Slot) -> reports.Report:
        try:
            result = self._handler(Job(enter_job(loop.database, slot)))
            if not inspect.isawaitable(result):
                return reports.of_result(result)
        except KeyboardInterrupt as error:
            loop.interrupt(error)
            return reports.INTERRUPTED
        except BaseException as error:
            return reports.of_error(error)
        if inspect.iscoroutine(result):
            result.close()
        loop.interrupt(InvalidInput(_NOT_FOR_THREADS))
        return reports.INTERRUPTED


def _raise_interrupt() -> None:
    raise KeyboardInterrupt


def is_async(handler: Callable[..., object]) -> bool:
    """Whether calling it is known to give a coroutine."""
    return any(map(inspect.iscoroutinefunction, (handler, type(handler).__call__)))
