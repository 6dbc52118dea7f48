"""Chooses the tasks that a worker gets, and makes its claims."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, insert, select

from planstore import records
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, constant
from planstore.errors import InvalidInput, InvalidState
from planstore.ids import new_token
from planstore.models import Claim, Plan, Task
from planstore.models.tasks import CLAIM_ORDER, IS_READY, QUEUED
from planstore.records import PlanStatus, TaskStatus
from planstore.repositories import lookups, transitions
from planstore.validation import MAX_INTEGER

#: A plan that is asked by name hands out tasks in these statuses.
OPEN_BY_NAME = (PlanStatus.DRAFT, PlanStatus.ACTIVE)

_TOP_PRIORITY = select(Task.priority).where(IS_READY).order_by(Task.priority.desc()).limit(1)
_PLANS = select(
    Plan.id,
    Plan.project_id,
    Plan.status,
    _TOP_PRIORITY.where(Task.plan_id == Plan.id).scalar_subquery().label("top_priority"),
)
_NAMED_PLAN = _PLANS.where(Plan.id == bindparam("plan"))
_ACTIVE_PLANS = _PLANS.where(Plan.status == constant(PlanStatus.ACTIVE)).order_by(
    Plan.created_at, Plan.number
)
_ACTIVE_PLANS_OF_PROJECT = _ACTIVE_PLANS.where(Plan.project_id == bindparam("project"))
_NEXT_PRIORITY = _TOP_PRIORITY.where(
    Task.plan_id == bindparam("plan"), Task.priority < bindparam("floor")
)
_START_NEXT = transitions.starting(
    select(Task.pk)
    .where(Task.plan_id == bindparam("plan"), IS_READY, Task.priority >= bindparam("floor"))
    .order_by(*CLAIM_ORDER)
    .limit(bindparam("room"))
    .with_for_update(key_share=True, skip_locked=True)
)
_START_ONE = transitions.starting(select(Task.pk).where(Task.pk == bindparam("task_pk")))
_INSERT = insert(Claim).inline()


class Refused(InvalidState):
    """A task that was asked for by name cannot be claimed now."""


@dataclass(frozen=True, slots=True)
class Request:
    """What a worker asks for. With a `task_id`, it wants that task or the reason why not."""

    worker_id: str
    plan_id: str | None
    project_id: str | None
    limit: int = 1
    task_id: str | None = None


def looks_possible(tx: Transaction, request: Request) -> bool:
    """Whether `pick` is worth the write lock."""
    lookups.live_worker(tx, request.worker_id)
    plans = _plans_with_work(tx, request)
    if request.task_id is None:
        return bool(plans)
    task = lookups.task(tx, request.plan_id, request.task_id)
    return _refusal(tx, task) is None


def pick(tx: Transaction, request: Request, worker: AnyRow) -> list[records.Claim]:
    """Claim tasks for a worker whose row is locked."""
    plans = _plans_with_work(tx, request)
    if request.task_id is None:
        started = _start_best(tx, plans, worker, request.limit)
    else:
        task = lookups.task(tx, request.plan_id, request.task_id, lock=True)
        if reason := _refusal(tx, task):
            raise Refused(f"task {task.id!r} cannot be claimed: {reason}")
        started = transitions.start(tx, _START_ONE, worker, task_pk=task.pk)
    claims = {
        pk: records.Claim(new_token(), task, worker.id, worker.session_id, task.attempts, tx.now)
        for pk, task in started.items()
    }
    rows = [
        {
            "token": claim.token,
            "task_pk": pk,
            "attempt": claim.attempt,
            "worker_id": claim.worker_id,
            "session_id": claim.session_id,
            "claimed_at": claim.claimed_at,
        }
        for pk, claim in claims.items()
    ]
    tx.run_many(_INSERT, rows)
    return list(claims.values())


def _plans_with_work(tx: Transaction, request: Request) -> list[AnyRow]:
    """The plans that may hand out a task, the oldest first."""
    if request.plan_id is not None:
        plan = tx.first(_NAMED_PLAN, plan=request.plan_id) or lookups.plan(tx, request.plan_id)
        if request.project_id not in (None, plan.project_id):
            lookups.project(tx, request.project_id)
            raise InvalidInput(f"plan {plan.id!r} is not in project {request.project_id!r}")
        plans: Sequence[AnyRow] = [plan] if plan.status in OPEN_BY_NAME else []
    elif request.project_id is not None:
        plans = tx.all(_ACTIVE_PLANS_OF_PROJECT, project=request.project_id)
        if not plans:
            lookups.project(tx, request.project_id)
    else:
        plans = tx.all(_ACTIVE_PLANS)
    return [plan for plan in plans if plan.top_priority is not None]


def _start_best(
    tx: Transaction, plans: list[AnyRow], worker: AnyRow, limit: int
) -> dict[int, records.Task]:
    """Merge the plans' queues: each hands out tasks until another has a better one."""
    started: dict[int, records.Task] = {}
    turns = sorted((-plan.top_priority, age) for age, plan in enumerate(plans))
    while turns and len(started) < limit:
        _, age = heapq.heappop(turns)
        floor = -turns[0][0] + (turns[0][1] < age) if turns else -MAX_INTEGER
        scope = {"plan": plans[age].id, "floor": floor}
        started |= transitions.start(tx, _START_NEXT, worker, room=limit - len(started), **scope)
        if turns and len(started) < limit:
            priority = tx.scalar(_NEXT_PRIORITY, **scope)
            if priority is not None:
                heapq.heappush(turns, (-priority, age))
    return started


def _refusal(tx: Transaction, task: AnyRow) -> str | None:
    """Why a task cannot be claimed now, if there is a reason."""
    if task.status == TaskStatus.READY_PENDING_APPROVAL:
        return "it awaits approval; see tasks.approve()"
    if task.status not in QUEUED:
        return f"it is {task.status}"
    if task.unmet_dependencies:
        return f"it waits for {task.unmet_dependencies} of its dependencies"
    plan = lookups.plan(tx, task.plan_id)
    return None if plan.status in OPEN_BY_NAME else f"its plan is {plan.status}"
