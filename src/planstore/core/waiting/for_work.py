"""What a claim with `wait=` waits for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self

from planstore.core.claiming import queues
from planstore.core.claiming.fruitless_searches import FruitlessSearches
from planstore.core.claiming.queues import PlanQueue, Queues
from planstore.core.claiming.request import Claimant, ClaimScope
from planstore.core.claiming.rules import RULES, ClaimRules
from planstore.core.claiming.unreceived_tokens import UnreceivedClaims
from planstore.core.waiting.watcher import LOOK_INTERVAL, Condition
from planstore.core.workers import heartbeats
from planstore.db.database import Database
from planstore.db.transaction import Transaction


@dataclass(frozen=True)
class Work(Condition):
    """A claim would get a task, or would find that its plan is gone."""

    is_used_up = True

    claimant: Claimant
    scope: ClaimScope
    searches: FruitlessSearches = field(compare=False)

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that the claim rules would let through. It takes no lock."""
        by_claimant: defaultdict[Claimant, list[Self]] = defaultdict(list)
        for each in conditions:
            by_claimant[each.claimant].append(each)
        met = []
        with database.read() as tx:
            for claimant, alike in by_claimant.items():
                scopes = {each.scope for each in alike}
                found = set(_with_work(tx, claimant, scopes, alike[0].searches))
                met += [each for each in alike if each.scope in found]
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
        return min(LOOK_INTERVAL, self.stale_after.total_seconds() / 4)

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those whose worker's next claim has something to find out."""
        live = heartbeats.keep_alive(database, [each.worker_id for each in conditions])
        return [
            each
            for each in conditions
            if each.worker_id not in live or each.unreceived.of(each.worker_id)
        ]


def _with_work(
    tx: Transaction, claimant: Claimant, scopes: Collection[ClaimScope], searches: FruitlessSearches
) -> Iterator[ClaimScope]:
    plan_ids = {scope.plan_id for scope in scopes if scope.plan_id is not None}
    named = {queue.plan.id: queue for queue in queues.of_plans(tx, claimant, plan_ids)}
    active = _active_queues(tx, claimant, [scope for scope in scopes if scope.plan_id is None])
    whole_plans = [named[t.plan_id] for t in scopes if t.plan_id in named and t.task_id is None]
    looked_at = Queues(tx, claimant, [*whole_plans, *active], lock=False, searches=searches)
    allowed_tasks = _allowed_named_tasks(tx, claimant, scopes, named)
    for scope in scopes:
        if scope.plan_id is None:
            in_scope = (q for q in active if scope.project_id in (None, q.plan.project_id))
            is_met = any(map(looked_at.has_allowed_task, in_scope))
        elif scope.plan_id not in named:
            is_met = True
        elif scope.task_id is None:
            is_met = looked_at.has_allowed_task(named[scope.plan_id])
        else:
            is_met = (scope.plan_id, scope.task_id) in allowed_tasks
        if is_met:
            yield scope


def _active_queues(
    tx: Transaction, claimant: Claimant, scopes: list[ClaimScope]
) -> list[PlanQueue]:
    project_ids = {scope.project_id for scope in scopes}
    if not project_ids:
        return []
    return queues.of_active_plans(
        tx, claimant, project_ids.pop() if len(project_ids) == 1 else None
    )


def _allowed_named_tasks(
    tx: Transaction, claimant: Claimant, scopes: Collection[ClaimScope], named: dict[str, PlanQueue]
) -> set[tuple[str, str]]:
    wanted = {(t.plan_id, t.task_id) for t in scopes if t.plan_id in named and t.task_id}
    if not wanted:
        return set()
    plan_ids, task_ids = map(set, zip(*wanted, strict=True))
    found = queues.ready_tasks.all(tx, plan_ids, task_ids)
    ready = [(named[t.plan_id].plan, t) for t in found if (t.plan_id, t.id) in wanted]
    rules = ClaimRules(tx, claimant, {plan: RULES for plan, _ in ready}, lock=False)
    return {(plan.id, task.id) for plan, task in ready if not rules.why_not(plan, task)}
