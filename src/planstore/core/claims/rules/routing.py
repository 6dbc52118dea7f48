"""A task goes only to a worker that fits its `requires`, `providers` and `different_from`.

Tasks with the same `routing` lie together in the queue's index, so a search judges the first of
each and passes over the rest.
"""

from collections.abc import Callable, Sequence

from sqlalchemy import ColumnElement, select

from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.core.spend.amounts import Amounts
from planstore.core.workers import heartbeats
from planstore.db.sql import constant, sealed
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import IS_CLAIMABLE, IS_UNROUTED, UNROUTED
from planstore.records import Explanation, WaitReason

# Asked for in order, since for EXISTS a PostgreSQL with no statistics may read the whole table.
_LAST_ROUTING = (
    select(Task.routing)
    .where(Task.plan_id == Plan.id, IS_CLAIMABLE)
    .order_by(Task.routing.desc())
    .limit(constant(1))
    .correlate(Plan)
    .scalar_subquery()
)
#: Whether the queue of the `Plan` of an enclosing query has a task with a routing.
HAS_ROUTED_TASKS = sealed(constant(UNROUTED) != _LAST_ROUTING)


def _send_live_claimants(tx: Transaction) -> Callable[[], set[Claimant]]:
    """Ask, without waiting, what kinds of worker are live."""
    live = heartbeats.all_live.send(tx)
    return live.into(lambda workers: {Claimant.of(worker, Amounts()) for worker in workers})


def send_providers_for_tasks(
    tx: Transaction, claimant: Claimant
) -> Callable[[Candidate], list[str]]:
    """The claimant's provider. For any worker: those of the live ones that fit, or the task's."""
    if (own := claimant.provider) is not None:
        return lambda task: [own]
    live = _send_live_claimants(tx)

    def providers_for(task: Candidate) -> list[str]:
        fitting = {each.provider for each in live() if each.provider and fits(each, task)}
        return sorted(fitting or task.providers)

    return providers_for


def fits(claimant: Claimant, task: Candidate) -> bool:
    """Whether the task's routing lets the worker take it."""
    return (
        not task.milestone
        and claimant.capabilities.issuperset(task.requires)
        and (not task.providers or claimant.provider in task.providers)
        and claimant.provider not in task.excluded_providers
    )


class RoutingRule(Rule):
    """Stops a task for a worker that does not fit it."""

    never_stops = IS_UNROUTED

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return HAS_ROUTED_TASKS

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        self._live_claimants = _send_live_claimants(tx) if claimant.provider is None else set

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        if (provider := self.claimant.provider) is None:
            return self._why_no_live_worker(task)
        if fits(self.claimant, task):
            return None
        return Explanation(WaitReason.WRONG_WORKER, _who_may_take(task), provider=provider)

    def _why_no_live_worker(self, task: Candidate) -> Explanation | None:
        live = self._live_claimants()
        if not live or any(fits(claimant, task) for claimant in live):
            return None
        message = f"{_who_may_take(task)}, and no live worker fits"
        return Explanation(WaitReason.NO_CAPABLE_WORKER, message)


def _who_may_take(task: Candidate) -> str:
    if task.milestone:
        return "is a milestone"
    if task.providers and set(task.providers) <= set(task.excluded_providers):
        return f"is only for {' or '.join(task.providers)}, which a different_from excludes"
    words = ["needs a worker"]
    if task.providers:
        words.append(f"of {' or '.join(task.providers)}")
    if task.requires:
        words.append(f"with {' and '.join(task.requires)}")
    if task.excluded_providers:
        words.append(f"that is not of {' or '.join(task.excluded_providers)}")
    return " ".join(words)
