"""Chooses a worker's tasks where a claim rule applies, or where several plans compete."""

import heapq
from typing import NamedTuple

from planstore import records
from planstore.core import locks, lookups
from planstore.core.claims import dequeue, explanations, outages, queues
from planstore.core.claims.queues import ANY_PRIORITY, PlanQueue
from planstore.core.claims.request import Claimant, Request
from planstore.core.claims.rules import delay
from planstore.core.claims.rules.rule import Candidate
from planstore.core.claims.rules.setback import SetbackRule
from planstore.core.claims.search import FruitlessSearches, Search
from planstore.core.lookups import PlanRow
from planstore.core.tasks.transitions import StartedTask
from planstore.core.workers.heartbeats import LiveWorker
from planstore.db.transaction import Transaction
from planstore.errors import BudgetExceeded, InvalidState
from planstore.models.tasks import REAPINGS_BEFORE_ALONE
from planstore.records import WaitReason
from planstore.records.tasks import SUCCEEDED


class Refusal(InvalidState):
    """A task that was asked for by name cannot be claimed now."""


class BudgetRefusal(Refusal, BudgetExceeded):
    """A refusal because of a budget."""


class _Turn(NamedTuple):
    """A plan's place in line. The lowest goes first: the highest priority, then the oldest plan."""

    negated_priority: int
    rank_by_age: int

    def lowest_priority_before(self, rival: "_Turn") -> int:
        """The lowest priority at which this plan's tasks still go before the rival's best."""
        rivals_priority = -rival.negated_priority
        wins_ties = self.rank_by_age < rival.rank_by_age
        return rivals_priority if wins_ties else rivals_priority + 1


class Choice(NamedTuple):
    """What a worker gets."""

    claims: list[records.Claim]
    #: The next task in line runs alone, so a loop must let its jobs end.
    must_drain: bool = False


def runs_alone(task: Candidate | records.Task) -> bool:
    """Whether it may be what kills its worker, and so must not take other jobs with it."""
    return task.reclaim_count >= REAPINGS_BEFORE_ALONE


def choose(
    tx: Transaction, request: Request, worker: LiveWorker, fruitless: FruitlessSearches | None
) -> Choice:
    """Claim the best tasks that the rules allow, for a worker whose row is locked."""
    claimant = Claimant.of(worker, request.reservation)
    found = _queues_in_scope(tx, request, claimant)
    if due := [queue.plan.id for queue in found if queue.has_due_tasks]:
        delay.queue_due_tasks(tx, due)
        found = _queues_in_scope(tx, request, claimant)
    search = Search(tx, claimant, found, lock=True, fruitless=fruitless)
    chooser = _Chooser(tx, request, worker, search)
    set_back = [
        queue.plan.id for queue in found if SetbackRule in queue.rules and not request.in_order
    ]
    outages_of = dict(outages.passed_over.all(tx, set_back, worker.provider) if set_back else ())
    for most in sorted({0, *outages_of.values()}):  # The more outages a task has met, the later.
        chooser.choose_from(found, {pk for pk, count in outages_of.items() if count > most})
    return Choice(chooser.claims, chooser.must_drain)


def take(
    tx: Transaction, request: Request, worker: LiveWorker, plan_id: str, task_id: str
) -> list[records.Claim]:
    """Claim one task by name, or raise a `Refusal` that says why not."""
    locks.wait_for_sync(tx, plan_id)
    plan = lookups.plan_in(tx, request.scope.project_id, plan_id)
    task = lookups.task(tx, plan_id, task_id, lock=True)
    if task.status in SUCCEEDED:
        raise Refusal(f"task {task_id!r} cannot be claimed: it is {task.status}")
    claimant = Claimant.of(worker, request.reservation)
    why = explanations.explain_task(tx, plan, claimant, task.pk, lock=True)
    if why.reason != WaitReason.CLAIMABLE:
        refusal = BudgetRefusal if why.reason == WaitReason.OVER_BUDGET else Refusal
        raise refusal(f"task {task_id!r} cannot be claimed: it {why}")
    started = dequeue.start_locked.all(tx, task.pk, worker.id, tx.now)
    return dequeue.make_claims(tx, started, worker, request)


def _queues_in_scope(tx: Transaction, request: Request, claimant: Claimant) -> list[PlanQueue]:
    project_id, plan_id, _ = request.scope
    if plan_id is None:
        found = queues.of_active_plans(tx, claimant, project_id)
        if not found and project_id is not None:
            lookups.project(tx, project_id)
    else:
        found = queues.of_plans(tx, claimant, [plan_id])
        if not found or project_id not in (None, found[0].plan.project_id):
            lookups.plan_in(tx, project_id, plan_id)
    return found


class _Chooser:
    """Each plan hands out tasks until another has a better one."""

    def __init__(
        self, tx: Transaction, request: Request, worker: LiveWorker, search: Search
    ) -> None:
        self._tx, self._request, self._worker, self._search = tx, request, worker, search
        self._is_for_loop = request.has_jobs is not None
        self.claims: list[records.Claim] = []
        self.must_drain = False

    def choose_from(self, oldest_first: list[PlanQueue], passed_over: set[int]) -> None:
        turns = sorted(
            _Turn(-priority, rank)
            for rank, queue in enumerate(oldest_first)
            if (priority := self._search.top_priority(queue)) is not None
        )
        while turns and len(self.claims) < self._request.limit:
            turn = heapq.heappop(turns)
            queue = oldest_first[turn.rank_by_age]
            if not self._room(queue):
                continue
            lowest_priority = turn.lowest_priority_before(turns[0]) if turns else ANY_PRIORITY
            if queue.needs_search:
                self._claim_one_by_one(queue, lowest_priority, passed_over)
            else:
                self._claim_front(queue, lowest_priority)
            if turns and self._room(queue):
                priority = self._search.highest_priority_below(queue, lowest_priority)
                if priority is not None:
                    heapq.heappush(turns, _Turn(-priority, turn.rank_by_age))

    def _room(self, queue: PlanQueue) -> int:
        if self.must_drain or (
            self._is_for_loop and self.claims and runs_alone(self.claims[0].task)
        ):
            return 0
        return min(self._request.limit - len(self.claims), self._search.room(queue))

    def _claim_front(self, queue: PlanQueue, lowest_priority: int) -> None:
        tx, plan, limit = self._tx, queue.plan, self._room(queue)
        started = dequeue.start_front_of_queue.all(
            tx, plan.id, lowest_priority, limit, self._worker.id, tx.now
        )
        self._claim(plan, started)

    def _claim_one_by_one(
        self, queue: PlanQueue, lowest_priority: int, passed_over: set[int]
    ) -> None:
        tx, plan = self._tx, queue.plan
        for task in self._search.allowed_tasks(queue, lowest_priority):
            if task.pk in passed_over:
                continue
            would_share = self._request.has_jobs or (self._is_for_loop and self.claims)
            if would_share and runs_alone(task.candidate):
                self.must_drain = True
                return
            started = dequeue.start_if_unchanged.all(
                tx,
                task.pk,
                plan.id,
                task.routing,
                task.needs,
                queue.rule_bits,
                self._worker.id,
                tx.now,
            )
            self._claim(plan, started)
            is_being_synced = not started and not locks.try_sync_lock.one(tx, plan.id)
            if is_being_synced or not self._room(queue):
                return

    def _claim(self, plan: PlanRow, started: list[StartedTask]) -> None:
        claims = dequeue.make_claims(self._tx, started, self._worker, self._request)
        for claim in claims:
            self._search.rules.count_claim(plan, claim.task)
        self.claims += claims
