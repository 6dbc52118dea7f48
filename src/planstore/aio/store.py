"""`AsyncStore`."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, ParamSpec

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from planstore.aio import repositories
from planstore.aio.store_calls import StoreCalls
from planstore.core.async_runners import OnHost, Runner, Threads
from planstore.db.database import JoinedDatabase
from planstore.errors import InvalidInput
from planstore.store import Store

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

P = ParamSpec("P")

#: Each open block has a thread and a connection, and must leave some for heartbeats.
_TRANSACTIONS_AT_ONCE, _SNAPSHOTS_AT_ONCE = 8, 4


class Opening:
    """What `AsyncStore.open` gives: await it, or use it in `async with`."""

    def __init__(self, open: Callable[[], Store]) -> None:
        self._open = open

    def __await__(self) -> Generator[Any, None, "AsyncStore"]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> "AsyncStore":
        threads = Threads()
        self._store = AsyncStore(
            await threads.run(self._open_for_threads, "write", Store.close), threads
        )
        return self._store

    async def __aexit__(self, *exception: object) -> None:
        await self._store.close()

    def _open_for_threads(self) -> Store:
        store = self._open()
        store._db.backend.check_threads()
        return store


def _opening(open: Callable[P, Store]) -> "staticmethod[P, Opening]":
    @functools.wraps(open)
    def call(*given: P.args, **named: P.kwargs) -> Opening:
        return Opening(lambda: open(*given, **named))

    return staticmethod(call)


class AsyncStore(StoreCalls):
    """`Store` for asyncio: the same repositories and calls, each of which is awaited.

    A cancelled call may still commit, as after `StoreUnavailable`. A cancelled claim is given back.
    """

    def __init__(self, blocking: Store, runner: Runner) -> None:
        super().__init__(blocking, runner)
        #: The `Store` underneath, for threads of your own and for `testing.bind`.
        self.blocking = blocking
        self._transactions = asyncio.Semaphore(_TRANSACTIONS_AT_ONCE)
        self._snapshots = asyncio.Semaphore(_SNAPSHOTS_AT_ONCE)
        self.projects = repositories.AsyncProjects(blocking.projects, runner)
        self.config = repositories.AsyncConfig(blocking.config, runner)
        self.plans = repositories.AsyncPlans(blocking.plans, runner)
        self.tasks = repositories.AsyncTasks(blocking.tasks, runner)
        self.claims = repositories.AsyncClaims(blocking.claims, runner)
        self.sessions = repositories.AsyncSessions(blocking.sessions, runner)
        self.workers = repositories.AsyncWorkers(blocking.workers, runner)
        self.events = repositories.AsyncEvents(blocking.events, runner)
        self.messages = repositories.AsyncMessages(blocking.messages, runner)
        self.spend = repositories.AsyncSpending(blocking.spend, runner)
        self.budgets = repositories.AsyncBudgets(blocking.budgets, runner)
        self.runs = repositories.AsyncRuns(blocking.runs, runner)
        self.steps = repositories.AsyncSteps(blocking.steps, runner)
        self.frames = repositories.AsyncFrames(blocking.frames, runner)
        self.forks = repositories.AsyncForks(blocking.forks, runner)

    open = _opening(Store.open)

    async def close(self) -> None:
        """Let the calls under way end, then close."""

        async def finish() -> None:
            if not self.blocking._db.joined:
                await self._runner.drain()
            await asyncio.to_thread(self.blocking.close)

        await asyncio.shield(finish())

    async def __aenter__(self) -> "AsyncStore":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<AsyncStore {self.blocking._db.backend.name}>"

    @property
    def engine(self) -> Engine:
        """The SQLAlchemy engine, which blocks."""
        return self.blocking.engine

    def orm(self) -> Session:
        """A session as from `Store.orm`, which blocks: use it in a thread.

        Raises:
            DependencyCycle: From a flush whose edges close a cycle.
        """
        return self.blocking.orm()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator["AsyncStore"]:
        """Give a store whose calls commit together when the block ends, or not at all.

        An asyncio task that is created in the block counts as inside it, until the block ends.

        Raises:
            InvalidState: From calls that wait, and from writes on this store, inside the block.
        """
        async with AsyncExitStack() as stack:
            if not self.blocking._db.joined:
                self.blocking._db.refuse_waiting("a second transaction")
            runner = await self._runner_for_block(stack, self._transactions)
            inner = await stack.enter_async_context(
                runner.entered(self.blocking.transaction(), "write")
            )
            assert isinstance(inner._db, JoinedDatabase)
            with inner._db.enclosing():
                yield AsyncStore(inner, runner)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator["AsyncStore"]:
        """Give a store whose reading calls all see this one moment. It takes no write lock.

        Keep the block short: the database keeps old rows for as long as it lasts. Inside a
        transaction it sees what that sees, which on PostgreSQL includes others' later commits.

        Raises:
            InvalidState: From its calls that write or wait.
        """
        async with AsyncExitStack() as stack:
            runner = await self._runner_for_block(stack, self._snapshots)
            view = await stack.enter_async_context(runner.entered(self.blocking.snapshot(), "read"))
            yield AsyncStore(view, runner)

    async def _runner_for_block(self, stack: AsyncExitStack, turn: asyncio.Semaphore) -> Runner:
        """All calls of a block share one connection, and so one thread."""
        if self.blocking._db.joined:
            return self._runner
        await stack.enter_async_context(turn)
        runner = Threads(single=True)
        stack.callback(runner.shut_down, wait=False)
        return runner

    def using(self, connection_or_session: "AsyncConnection | AsyncSession") -> "AsyncStore":
        """A store whose calls are part of your transaction, over aiosqlite or psycopg.

        Raises:
            InvalidInput: It is no async connection or session on this kind of database.
            InvalidState: As for `Store.using`.
        """
        host = connection_or_session
        blocking = getattr(host, "sync_session", None) or getattr(host, "sync_connection", None)
        if blocking is None:
            raise InvalidInput("using takes an AsyncSession or an AsyncConnection that is open")
        return AsyncStore(self.blocking.using(blocking), OnHost(host))


def runner_of(store: AsyncStore) -> Runner:
    """What makes the store's blocking calls, for the integrations. It is not public."""
    return store._runner
