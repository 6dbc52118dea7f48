"""A claim from beginning to end: its transaction, and its wait."""

import time
from collections.abc import Awaitable, Callable, Mapping

from planstore import records
from planstore.core import waiting
from planstore.core.claims import choice, dequeue, outcomes
from planstore.core.claims.request import Claimant, Request
from planstore.core.claims.wait_conditions import Work, WorkerNews
from planstore.core.shared_state import SharedState
from planstore.core.watcher import Condition
from planstore.core.workers import heartbeats
from planstore.core.workers.heartbeats import LiveWorker
from planstore.db.database import Database
from planstore.db.retrying import retrying, write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import PlanstoreError
from planstore.records.validation import EncodedJson

#: For the token of each claim to complete, its evidence.
Completions = Mapping[str, EncodedJson | None]
Attempt = Callable[[], list[records.Claim]]


class Claimer:
    """Serves one request, and waits up to `wait` seconds for it."""

    #: As the last attempt found it.
    _worker: LiveWorker
    #: As `Choice.must_drain`.
    must_drain = False

    def __init__(
        self, database: Database, shared: SharedState, request: Request, *, wait: float = 0
    ) -> None:
        self._database, self._shared, self._request = database, shared, request
        self._deadline = time.monotonic() + wait
        self._will_wait = wait > 0

    def claim(self) -> list[records.Claim]:
        """The claims. If time runs out there are none, or for a task by name, a `Refusal`."""
        if (claims := self.attempt()) or not self._will_wait:
            return claims
        found = waiting.wait(self._shared.watcher, self.conditions(), self.attempt, self._deadline)
        return found or self._last_attempt()

    async def claim_async(
        self, run: Callable[[Attempt], Awaitable[list[records.Claim]]]
    ) -> list[records.Claim]:
        """`claim`, for a coroutine. `run` makes an attempt where it cannot block the loop."""
        if (claims := await run(self.attempt)) or not self._will_wait:
            return claims
        found = await waiting.wait_async(
            self._shared.watcher, self.conditions(), lambda: run(self.attempt), self._deadline
        )
        return found or await run(self._last_attempt)

    def attempt(self, completing: Completions | None = None) -> list[records.Claim]:
        """Claim what there is, in one transaction. It first completes the claims `completing`."""
        return retrying(self._database, lambda: self._attempt(completing or {}))

    def give_back(self, claims: list[records.Claim]) -> None:
        """Release claims whose caller has gone, or failing that, have the next claim do it."""
        if tokens := [claim.token for claim in claims]:
            try:
                write_retrying(self._database, outcomes.release_unreceived, tokens)
            except PlanstoreError:
                self._shared.unreceived.add(self._request.worker_id, tokens)

    def conditions(self) -> list[Condition]:
        """What to wait for after an attempt, before the next."""
        news = WorkerNews(self._worker.id, self._worker.stale_after, self._shared.unreceived)
        return [self._work(), news]

    def _last_attempt(self) -> list[records.Claim]:
        """It takes no lock unless it sees work, or owes a `Refusal`."""
        if self._request.scope.task_id is None and not Work.look(self._database, [self._work()]):
            return []
        self._will_wait = False
        return self.attempt()

    def _work(self) -> Work:
        claimant = Claimant.of(self._worker, self._request.reservation)
        return Work(claimant, self._request.scope, self._shared.fruitless_searches)

    def _attempt(self, completing: Completions) -> list[records.Claim]:
        unreceived, worker_id = self._shared.unreceived, self._request.worker_id
        to_release, claims = unreceived.of(worker_id), []
        try:
            with self._database.write() as tx:
                claims = self._claim(tx, to_release, completing)
                heartbeats.beat_again_if_slow(tx, worker_id)
        except BaseException:
            unreceived.add(worker_id, (claim.token for claim in claims))
            raise
        if not self._database.joined:  # A transaction around us may yet undo the release.
            unreceived.clear(to_release)
        return claims

    def _claim(
        self, tx: Transaction, to_release: list[str], completing: Completions
    ) -> list[records.Claim]:
        request = self._request
        # These are sent before any reply is asked for, so that they share their round trips.
        beat = heartbeats.send_beat(tx, request.worker_id, assigned_task_pk=None)
        outcomes.release_unreceived(tx, to_release)
        completion = outcomes.begin_completing(tx, completing)
        started = dequeue.start_if_no_rule_applies(tx, request)

        self._worker = beat.worker(to_claim=True)
        if completion:
            completion.finish()
        claims = dequeue.make_claims(tx, started.all() if started else [], self._worker, request)
        other_plans_may_have_more = request.scope.plan_id is None and len(claims) < request.limit
        if not claims or other_plans_may_have_more:
            rest = request._replace(limit=request.limit - len(claims))
            if claims and request.has_jobs is not None:
                rest = rest._replace(has_jobs=True)
            claims += self._claim_under_rules(tx, rest)
        return claims

    def _claim_under_rules(self, tx: Transaction, request: Request) -> list[records.Claim]:
        _, plan_id, task_id = request.scope
        if plan_id is None or task_id is None:
            searches = self._shared.fruitless_searches if self._will_wait else None
            claims, self.must_drain = choice.choose(tx, request, self._worker, searches)
            return claims
        try:
            return choice.take(tx, request, self._worker, plan_id, task_id)
        except choice.Refusal:
            if self._will_wait:
                return []
            raise
