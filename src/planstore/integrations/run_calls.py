"""How an SDK's coroutines reach the run of a claim, through a `Store` or an `AsyncStore`."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from planstore.aio.store import AsyncStore, runner_of
from planstore.core import arguments
from planstore.core.arguments import ClaimRef
from planstore.core.async_runners import LOOPS_THREADS, Lane
from planstore.core.runs import lifecycle
from planstore.db.retrying import write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.store import Store, database_of

P = ParamSpec("P")
T = TypeVar("T")


class RunCalls:
    """Calls on a claim's run, which starts at once or, if that would block, when first used."""

    def __init__(self, store: Store | AsyncStore, claim: ClaimRef) -> None:
        if not isinstance(store, Store | AsyncStore):
            raise InvalidInput(f"store must be a Store or AsyncStore, not {type(store).__name__}")
        self.token = arguments.token(claim)
        self._runner = runner_of(store) if isinstance(store, AsyncStore) else LOOPS_THREADS
        self._database = database_of(store.blocking if isinstance(store, AsyncStore) else store)
        self._has_started = False
        if not self.is_async:
            self._database.backend.check_threads()
            self.start()

    @property
    def is_async(self) -> bool:
        """Whether the store is an `AsyncStore`."""
        return self._runner is not LOOPS_THREADS

    def read(
        self, work: Callable[Concatenate[Transaction, str, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """The result of a function that is given a snapshot and the token. It blocks."""
        with self._database.read(snapshot=True) as tx:
            return work(tx, self.token, *given, **named)

    def write(
        self, work: Callable[Concatenate[Transaction, str, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """The result of a function that is given a transaction and the token. It blocks."""
        return write_retrying(self._database, work, self.token, *given, **named)

    async def in_run(self, call: Callable[[], T], lane: Lane) -> T:
        """As `on_thread`, once the run has been started."""

        def start_and_call() -> T:
            self.start()
            return call()

        return await self.on_thread(start_and_call, lane)

    async def on_thread(self, call: Callable[[], T], lane: Lane) -> T:
        """The result of a blocking call, which is made even if its caller is cancelled."""
        return await self._runner.insist(call, lane)

    def start(self) -> None:
        """Start or resume the run, the first time. It blocks."""
        if not self._has_started:
            self.write(lifecycle.start, lifecycle.NewRun())
            self._has_started = True
