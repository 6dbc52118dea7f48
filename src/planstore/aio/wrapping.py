"""Makes coroutines of blocking methods, keeping their signatures, types and docstrings."""

import asyncio
import functools
import inspect
import time
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from planstore import validation
from planstore.aio.runners import Lane, Runner
from planstore.core.claiming.choosing import Refusal
from planstore.core.waiting import POLL_INTERVAL
from planstore.repositories.claims import Claims
from planstore.repositories.workers import Workers

P = ParamSpec("P")
T = TypeVar("T")

#: A wait this short looks once, and takes the write lock only if it sees work.
_ONE_LOOK = 1e-9


class Face:
    """The asyncio side of a blocking object."""

    def __init__(self, blocking: Any, runner: Runner) -> None:
        self._blocking = blocking
        self._runner = runner


def awaitable(
    method: Callable[Concatenate[Any, P], T], lane: Lane | None = None
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The method as a coroutine. By default, its lane is by whether it writes."""
    chosen: Lane = lane or ("write" if getattr(method, "writes", False) else "read")

    @functools.wraps(method)
    async def call(self: Face, /, *given: P.args, **named: P.kwargs) -> T:
        return await self._runner.run(lambda: method(self._blocking, *given, **named), chosen)

    return call


def claiming(
    method: Callable[Concatenate[Claims, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A claiming method as a coroutine that waits on the loop, and that is safe to cancel."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    async def call(self: Face, /, *given: P.args, **named: P.kwargs) -> T:
        claims, runner = self._blocking, self._runner
        arguments = signature.bind(claims, *given, **named).arguments
        wait = validation.seconds(arguments.pop("wait", 0), "wait", endless=True)
        deadline = time.monotonic() + wait
        arguments["wait"] = wait and _ONE_LOOK
        look = functools.partial(method, **arguments)

        async def attempt() -> T:
            return await runner.run(look, "write", claims._give_back)

        if not wait:
            return await attempt()
        claims._db.refuse_waiting("a claim with wait=")
        worker_id = arguments["worker_id"]
        provider = (await runner.run(lambda: Workers(claims._db).get(worker_id), "read")).provider
        turn = _turn(repr([arguments | {"worker_id": provider}, id(asyncio.get_running_loop())]))
        found = await _unless_refused(attempt)
        while found is None and await _acquire(turn, deadline):
            try:
                if (found := await _unless_refused(attempt)) is None:
                    await asyncio.sleep(min(POLL_INTERVAL, deadline - time.monotonic()))
            finally:
                turn.release()
        return await attempt() if found is None else found

    return call


_turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


def _turn(request: str) -> asyncio.Lock:
    """Waiters that ask for the same take turns to look, so any number cost as much as one."""
    return _turns.setdefault(request, asyncio.Lock())


async def _acquire(turn: asyncio.Lock, deadline: float) -> bool:
    if (left := deadline - time.monotonic()) > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(left, validation.MAX_SECONDS)):
                return await turn.acquire()
    return False


async def _unless_refused(attempt: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
    try:
        return await attempt() or None
    except Refusal:
        return None
