"""Claims one task, for a shell or for an attached worker."""

import math
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from planstore.core import waiting
from planstore.core.claims.choice import Refusal
from planstore.core.claims.conditions import Work
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.spend.amounts import Amounts
from planstore.core.workers import leases, reaper, recovery
from planstore.db.retrying import retrying, wait_out_outage
from planstore.operations import no_task
from planstore.operations.held_claim import HeldClaim
from planstore.operations.no_task import NoTask
from planstore.records import Claim
from planstore.store import Store, database_of, shared_state_of
from planstore.worker.keep_alive import KeepAlive


class _Finished(Exception):
    """It ends a wait, as nothing more can run."""


class TaskRequest(ABC):
    """It reaps first, and while it waits, since there may be no supervisor to do that."""

    def __init__(
        self, store: Store, scope: ClaimScope, claimant: Claimant, stalls: reaper.Stalls | None
    ) -> None:
        self._store, self._scope, self._claimant, self._stalls = store, scope, claimant, stalls
        self._database = database_of(store)
        self._knows_earlier_stalls, self._began_at = stalls is not None, time.monotonic()

    def claim(
        self, wait: timedelta | None, while_waiting: Callable[[], None] = lambda: None
    ) -> HeldClaim | NoTask:
        """A task, or why there is none. With a `wait` of None, it waits until nothing can run.

        A wait goes on through an outage of the store. `while_waiting` may raise, to end it.
        """
        deadline = math.inf if wait is None else time.monotonic() + wait.total_seconds()

        def first_attempt() -> Claim | None:
            self._reap()
            return self._attempt()

        def sleep(seconds: float) -> None:
            while_waiting()
            time.sleep(seconds)

        claim = wait_out_outage(first_attempt, deadline - time.monotonic(), sleep)
        if claim is None and time.monotonic() < deadline:
            with suppress(_Finished):
                claim = self._wait(deadline, while_waiting)
        if claim is None:
            return no_task.explain(self._store, self._scope, self._claimant)
        return HeldClaim(self._store, claim)

    @abstractmethod
    def _claim_or_refuse(self) -> Claim:
        """One try, which raises a `Refusal` if it gets no task."""

    def _attempt(self) -> Claim | None:
        with suppress(Refusal):
            return self._claim_or_refuse()
        return None

    def _wait(self, deadline: float, while_waiting: Callable[[], None]) -> Claim | None:
        store, shared = self._store, shared_state_of(self._store)
        if self._stalls is None:
            with self._database.read() as tx:
                self._stalls = reaper.Stalls(tx.now, waiting.TICK)
        work = Work(self._claimant, self._scope, shared.fruitless_searches)

        def on_tick() -> None:
            while_waiting()
            self._reap()
            if deadline == math.inf and no_task.is_finished(store, self._scope):
                raise _Finished

        def wait() -> Claim | None:
            on_tick()
            return waiting.wait(shared.watcher, [work], self._attempt, deadline, on_tick=on_tick)

        return wait_out_outage(wait, deadline - time.monotonic())

    def _reap(self) -> None:
        self._store.workers.recover()
        spared = set() if self._knows_earlier_stalls else self._workers_that_may_yet_beat()
        retrying(
            self._database, lambda: reaper.reap(self._database, stalls=self._stalls, spared=spared)
        )

    def _workers_that_may_yet_beat(self) -> set[str]:
        """Sleep or a lock may have just silenced them, so each gets one stale period from now."""
        waited = timedelta(seconds=time.monotonic() - self._began_at)
        periods = recovery.stale_periods_of_live_processes(self._database)
        return {id for id, stale_after in periods.items() if waited < stale_after}

    def _claim_for(self, store: Store, worker_id: str) -> Claim:
        project_id, plan_id, task_id = self._scope
        if plan_id is not None and task_id is not None:
            return store.claims.take(worker_id, plan_id, task_id, project_id=project_id)
        if claim := store.claims.next(worker_id, plan_id, project_id=project_id):
            return claim
        raise Refusal("no task can be claimed")


class LeasedRequest(TaskRequest):
    """A shell's. Its claim gets a new worker, which lives for `lease` after each use."""

    def __init__(
        self,
        store: Store,
        scope: ClaimScope,
        provider: str,
        capabilities: Sequence[str],
        lease: timedelta,
    ) -> None:
        super().__init__(store, scope, Claimant(provider, frozenset(capabilities)), None)
        self._provider, self._capabilities, self._lease = provider, capabilities, lease

    def _claim_or_refuse(self) -> Claim:
        return retrying(self._database, self._register_and_claim)

    def _register_and_claim(self) -> Claim:
        """A refusal undoes the worker too, so a loop that finds nothing leaves nothing behind."""
        with self._store.transaction() as tx:
            session = tx.sessions.create(leases.SESSION_ROLE, host=socket.gethostname() or None)
            worker = tx.workers.create(
                session.id, self._provider, capabilities=self._capabilities, stale_after=self._lease
            )
            return self._claim_for(tx, worker.id)


class AttachedRequest(TaskRequest):
    """An attached worker's. It raises `WorkerLost` if the worker has ended."""

    def __init__(self, store: Store, scope: ClaimScope, keep_alive: KeepAlive) -> None:
        worker = keep_alive.worker
        super().__init__(store, scope, Claimant.of(worker, Amounts()), keep_alive.stalls)
        self.worker_id = worker.id

    def _claim_or_refuse(self) -> Claim:
        return self._claim_for(self._store, self.worker_id)
