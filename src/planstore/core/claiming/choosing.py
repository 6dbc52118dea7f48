"""Chooses the tasks that a worker gets, and makes its claims."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Executable, bindparam, exists, select, update

from planstore import records
from planstore.core import lookups
from planstore.core.claiming.explaining import Obstacles
from planstore.core.claiming.rules import paths
from planstore.core.spend import budget_usage
from planstore.core.tasks import transitions
from planstore.core.workers import pauses
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among, constant, one_of
from planstore.errors import BudgetExceeded, InvalidInput, InvalidState
from planstore.ids import new_token
from planstore.models import Budget, Claim, Plan, Task
from planstore.models.plans import OPEN_BY_NAME
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE, SUCCEEDED, WANTS_RESOURCES
from planstore.records import PlanStatus, WaitReason
from planstore.validation import MAX_INTEGER

_ANY_PRIORITY = -MAX_INTEGER

_TOP_PRIORITY = select(Task.priority).where(IS_CLAIMABLE).order_by(Task.priority.desc()).limit(1)
_IS_DUE = Task.not_before <= bindparam("now")
_OF_PLAN = Task.plan_id == Plan.id
_LIMITS_IN_USE = {
    "has_due": exists().where(_OF_PLAN, _IS_DUE).correlate(Plan),
    "has_resources": exists().where(_OF_PLAN, WANTS_RESOURCES).correlate(Plan),
    "has_budgets": exists().where(Budget.project_id == Plan.project_id),
    "is_paused": pauses.UNTIL.exists(),
}
_PLANS = select(
    Plan.id,
    Plan.project_id,
    Plan.status,
    _TOP_PRIORITY.where(_OF_PLAN).scalar_subquery().label("top_priority"),
    *(in_use.label(name) for name, in_use in _LIMITS_IN_USE.items()),
)
_NAMED_PLAN = _PLANS.where(Plan.id == bindparam("plan"), ~Plan.pruning)
_ACTIVE_PLANS = _PLANS.where(Plan.status == constant(PlanStatus.ACTIVE)).order_by(
    Plan.created_at, Plan.number
)
_ACTIVE_PLANS_OF_PROJECT = _ACTIVE_PLANS.where(Plan.project_id == bindparam("project"))

_IN_PLAN = Task.plan_id == bindparam("plan")
_NEXT_PRIORITY = _TOP_PRIORITY.where(_IN_PLAN, Task.priority < bindparam("floor"))
# SKIP LOCKED, so that claimers do not queue. FOR UPDATE would also skip a task that an
# uncommitted message or edge merely refers to.
_UNLOCKED = select(Task.pk).with_for_update(key_share=True, skip_locked=True)
_END_DELAYS = (
    update(Task).where(among(Task.pk, _UNLOCKED.where(_IN_PLAN, _IS_DUE))).values(not_before=None)
)
_NEXT = (
    _UNLOCKED.where(IS_CLAIMABLE, Task.priority >= bindparam("floor"), Task.resources.is_(None))
    .order_by(*CLAIM_ORDER)
    .limit(bindparam("room"))
)
_START_NEXT = transitions.starting(_NEXT.where(_IN_PLAN))
# The usual claim takes one statement: a plan that uses no limits pays next to nothing for them.
_PLAN_IF_UNLIMITED = select(Plan.id).where(
    Plan.id == bindparam("plan"),
    one_of(Plan.status, OPEN_BY_NAME),
    *(~in_use for in_use in _LIMITS_IN_USE.values()),
)
_START_NEXT_IF_UNLIMITED = transitions.starting(
    _NEXT.where(Task.plan_id == _PLAN_IF_UNLIMITED.scalar_subquery())
)
_THIS_TASK = _UNLOCKED.where(Task.pk == bindparam("task_pk"))
_START_LOCKED = transitions.starting(_THIS_TASK)
_START_IF_UNCHANGED = transitions.starting(
    _THIS_TASK.where(IS_CLAIMABLE, Task.resources.is_not_distinct_from(bindparam("paths")))
)


class Refusal(InvalidState):
    """A task that was asked for by name cannot be claimed now."""


class BudgetRefusal(Refusal, BudgetExceeded):
    """And a budget is why."""


@dataclass(frozen=True, slots=True)
class Request:
    """What a worker asks for. With a `task_id`, it wants that task or the reason why not."""

    worker_id: str
    plan_id: str | None
    project_id: str | None
    hold: budget_usage.Amounts
    limit: int = 1
    task_id: str | None = None


class Picker:
    """Serves one request in one transaction. To `pick`, the worker's row must be locked."""

    def __init__(self, tx: Transaction, request: Request, worker: AnyRow) -> None:
        self._tx, self._request, self._worker = tx, request, worker
        self._claims: list[records.Claim] = []

    def sees_work(self) -> bool:
        """Whether `pick` is worth the write lock."""
        plans = self._plans_with_work()
        if self._request.task_id is not None:
            return bool(self._claimable_task(lock=False))
        return any(self._room(plan, lock=False) and self._has_free_task(plan) for plan in plans)

    def pick(self) -> list[records.Claim]:
        """Make the claims."""
        request = self._request
        if request.plan_id and not request.project_id and not request.task_id:
            queue = {"plan": request.plan_id, "floor": _ANY_PRIORITY, "room": request.limit}
            if self._start(_START_NEXT_IF_UNLIMITED, paused=self._worker.provider, **queue):
                return self._claims
        plans = self._plans_with_work()
        if self._request.task_id is not None:
            self._start(_START_LOCKED, task_pk=self._claimable_task(lock=True).pk)
            return self._claims
        if due := [{"plan": plan.id, "now": self._tx.now} for plan in plans if plan.has_due]:
            self._tx.run_many(_END_DELAYS, due)
            plans = self._plans_with_work()
        self._merge_queues([plan for plan in plans if plan.top_priority is not None])
        return self._claims

    def _plans_with_work(self) -> list[AnyRow]:
        """The plans that may hand out a task, the oldest first."""
        tx, plan_id, project_id = self._tx, self._request.plan_id, self._request.project_id
        when = {"paused": self._worker.provider, "now": tx.now}
        if plan_id is not None:
            plan = tx.first(_NAMED_PLAN, plan=plan_id, **when) or lookups.plan(tx, plan_id)
            if project_id not in (None, plan.project_id):
                lookups.project(tx, project_id)
                raise InvalidInput(f"plan {plan_id!r} is not in project {project_id!r}")
            plans: Sequence[AnyRow] = [plan] if plan.status in OPEN_BY_NAME else []
        elif project_id is None:
            plans = tx.all(_ACTIVE_PLANS, **when)
        elif not (plans := tx.all(_ACTIVE_PLANS_OF_PROJECT, project=project_id, **when)):
            lookups.project(tx, project_id)
        return [p for p in plans if (p.top_priority is not None or p.has_due) and not p.is_paused]

    def _merge_queues(self, plans: list[AnyRow]) -> None:
        """Each plan hands out tasks until another has a better one."""
        turns = sorted((-plan.top_priority, age) for age, plan in enumerate(plans))
        while turns and len(self._claims) < self._request.limit:
            _, age = heapq.heappop(turns)
            plan = plans[age]
            floor = -turns[0][0] + (turns[0][1] < age) if turns else _ANY_PRIORITY
            if not (room := self._room(plan, lock=True)):
                continue
            if plan.has_resources:
                self._start_around_held_paths(plan, floor, room)
            else:
                self._start(_START_NEXT, plan=plan.id, floor=floor, room=room)
            if turns and len(self._claims) < self._request.limit:
                priority = self._tx.scalar(_NEXT_PRIORITY, plan=plan.id, floor=floor)
                if priority is not None:
                    heapq.heappush(turns, (-priority, age))

    def _room(self, plan: AnyRow, *, lock: bool) -> int:
        """How many more of the plan's tasks the request and the budgets allow."""
        room = self._request.limit - len(self._claims)
        if plan.has_budgets:
            scope = budget_usage.Scope(plan.project_id, plan.id, self._worker.provider)
            for budget in budget_usage.matching(self._tx, scope, lock=lock):
                room = min(room, budget_usage.room(budget, self._request.hold))
        return room

    def _has_free_task(self, plan: AnyRow) -> bool:
        if plan.has_due or not plan.has_resources:
            return True
        held = paths.Held(self._tx, plan.project_id, lock=False)
        return any(held.free_tasks(self._tx, plan.id, _ANY_PRIORITY))

    def _start_around_held_paths(self, plan: AnyRow, floor: int, room: int) -> None:
        held = paths.Held(self._tx, plan.project_id, lock=True)
        for task in held.free_tasks(self._tx, plan.id, floor):
            if self._start(_START_IF_UNCHANGED, task_pk=task.pk, paths=task.resources):
                held.add(task)
                if not (room := room - 1):
                    return

    def _claimable_task(self, *, lock: bool) -> AnyRow:
        """The task that was asked for by name, or a `Refusal`."""
        task = lookups.task(self._tx, self._request.plan_id, self._request.task_id, lock=lock)
        if task.status in SUCCEEDED:
            raise Refusal(f"task {task.id!r} cannot be claimed: it is {task.status}")
        plan, provider = lookups.plan(self._tx, task.plan_id), self._worker.provider
        why = Obstacles(self._tx, plan, provider, self._request.hold, lock=lock).of_one(task.pk)
        if why.reason == WaitReason.CLAIMABLE:
            return task
        error = BudgetRefusal if why.reason == WaitReason.OVER_BUDGET else Refusal
        raise error(f"task {task.id!r} cannot be claimed: it {why}")

    def _start(self, statement: Executable, **parameters: object) -> bool:
        """Claim the tasks that a statement starts. False if there were none."""
        tx, worker, (usd, tokens) = self._tx, self._worker, self._request.hold
        holder: dict[str, Any] = {
            "worker_id": worker.id,
            "session_id": worker.session_id,
            "claimed_at": tx.now,
            "reserved_usd": usd,
            "reserved_tokens": tokens,
        }
        rows = []
        for pk, task in transitions.start(tx, statement, worker, **parameters).items():
            own = {"token": new_token(), "attempt": task.attempts, **holder}
            self._claims.append(records.Claim(task=task, **own))
            rows.append({"task_pk": pk, **own})
        tx.insert(Claim, rows)
        return bool(rows)
