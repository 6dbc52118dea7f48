"""Claims one task, for a shell or for an attached worker."""

import math
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from planstore.core.claiming.choosing import Refusal
from planstore.core.claiming.request import Claimant, ClaimScope
from planstore.core.waiting import loops
from planstore.core.waiting.for_work import Work
from planstore.core.waiting.watcher import Condition
from planstore.core.workers import leases
from planstore.db.retrying import retrying
from planstore.operations import no_task
from planstore.operations.held_claim import HeldClaim
from planstore.operations.no_task import NoTask
from planstore.records import Claim
from planstore.store import Store


def with_lease(
    store: Store,
    scope: ClaimScope,
    provider: str,
    capabilities: Sequence[str],
    lease: timedelta,
    wait: timedelta | None,
) -> HeldClaim | NoTask:
    """Claim for a new worker, which lives for `lease` after each use of the token.

    With a `wait` of None, it waits until the plans are finished.
    """

    def attempt() -> Claim:
        # A refusal undoes the worker too, so a loop that finds nothing leaves nothing behind.
        with store.transaction() as tx:
            session = tx.sessions.create(leases.SESSION_ROLE, host=socket.gethostname() or None)
            worker = tx.workers.create(
                session.id, provider, capabilities=capabilities, stale_after=lease
            )
            return _claim_or_refuse(tx, worker.id, scope)

    claimant = Claimant(provider, frozenset(capabilities))
    return _claim(store, scope, claimant, lambda: retrying(store._db, attempt), wait)


def for_worker(
    store: Store,
    scope: ClaimScope,
    worker_id: str,
    claimant: Claimant,
    wait: timedelta,
    while_waiting: Callable[[], None],
) -> HeldClaim | NoTask:
    """Claim for a worker that something else keeps alive. `while_waiting` may raise, to give up."""

    def attempt() -> Claim:
        return _claim_or_refuse(store, worker_id, scope)

    return _claim(store, scope, claimant, attempt, wait, while_waiting)


def _claim(
    store: Store,
    scope: ClaimScope,
    claimant: Claimant,
    claim_or_refuse: Callable[[], Claim],
    wait: timedelta | None,
    while_waiting: Callable[[], None] = lambda: None,
) -> HeldClaim | NoTask:
    """It reaps first, and while it waits, since there may be no supervisor to do that."""

    def attempt() -> HeldClaim | NoTask | None:
        with suppress(Refusal):
            return HeldClaim(store, claim_or_refuse())
        if wait is None and (why := no_task.explain(store, scope, claimant)).finished:
            return why
        return None

    def reap() -> None:
        while_waiting()
        store.workers.recover()
        store.workers.reap()

    deadline = math.inf if wait is None else time.monotonic() + wait.total_seconds()
    reap()
    found = attempt()
    if found is None and time.monotonic() < deadline:
        conditions: list[Condition] = [Work(claimant, scope, store._shared.fruitless_searches)]
        if wait is None:
            conditions.append(no_task.finished_condition(store, scope))
        found = loops.wait(store._shared.watcher, conditions, attempt, deadline, on_tick=reap)
    return found or no_task.explain(store, scope, claimant)


def _claim_or_refuse(store: Store, worker_id: str, scope: ClaimScope) -> Claim:
    project_id, plan_id, task_id = scope
    if plan_id is not None and task_id is not None:
        return store.claims.take(worker_id, plan_id, task_id, project_id=project_id)
    if claim := store.claims.next(worker_id, plan_id, project_id=project_id):
        return claim
    raise Refusal("no task can be claimed")
