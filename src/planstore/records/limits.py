"""Budgets, and the reasons why a task is not running."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum


class BudgetPeriod(StrEnum):
    """A calendar day or month in UTC."""

    DAY = "day"
    MONTH = "month"


@dataclass(frozen=True, slots=True)
class Budget:
    """A cap of `usd`, `tokens` or both, with what counts against it now.

    `spent_usd` and `spent_tokens` are this period's spend, and `held_usd` and `held_tokens` are
    live reservations. Charges of unknown cost count against `usd` too, as `assumed_usd`, which is
    not part of `spent_usd`. A `provider`, `plan_id` or `period` of None means all of them.
    """

    project_id: str
    provider: str | None
    plan_id: str | None
    period: BudgetPeriod | None
    usd: Decimal | None
    tokens: int | None
    spent_usd: Decimal
    spent_tokens: int
    held_usd: Decimal
    held_tokens: int
    assumed_usd: Decimal

    def __str__(self) -> str:
        caps = [f"${self.usd}"] * (self.usd is not None)
        caps += [f"{self.tokens or 0:,} tokens"] * (self.tokens is not None)
        scope = {"a": self.period, "for": self.provider, "in plan": self.plan_id}
        return " ".join([" and ".join(caps), *(f"{k} {v}" for k, v in scope.items() if v)])


class WaitReason(StrEnum):
    """Why a task is where it is. Of those that apply, `plans.explain` gives the first."""

    RUNNING = "running"
    BLOCKED = "blocked"
    FAILED = "failed"
    CANCELLED = "cancelled"
    #: It needs a task that is blocked, failed or cancelled.
    UNREACHABLE = "unreachable"
    #: It has unmet dependencies.
    WAITING = "waiting"
    AWAITING_APPROVAL = "awaiting_approval"
    PLAN_NOT_ACTIVE = "plan_not_active"
    #: Its retry delay, or its `start_after`, has yet to pass.
    NOT_BEFORE = "not_before"
    #: The handler of its last attempt has been told to stop, and has yet to.
    STOPPING = "stopping"
    #: The worker that was asked about does not fit it.
    WRONG_WORKER = "wrong_worker"
    #: Workers are live, but none fits it.
    NO_CAPABLE_WORKER = "no_capable_worker"
    PROVIDER_PAUSED = "provider_paused"
    #: The provider has as many live claims as `workers.set_limit` allows.
    PROVIDER_FULL = "provider_full"
    OVER_BUDGET = "over_budget"
    #: A running task has a path that overlaps one of its `resources`.
    RESOURCE_HELD = "resource_held"
    #: Nothing holds it back.
    CLAIMABLE = "claimable"


@dataclass(frozen=True, slots=True)
class Explanation:
    """A reason, in words and with what it is about.

    `task_ids` are the tasks waited for, the ancestor that makes this one unreachable, or the one
    that holds `resource`, which may be in another plan: `holder_plan_id`. `question` is the task's
    open question, for `tasks.answer`.
    """

    reason: WaitReason
    message: str
    task_ids: tuple[str, ...] = ()
    worker_id: str | None = None
    until: datetime | None = None
    provider: str | None = None
    budget: Budget | None = None
    resource: str | None = None
    holder_plan_id: str | None = None
    question: str | None = None

    def __str__(self) -> str:
        return self.message
