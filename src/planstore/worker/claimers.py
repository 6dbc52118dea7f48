"""Claims for an agent that may have no supervisor: `claims.lease` and `worker.claim`.

So they reap first and while they wait, wait out outages, and say why there is no task.
"""

import math
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from planstore.core import waiting
from planstore.core.claims.choice import Refusal
from planstore.core.claims.claimer import Claimer
from planstore.core.claims.request import Claimant, ClaimScope, Request
from planstore.core.claims.wait_conditions import Work
from planstore.core.plans import unfinished
from planstore.core.shared_state import SharedState
from planstore.core.spend.amounts import Amounts
from planstore.core.workers import leases, reaper, recovery, registry
from planstore.core.workers.registry import NewSession, NewWorker
from planstore.db.database import Database
from planstore.db.retrying import retrying, wait_out_outage
from planstore.errors import WorkerLost
from planstore.models.workers import LEASE_ROLE
from planstore.records import Claim, validation
from planstore.records.validation import Duration
from planstore.worker.keep_alive import KeepAlive

DEFAULT_LEASE = 30 * 60
Wait = Duration | Literal["finished"]


class _Finished(Exception):
    """Ends a wait, as nothing more can run."""


class _ReapingClaimer(ABC):
    def __init__(
        self,
        database: Database,
        shared: SharedState,
        scope: ClaimScope,
        claimant: Claimant,
        stalls: reaper.Stalls | None,
    ) -> None:
        database.refuse_waiting("a claim that reaps")
        self._database, self._shared = database, shared
        self._scope, self._claimant, self._stalls = scope, claimant, stalls
        self._knows_earlier_stalls, self._began_at = stalls is not None, time.monotonic()

    def claim(self, wait: Wait, while_waiting: Callable[[], object] | None) -> Claim:
        """A claim, or `NothingToClaim`."""
        ends_when_finished = wait == "finished"
        seconds = math.inf if ends_when_finished else validation.seconds(wait, "wait", endless=True)
        deadline = time.monotonic() + seconds
        on_tick = validation.optional_function(while_waiting, "while_waiting") or (lambda: None)

        def first_attempt() -> Claim | None:
            self._reap()
            return self._attempt()

        def sleep(seconds: float) -> None:
            on_tick()
            time.sleep(seconds)

        def tick() -> None:
            on_tick()
            self._reap()
            if ends_when_finished and self._is_finished():
                raise _Finished

        claim = wait_out_outage(first_attempt, seconds, sleep)
        if claim is None and time.monotonic() < deadline:
            with suppress(_Finished):
                left = deadline - time.monotonic()
                claim = wait_out_outage(lambda: self._wait(deadline, tick), left, sleep)
        if claim is None:
            with self._database.read(snapshot=True) as tx:
                nothing = unfinished.nothing_to_claim(tx, self._scope, self._claimant)
            raise nothing
        return claim

    @abstractmethod
    def _claim_or_refuse(self) -> Claim:
        """One try, which raises a `Refusal` if it gets no task."""

    def _claim_once(self, database: Database, request: Request) -> Claim:
        if claims := Claimer(database, self._shared, request).attempt():
            return claims[0]
        raise Refusal("no task can be claimed")

    def _attempt(self) -> Claim | None:
        with suppress(Refusal):
            return self._claim_or_refuse()
        return None

    def _wait(self, deadline: float, tick: Callable[[], None]) -> Claim | None:
        if self._stalls is None:
            with self._database.read() as tx:
                self._stalls = reaper.Stalls(tx.now, waiting.TICK)
        tick()
        work = Work(self._claimant, self._scope, self._shared.fruitless_searches)
        return waiting.wait(self._shared.watcher, [work], self._attempt, deadline, on_tick=tick)

    def _is_finished(self) -> bool:
        with self._database.read() as tx:
            return not unfinished.going_on(tx, self._scope)

    def _reap(self) -> None:
        database = self._database
        retrying(database, lambda: recovery.recover(database))
        spared = set() if self._knows_earlier_stalls else self._workers_that_may_yet_beat()
        retrying(database, lambda: reaper.reap(database, stalls=self._stalls, spared=spared))

    def _workers_that_may_yet_beat(self) -> set[str]:
        """Sleep or a lock may have just silenced them, so each gets one stale period from now."""
        waited = timedelta(seconds=time.monotonic() - self._began_at)
        periods = recovery.stale_periods_of_live_processes(self._database)
        return {id for id, stale_after in periods.items() if waited < stale_after}


class LeasedClaimer(_ReapingClaimer):
    """Makes a claim with a new worker, whose `stale_after` is the lease."""

    def __init__(
        self, database: Database, shared: SharedState, scope: ClaimScope, new: NewWorker
    ) -> None:
        claimant = Claimant(new.provider, frozenset(new.capabilities))
        super().__init__(database, shared, scope, claimant, None)
        self._new = new

    def _claim_or_refuse(self) -> Claim:
        return retrying(self._database, self._register_and_claim)

    def _register_and_claim(self) -> Claim:
        """A refusal undoes the worker too, so a loop that finds nothing leaves nothing behind."""
        session = NewSession(LEASE_ROLE, socket.gethostname() or None, None)
        with self._database.transaction() as together:
            with together.write() as tx:
                session_id = registry.create_session(tx, session).id
                worker = registry.create_worker(tx, session_id, self._new)
            request = Request(worker.id, self._scope, token_suffix=leases.TOKEN_SUFFIX)
            return self._claim_once(together, request)


class AttachedClaimer(_ReapingClaimer):
    """Makes a claim for an attached worker, which attaches again if it has been reaped."""

    def __init__(
        self,
        keep_alive: KeepAlive,
        scope: ClaimScope,
        time_limit: timedelta | None,
    ) -> None:
        claimant = Claimant.of(keep_alive.worker, Amounts())
        super().__init__(keep_alive.database, keep_alive.shared, scope, claimant, keep_alive.stalls)
        self._keep_alive, self._time_limit = keep_alive, time_limit

    def _claim_or_refuse(self) -> Claim:
        while True:
            worker_id = self._keep_alive.worker.id
            try:
                request = Request(worker_id, self._scope, time_limit=self._time_limit)
                return self._claim_once(self._database, request)
            except WorkerLost:
                if not self._keep_alive.replace_if_reaped(worker_id):
                    raise
