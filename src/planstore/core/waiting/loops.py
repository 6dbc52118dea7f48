"""The loop in which a thread waits, and the same for a coroutine."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import TypeVar

from planstore.core.waiting.wakeup import LONGEST_SLEEP, Wakeup
from planstore.core.watcher import POLL_INTERVAL, Condition, Waiter, Watcher

T = TypeVar("T")

#: The seconds between the calls of a wait's `on_tick`.
TICK = 0.5


def wait(
    watcher: Watcher,
    conditions: Collection[Condition],
    attempt: Callable[[], T],
    deadline: float,
    woken: Wakeup | None = None,
    on_tick: Callable[[], None] | None = None,
) -> T | None:
    """Attempt whenever a condition is met, until that finds something or the deadline has come.

    Whoever else has `woken` can also bring about an attempt. `on_tick` may raise to end the wait.
    """
    woken = woken or Wakeup()
    waiter = Waiter(woken.set)
    longest_sleep = math.inf if watcher.has_thread else POLL_INTERVAL
    next_tick = time.monotonic() + TICK if on_tick else math.inf
    with watcher.watching(waiter, conditions):
        while (now := time.monotonic()) < deadline:
            if on_tick and now >= next_tick:
                on_tick()
                next_tick = time.monotonic() + TICK
            elif woken.wait(min(deadline - now, next_tick - now, longest_sleep)):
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
) -> T | None:
    """`wait`, for a coroutine."""
    woken, loop = asyncio.Event(), asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop was closed with the coroutine still waiting.
            loop.call_soon_threadsafe(woken.set)

    waiter = Waiter(wake)
    with watcher.watching(waiter, conditions):
        while (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, LONGEST_SLEEP)):
                    await woken.wait()
            if woken.is_set():
                woken.clear()
                waiter.begin_attempt()
                if found := await attempt():
                    return found
                waiter.go_back_to_sleep()
    return None
