"""The places where an `AsyncStore`'s blocking calls run."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from contextvars import copy_context
from typing import Any, Literal, TypeVar

from planstore.db.database import on_behalf_of_caller
from planstore.errors import InvalidState

T = TypeVar("T")

#: Each lane has its own threads, so that writers queued for a lock hold up no read and no beat.
Lane = Literal["read", "write", "beat"]
_THREADS: dict[Lane, int] = {"read": 6, "write": 8, "beat": 2}

#: How long a cancelled call waits to see its undoing through. After that it goes on unwatched.
_UNDO_TIMEOUT = 1


#: The event loop keeps only weak references to its tasks.
_detached: set[asyncio.Future[Any]] = set()


def _detach(work: Awaitable[T]) -> asyncio.Future[T]:
    """Work that goes on by itself, and whose error need not be looked at."""
    future = asyncio.ensure_future(work)
    _detached.add(future)
    future.add_done_callback(_detached.discard)
    future.add_done_callback(lambda _: future.cancelled() or future.exception())
    return future


async def shielded(work: Awaitable[T]) -> T:
    """`asyncio.shield`, which would log an error that comes once the caller is cancelled."""
    future = _detach(work)
    await asyncio.wait([future])
    return future.result()


async def until_stopped(
    call: Callable[[Callable[[], None]], T], on_tick: Callable[[], object] | None = None
) -> T:
    """Await a long call on a thread of its own. A cancellation is raised once the call has ended.

    The call must keep calling the function that it is given. That raises after a cancellation, and
    otherwise calls `on_tick`.
    """
    is_cancelled = False

    def watch() -> None:
        if is_cancelled:
            raise InvalidState("the call has been cancelled")
        if on_tick:
            on_tick()

    executor = ThreadPoolExecutor(1, "planstore-call")
    # Not a task, which `asyncio.run` would cancel at its end.
    future = _detach(asyncio.wrap_future(executor.submit(copy_context().run, call, watch)))
    executor.shutdown(wait=False)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        is_cancelled = True
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        raise
    return future.result()


class Runner(ABC):
    """Runs calls. One that has begun runs to its end, even if its caller is cancelled."""

    #: Whether `drain` has begun.
    is_draining = False

    @abstractmethod
    async def run(
        self, call: Callable[[], T], lane: Lane, undo: Callable[[T], object] | None = None
    ) -> T:
        """The call's result. If the caller is no longer there to take it, `undo` gets it."""

    @abstractmethod
    async def insist(self, call: Callable[[], T], lane: Lane) -> T:
        """Run a call that must happen even if its caller is cancelled before it begins."""

    @asynccontextmanager
    async def entered(self, manager: AbstractContextManager[T], lane: Lane) -> AsyncIterator[T]:
        """Be inside a blocking `with` block. It is left properly wherever a cancellation comes."""

        async def leave(error: BaseException | None) -> None:
            details = (type(error), error, error.__traceback__) if error else (None, None, None)
            await self.insist(lambda: manager.__exit__(*details), lane)

        value = await self.run(
            manager.__enter__, lane, lambda _: manager.__exit__(None, None, None)
        )
        try:
            yield value
        except BaseException as error:
            await leave(error)
            raise
        await leave(None)

    async def drain(self) -> None:  # noqa: B027
        """Take no more calls, and wait for those under way, with any undoing that they need."""


class Threads(Runner):
    """Runs calls on threads: on several for each lane, or on a `single` one for them all."""

    def __init__(self, *, single: bool = False) -> None:
        self._awaited: set[Future[Any]] = set()
        shared = ThreadPoolExecutor(1, "planstore-transaction") if single else None
        self._lanes = {
            lane: shared or ThreadPoolExecutor(size, f"planstore-{lane}")
            for lane, size in _THREADS.items()
        }

    async def run(
        self, call: Callable[[], T], lane: Lane, undo: Callable[[T], object] | None = None
    ) -> T:
        if self.is_draining:
            raise InvalidState("the store is closed; open it again")
        future = self._submit(call, lane)
        self._awaited.add(future)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if undo and not future.cancel():
                undoing = self._submit(lambda: future.exception() or undo(future.result()), lane)
                await asyncio.wait([_detach(asyncio.wrap_future(undoing))], timeout=_UNDO_TIMEOUT)
            raise
        finally:
            self._awaited.discard(future)

    async def drain(self) -> None:
        self.is_draining = True
        while self._awaited:  # Any of their callers may yet be cancelled, and need a thread.
            await asyncio.sleep(0.005)
        await asyncio.to_thread(self.shut_down, wait=True)

    async def insist(self, call: Callable[[], T], lane: Lane) -> T:
        return await shielded(asyncio.wrap_future(self._submit(call, lane)))

    def shut_down(self, *, wait: bool) -> None:
        for executor in self._lanes.values():
            executor.shutdown(wait=wait)

    def _submit(self, call: Callable[[], T], lane: Lane) -> Future[T]:
        try:
            return self._lanes[lane].submit(on_behalf_of_caller(call))
        except RuntimeError:
            raise InvalidState("the store is closed, or its transaction has ended") from None


class _LoopsThreads(Runner):
    async def run(
        self, call: Callable[[], T], lane: Lane, undo: Callable[[T], object] | None = None
    ) -> T:
        return await asyncio.to_thread(call)

    async def insist(self, call: Callable[[], T], lane: Lane) -> T:
        return await shielded(asyncio.to_thread(call))


#: Runs the calls of a blocking `Store` on the event loop's own threads. It undoes none.
LOOPS_THREADS: Runner = _LoopsThreads()


class OnHost(Runner):
    """Runs calls one at a time on a caller's `AsyncSession` or `AsyncConnection`."""

    def __init__(self, host: Any) -> None:
        self._host = host
        self._turn = asyncio.Lock()

    async def run(
        self, call: Callable[[], T], lane: Lane, undo: Callable[[T], object] | None = None
    ) -> T:
        async with self._turn:
            result: T = await self._host.run_sync(lambda _: call())
            return result

    async def insist(self, call: Callable[[], T], lane: Lane) -> T:
        return await shielded(self.run(call, lane))
