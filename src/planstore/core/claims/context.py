"""Claims, attempts and a task's context, as callers see them."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Executable, case, false, func, or_, select, true

from planstore import records
from planstore.core.claims import fence
from planstore.core.plans import progress
from planstore.core.tasks import listing, messages, milestones
from planstore.core.tasks.listing import TASK_COLUMNS
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Dependency, Spend, Task, TaskOrigin, Worker
from planstore.models.claims import IS_LAST_COMPLETION, IS_LIVE
from planstore.models.tasks import Listing
from planstore.models.workers import PROVIDER_OF_CLAIM
from planstore.records import ClaimOutcome, TaskStatus

#: After any other outcome, the task is done or goes on from its recorded steps.
_IN_VAIN = (
    ClaimOutcome.RETRIED,
    ClaimOutcome.FAILED,
    ClaimOutcome.TIMED_OUT,
    ClaimOutcome.CANCELLED,
)
_IS_THROWN_AWAY = or_(
    one_of(Claim.outcome, _IN_VAIN),
    one_of(Task.status, (TaskStatus.FAILED, TaskStatus.CANCELLED, TaskStatus.SKIPPED)),
    Claim.attempt <= Task.attempts_before_reopening,
)

_CLAIMS = (
    select(*columns_of(records.Claim, Claim, task=TASK_COLUMNS))
    .join_from(Claim, Task)
    .order_by(Claim.pk)
)


@query(records.Claim)
def claim_by_token(token: str) -> Executable:
    """A claim, live or not."""
    return _CLAIMS.where(Claim.token == token)


@query(records.Claim)
def live_claims_of_worker(worker_id: str) -> Executable:
    """A worker's live claims, oldest first."""
    return _CLAIMS.where(Claim.worker_id == worker_id, IS_LIVE)


@query(records.Claim)
def claims_of_task(task_pk: int) -> Executable:
    """Every claim on a task, oldest first, without its token."""
    columns = columns_of(records.Claim, Claim, task=TASK_COLUMNS, token=constant(""))
    return _CLAIMS.with_only_columns(*columns).where(Claim.task_pk == task_pk)


def _attempts() -> AnySelect:
    # Subqueries, since a planner might serve a join by reading a whole table.
    is_its_worker, is_its_charge = Worker.id == Claim.worker_id, Spend.claim_pk == Claim.pk
    charged_models = select(Spend.model).where(is_its_charge, Spend.model.is_not(None))
    last_charged = charged_models.order_by(Spend.occurred_at.desc(), Spend.id.desc())
    columns = columns_of(
        records.Attempt,
        Claim,
        Task,
        task_id=Task.id,
        provider=PROVIDER_OF_CLAIM,
        model=func.coalesce(
            select(Worker.model).where(is_its_worker).scalar_subquery(),
            last_charged.limit(constant(1)).scalar_subquery(),
        ),
        cost_usd=select(func.sum(Spend.cost_usd)).where(is_its_charge).scalar_subquery(),
        evidence=func.coalesce(Claim.evidence, case((IS_LAST_COMPLETION, Task.evidence))),
        thrown_away=case((_IS_THROWN_AWAY, true()), else_=false()),
    )
    return select(*columns).join_from(Claim, Task)


@query(records.Attempt)
def attempts(task_pk: int) -> Executable:
    """The attempts at a task, the first first."""
    return _attempts().where(Task.pk == task_pk).order_by(Claim.attempt)


@query(records.Attempt, replan=True)
def latest_attempts(plan_ids: Collection[str], since: datetime, limit: int) -> Executable:
    """The attempts in some plans that had not ended by a time, the last first."""
    # The keys come first, so that costs are added up only for the attempts that are returned.
    in_plans = select(Claim.pk).join_from(Claim, Task).where(among(Task.plan_id, plan_ids))
    recent = in_plans.where(IS_LIVE | (Claim.ended_at >= since)).correlate(None)
    latest = recent.order_by(Claim.pk.desc()).limit(limit)
    return _attempts().where(among(Claim.pk, latest)).order_by(Claim.pk.desc())


@query(records.Task, replan=True)
def _dependencies(plan_id: str, task_pk: int) -> Executable:
    direct = select(Dependency.depends_on_pk).where(Dependency.task_pk == task_pk)
    work = milestones.work_behind(plan_id, among(Task.pk, direct), milestones.stands_for_others)
    pks = select(work.c.pk).where(~work.c.is_milestone, ~work.c.is_decomposed)
    return select(*listing.TASK_COLUMNS).where(among(Task.pk, pks)).order_by(Task.pk)


@query(records.Task)
def _filed(plan_id: str, task_pk: int) -> Executable:
    its_id = select(Task.id).where(Task.pk == task_pk).correlate(None).scalar_subquery()
    is_by_hand = (Task.origin == constant(TaskOrigin.PLAN)) & (
        Task.listing == constant(Listing.UNLISTED)
    )
    children = select(*TASK_COLUMNS).where(Task.plan_id == plan_id, Task.parent_task_id == its_id)
    return children.where(is_by_hand)


def of_claim(tx: Transaction, token: str) -> records.TaskContext:
    """The context of a live claim."""
    claim = fence.read(tx, token)
    return of_task(tx, claim.plan_id, claim.task_pk)


def of_task(tx: Transaction, plan_id: str, task_pk: int) -> records.TaskContext:
    """The context of a task, claimed or not."""
    # These are sent before any reply is asked for, so that they share a round trip.
    task = listing.by_keys.send(tx, [task_pk])
    plan = progress.by_id.send(tx, plan_id)
    dependencies = _dependencies.send(tx, plan_id, task_pk)
    its_attempts = attempts.send(tx, task_pk)
    its_messages = messages.of_task.send(tx, task_pk)
    filed = _filed.send(tx, plan_id, task_pk)
    return records.TaskContext(
        task.all()[0],
        plan.all()[0],
        tuple(dependencies.all()),
        tuple(its_attempts.all()),
        tuple(its_messages.all()),
        tuple(sorted(filed.all(), key=lambda child: (child.created_at, child.id))),
    )
