"""The one way to wait: a thread or a coroutine names its conditions, and the watcher wakes it."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, TypeVar

from planstore.core import event_log
from planstore.core.watcher import POLL_INTERVAL, Condition, Waiter, Watcher
from planstore.db.database import Database

#: Timeouts have a limit, and a wait may have none.
LONGEST_SLEEP = 86_400
#: Only the main thread runs signal handlers, and a signal that the system gives to another thread
#: does not wake it.
LONGEST_MAIN_THREAD_SLEEP = 0.2

T = TypeVar("T")

#: The seconds between the calls of a wait's `on_tick`.
TICK = 0.5


def longest_sleep() -> float:
    """The most seconds for which the running thread may sleep at a time."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return LONGEST_MAIN_THREAD_SLEEP if is_main_thread else LONGEST_SLEEP


class Wakeup:
    """Like `threading.Event`, whose `set` can deadlock in a signal handler. One thread may wait."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        """End the wait that is under way, or else the next."""
        self._calls.put(None)

    def wait(self, timeout: float | None) -> bool:
        """False if the time ran out. With None, it never does."""
        left = math.inf if timeout is None else timeout
        deadline = time.monotonic() + left
        while True:
            with suppress(queue.Empty):
                self._calls.get(timeout=min(left, longest_sleep()))
                return True
            left = deadline - time.monotonic()
            if left <= 0:
                return False

    def clear(self) -> None:
        """Forget the calls of `set` so far."""
        while not self._calls.empty():
            self._calls.get()


def wait(
    watcher: Watcher,
    conditions: Collection[Condition],
    attempt: Callable[[], T],
    deadline: float,
    woken: Wakeup | None = None,
    on_tick: Callable[[], object] | None = None,
) -> T | None:
    """Attempt whenever a condition is met, until that finds something or the deadline has come.

    Whoever else has `woken` can also bring about an attempt. `on_tick` may raise to end the wait.
    """
    woken = woken or Wakeup()
    waiter = Waiter(woken.set)
    between_polls = math.inf if watcher.has_thread else POLL_INTERVAL
    next_tick = time.monotonic() + TICK if on_tick else math.inf
    with watcher.watching(waiter, conditions):
        while (now := time.monotonic()) < deadline:
            if on_tick and now >= next_tick:
                on_tick()
                next_tick = time.monotonic() + TICK
            elif woken.wait(min(deadline - now, next_tick - now, between_polls)):
                woken.clear()
                waiter.begin_attempt()
                if found := attempt():
                    return found
                waiter.go_back_to_sleep()
            elif not watcher.has_thread:
                watcher.poll()
    return None


async def wait_async(
    watcher: Watcher,
    conditions: Collection[Condition],
    attempt: Callable[[], Awaitable[T]],
    deadline: float,
    on_tick: Callable[[], object] | None = None,
) -> T | None:
    """`wait`, for a coroutine."""
    woken, loop = asyncio.Event(), asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop was closed with the coroutine still waiting.
            loop.call_soon_threadsafe(woken.set)

    waiter = Waiter(wake)
    with watcher.watching(waiter, conditions):
        while (left := deadline - time.monotonic()) > 0:
            if on_tick:
                on_tick()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, TICK if on_tick else LONGEST_SLEEP)):
                    await woken.wait()
            if woken.is_set():
                woken.clear()
                waiter.begin_attempt()
                if found := await attempt():
                    return found
                waiter.go_back_to_sleep()
    return None


@dataclass(frozen=True)
class NewEvents(Condition):
    """A project, or the whole log, has events past a cursor."""

    project_id: str | None
    cursor: int

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have an event to read, or whose project is gone."""
        with database.read() as tx:
            present = event_log.cursors(tx, {each.project_id for each in conditions})
        return [
            each
            for each in conditions
            if each.project_id not in present or present[each.project_id] > each.cursor
        ]
