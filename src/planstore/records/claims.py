"""Claims: one for each attempt at a task."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Protocol

from planstore.records.tasks import Task


class ClaimOutcome(StrEnum):
    """How a claim ended."""

    COMPLETED = "completed"
    #: It failed, and the task went back to the queue.
    RETRIED = "retried"
    #: It failed, and the task has no retries left.
    FAILED = "failed"
    BLOCKED = "blocked"
    RELEASED = "released"
    DECOMPOSED = "decomposed"
    #: It went back to the queue, to wait for prerequisites.
    SPAWNED = "spawned"
    CANCELLED = "cancelled"
    #: Its worker went silent, or its process ended.
    REAPED = "reaped"
    #: Its worker or session was ended.
    RECLAIMED = "reclaimed"
    #: It was found past its deadline.
    TIMED_OUT = "timed_out"
    #: It reopened work that it was reviewing, and waits for that.
    SENT_BACK = "sent_back"
    #: A task that it depends on was reopened with `cascade`.
    REOPENED = "reopened"
    #: It went back to the queue, and the provider was paused.
    PROVIDER_UNAVAILABLE = "provider_unavailable"
    #: It went back to the queue, to wait for room in a budget.
    OVER_BUDGET = "over_budget"


@dataclass(frozen=True, slots=True)
class Claim:
    """A worker's sole right to a task. It is live until `ended_at`.

    `token` stands in for the claim in any call, so hand it only to whoever may report. It is
    empty in a claim from `claims.list`.

    `reserved_usd` and `reserved_tokens` are what its spend has left of its reservation.
    After its `deadline`, if it has one, the reaper ends it.
    """

    token: str = field(repr=False)
    task: Task
    worker_id: str
    session_id: str
    attempt: int
    claimed_at: datetime
    ended_at: datetime | None
    outcome: ClaimOutcome | None
    reason: str | None
    reserved_usd: Decimal
    reserved_tokens: int
    deadline: datetime | None

    @property
    def task_id(self) -> str:
        """The id of the claimed task."""
        return self.task.id

    @property
    def plan_id(self) -> str:
        """The id of the task's plan."""
        return self.task.plan_id

    @property
    def project_id(self) -> str:
        """The id of the task's project."""
        return self.task.project_id


@dataclass(frozen=True, slots=True)
class Attempt:
    """A claim without its token, so that it is safe to show. A live one has no `outcome`.

    `model` is its worker's, or else that of its last charge. `cost_usd` is the sum of its priced
    charges, and None if it has none. `evidence` is what it completed the task with.

    `checked` is the verdict of its last check. It is None if none ran, or if that one timed out or
    could not start.

    It is `thrown_away` if it failed, overran or was cancelled, if its task has been reopened
    since, or while its task is failed, cancelled or skipped.
    """

    plan_id: str
    task_id: str
    attempt: int
    worker_id: str
    provider: str
    model: str | None
    claimed_at: datetime
    ended_at: datetime | None
    outcome: ClaimOutcome | None
    reason: str | None
    cost_usd: Decimal | None
    evidence: Any = field(hash=False)
    checked: bool | None
    thrown_away: bool


class HasToken(Protocol):
    """A `Claim`, or anything else that has its token."""

    @property
    def token(self) -> str:
        """The claim's token."""
