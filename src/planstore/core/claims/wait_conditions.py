"""What a claim with `wait=` waits for, and what else `worker.run` does."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from sqlalchemy import Executable, select

from planstore.core.claims import queues
from planstore.core.claims.endings import LOSSES
from planstore.core.claims.queues import PlanQueue, QueuedTask
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.claims.rules import RULES, ClaimRules
from planstore.core.claims.search import FruitlessSearches, Search
from planstore.core.plans import unfinished
from planstore.core.shared_state import UnreceivedClaims
from planstore.core.spend.amounts import Amounts
from planstore.core.watcher import Condition
from planstore.core.workers import heartbeats
from planstore.db.database import Database
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Claim
from planstore.records import ClaimOutcome


@dataclass(frozen=True)
class Work(Condition):
    """A claim would get a task, or would find that its plan is gone."""

    is_used_up = True

    claimant: Claimant
    scope: ClaimScope
    fruitless: FruitlessSearches = field(compare=False)

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that the claim rules would let through. It takes no lock."""
        by_kind_of_worker: defaultdict[Claimant, list[Self]] = defaultdict(list)
        for each in conditions:
            by_kind_of_worker[each.claimant.without_reservation()].append(each)
        met = []
        with database.read() as tx:
            for claimant, alike in by_kind_of_worker.items():
                look = _Look(tx, claimant, [each.scope for each in alike], alike[0].fruitless)
                met += [each for each in alike if look.finds(each.scope, each.claimant.reservation)]
        return met


@dataclass(frozen=True)
class WorkerNews(Condition):
    """The worker has ended, or has a claim to give back. Looking beats for it."""

    worker_id: str
    stale_after: timedelta
    unreceived: UnreceivedClaims = field(compare=False)

    @property
    def look_interval(self) -> float:
        """Often enough to beat in time."""
        return min(super().look_interval, self.stale_after.total_seconds() / 4)

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those whose worker's next claim has something to find out."""
        live = heartbeats.keep_alive(database, [each.worker_id for each in conditions])
        return [
            each
            for each in conditions
            if each.worker_id not in live or each.unreceived.of(each.worker_id)
        ]


class _Look:
    """All that waiters with one provider and the same capabilities need to know, read once."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        scopes: list[ClaimScope],
        fruitless: FruitlessSearches,
    ) -> None:
        plan_ids = {scope.plan_id for scope in scopes if scope.plan_id is not None}
        self._named = {queue.plan.id: queue for queue in queues.of_plans(tx, claimant, plan_ids)}
        self._active: list[PlanQueue] = []
        if project_ids := {scope.project_id for scope in scopes if scope.plan_id is None}:
            only_project = project_ids.pop() if len(project_ids) == 1 else None
            self._active = queues.of_active_plans(tx, claimant, only_project)
        every_queue = [*self._named.values(), *self._active]
        self._search = Search(tx, claimant, every_queue, lock=False, fruitless=fruitless)

        # A task that is asked for by name may be delayed, and so in no queue.
        self._ready: dict[tuple[str, str], QueuedTask] = {}
        if task_ids := {scope.task_id for scope in scopes if scope.task_id is not None}:
            found = queues.ready_by_id.all(tx, self._named, task_ids)
            self._ready = {(task.plan_id, task.candidate.id): task for task in found}
        plans = {self._named[plan_id].plan: RULES for plan_id, _ in self._ready}
        self._rules_of_ready = ClaimRules(tx, claimant, plans, lock=False)

    def finds(self, scope: ClaimScope, reservation: Amounts) -> bool:
        """Whether a claim would get a task, or find that its plan is gone."""
        self._search.rules.answer_for(reservation)
        self._rules_of_ready.answer_for(reservation)
        if scope.plan_id is None:
            in_scope = (q for q in self._active if scope.project_id in (None, q.plan.project_id))
            return any(map(self._search.has_allowed_task, in_scope))
        if (queue := self._named.get(scope.plan_id)) is None:
            return True
        if scope.task_id is None:
            return self._search.has_allowed_task(queue)
        task = self._ready.get((scope.plan_id, scope.task_id))
        return task is not None and not self._rules_of_ready.why_not(queue.plan, task.candidate)


class _ClaimState(NamedTuple):
    token: str
    outcome: ClaimOutcome | None
    deadline: datetime | None


@query(_ClaimState)
def _states(tokens: Collection[str]) -> Executable:
    return select(*columns_of(_ClaimState, Claim)).where(among(Claim.token, tokens))


@dataclass(frozen=True)
class ClaimIsLost(Condition):
    """Somebody other than its holder has ended or deleted a claim, or it is overdue."""

    token: str = field(repr=False)

    @property
    def look_interval(self) -> float:
        """A handler must know within a second, also while the log is held back."""
        return 0.4

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """The conditions whose claims are surely lost."""
        with database.read() as tx:
            kept = {
                claim.token
                for claim in _states.all(tx, [each.token for each in conditions])
                if claim.outcome not in LOSSES
                if claim.deadline is None or claim.deadline >= tx.now
            }
        return [each for each in conditions if each.token not in kept]


@dataclass(frozen=True)
class Finished(Condition):
    """Nothing more can run in some plans, and no question is open."""

    plans: unfinished.Plans

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that are met. It takes a statement for each, and one round trip."""
        with database.read() as tx:
            replies = {each: unfinished.send_query(tx, each.plans) for each in conditions}
            return [each for each, reply in replies.items() if not reply.all()]
