"""What attempts add up to, and how full a budget is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from planstore import Attempt, AttentionItem, AttentionKind, Budget, ClaimOutcome, SpendTotal, Task
from planstore.display import units

if TYPE_CHECKING:
    from planstore import Store


@dataclass(frozen=True)
class Work:
    """A number of attempts, with their time and their known cost."""

    attempts: int
    time: timedelta
    cost_usd: Decimal | None

    @classmethod
    def of(cls, attempts: Collection[Attempt], since: datetime | None = None) -> Self:
        """Add them up. Their time before `since` is left out."""
        time = sum((time_of(each, since) for each in attempts), timedelta())
        costs = [each.cost_usd for each in attempts if each.cost_usd is not None]
        return cls(len(attempts), time, sum(costs, Decimal(0)) if costs else None)

    @property
    def cost(self) -> str:
        """The cost, or nothing if none is known."""
        return "" if self.cost_usd is None else units.dollars(self.cost_usd)

    def __str__(self) -> str:
        parts = (units.count(self.attempts, "attempt"), units.duration(self.time), self.cost)
        return ", ".join(filter(None, parts))


class LostWorkers:
    """Knows when lost workers were last heard from.

    A run that is killed at midnight keeps its claims until the morning, which is no time of work.
    """

    def __init__(self, store: "Store", stuck: Iterable[AttentionItem] = ()) -> None:
        self._get = cache(store.workers.get)
        now, live = datetime.now(UTC), store.workers.list(live=True)
        #: The tasks of all live workers, lost or not.
        self.tasks = [task for worker in live for task in worker.tasks]
        dead = {(i.plan_id, i.task_id) for i in stuck if i.kind == AttentionKind.DEAD_WORKER}
        self._silent = {
            worker.id
            for worker in live
            if now - worker.last_heartbeat > worker.stale_after
            or any((task.plan_id, task.id) in dead for task in worker.tasks)
        }

    def hold(self, task: Task) -> bool:
        """Whether the task's worker has died or gone silent."""
        return task.claimed_by_worker_id in self._silent

    def cut_short(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """The attempts, with each that has lost its worker ending at the last heartbeat."""
        return [self._cut(each) if self._has_lost(each) else each for each in attempts]

    def _has_lost(self, attempt: Attempt) -> bool:
        is_silent = attempt.outcome is None and attempt.worker_id in self._silent
        return is_silent or attempt.outcome == ClaimOutcome.REAPED

    def _cut(self, attempt: Attempt) -> Attempt:
        last = max(self._get(attempt.worker_id).last_heartbeat, attempt.claimed_at)
        return replace(attempt, ended_at=min(last, attempt.ended_at or last))


class Cap(NamedTuple):
    """One of a budget's caps, and how much of it is taken."""

    scope: str
    used: float
    most: float
    amounts: str


def time_of(attempt: Attempt, since: datetime | None = None) -> timedelta:
    """How long an attempt has had its task."""
    start = max(attempt.claimed_at, since or attempt.claimed_at)
    return max((attempt.ended_at or datetime.now(UTC)) - start, timedelta())


def is_done_by(attempt: Attempt) -> bool:
    """Whether the attempt completed its task, and that still stands."""
    return attempt.outcome == ClaimOutcome.COMPLETED and not attempt.thrown_away


def outcome_of(attempt: Attempt) -> str:
    """How the attempt has ended, in a word."""
    if attempt.outcome is None:
        return "silent_worker" if attempt.ended_at else "running"
    was_undone = attempt.outcome == ClaimOutcome.COMPLETED and attempt.thrown_away
    return "reopened" if was_undone else attempt.outcome


def thrown_away_by_task(
    attempts: Iterable[Attempt], since: datetime | None
) -> list[tuple[Work, Attempt]]:
    """For each task, the costliest first: the work that was thrown away, and its last attempt."""
    of_task: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda each: each.attempt):
        if attempt.thrown_away:
            of_task[attempt.plan_id, attempt.task_id].append(attempt)
    totals = [(Work.of(found, since), found[-1]) for found in of_task.values()]
    return sorted(totals, key=lambda each: (each[0].cost_usd or 0, each[0].time), reverse=True)


def costliest_first(totals: Mapping[Any, SpendTotal]) -> dict[Any, SpendTotal]:
    """A summary of spend, by cost and then by tokens."""

    def size(key: Any) -> tuple[Decimal, int]:
        total = totals[key]
        return total.cost_usd or Decimal(0), total.input_tokens + total.output_tokens

    return {key: totals[key] for key in sorted(totals, key=size, reverse=True)}


def caps(budgets: Iterable[Budget], slugs: Mapping[str | None, str]) -> Iterator[Cap]:
    """Each budget's cap in dollars, and its cap in tokens."""
    for budget in budgets:
        period = f"each {budget.period}" if budget.period else "in total"
        scope = ", ".join(filter(None, (budget.provider, slugs.get(budget.plan_id), period)))
        if budget.usd is not None:
            amounts = f"{units.dollars(budget.spent_usd)} of {units.dollars(budget.usd)}"
            if budget.assumed_usd:
                amounts += f", {units.dollars(budget.assumed_usd)} assumed for unknown costs"
            if budget.held_usd:
                amounts += f", {units.dollars(budget.held_usd)} held"
            used = float(budget.spent_usd + budget.assumed_usd + budget.held_usd)
            yield Cap(scope, used, float(budget.usd), amounts)
        if budget.tokens is not None:
            amounts = f"{budget.spent_tokens:,} of {budget.tokens:,} tokens"
            if budget.held_tokens:
                amounts += f", {budget.held_tokens:,} held"
            yield Cap(scope, budget.spent_tokens + budget.held_tokens, budget.tokens, amounts)
