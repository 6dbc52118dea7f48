"""The statements that take tasks from a queue, and the claims that are made for them.

They skip locked tasks, so that claimers do not queue behind each other.
"""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Executable, Text, and_, case, false, select, type_coerce

from planstore import records
from planstore.core import locks
from planstore.core.claims import queues
from planstore.core.claims.request import Request
from planstore.core.claims.rules import RULES, delay
from planstore.core.claims.rules.routing import HAS_ROUTED_TASKS
from planstore.core.claims.rules.rule import ClaimantSql
from planstore.core.tasks import transitions
from planstore.core.tasks.transitions import StartedTask
from planstore.core.workers.heartbeats import LiveWorker
from planstore.db.ids import new_token
from planstore.db.sql import AnySelect, constant, sealed
from planstore.db.statements import Limit, Pending, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Plan, Task, Worker
from planstore.models.tasks import CLAIM_ORDER, IS_CLAIMABLE
from planstore.records import validation
from planstore.records.validation import EncodedJson

# FOR UPDATE would also skip a task that an uncommitted message or edge merely refers to.
_UNLOCKED = select(Task.pk).with_for_update(key_share=True, skip_locked=True)
# A task that needs judging may have joined the queue since the rules were found not to apply.
_NEEDS_NO_JUDGING = [rule.never_stops for rule in RULES if rule.never_stops is not None]


def _queue_of(plan: AnySelect) -> AnySelect:
    """The queued tasks of the one `Plan` that a query finds, unless that is being synced."""
    plan_id = plan.with_only_columns(case((locks.is_free_of_sync(Plan.id), Plan.id)))
    in_queue = (Task.plan_id == plan_id.scalar_subquery()) & IS_CLAIMABLE
    return _UNLOCKED.where(in_queue, *_NEEDS_NO_JUDGING)


def _front_of(plan: AnySelect, limit: int) -> AnySelect:
    return _queue_of(plan).order_by(*CLAIM_ORDER).limit(limit)


def _plan_without_rules(which: ColumnElement[bool], worker_id: str, now: datetime) -> AnySelect:
    provider = select(Worker.provider).where(Worker.id == worker_id).scalar_subquery()
    claimant = ClaimantSql(provider, false(), now)
    return select(Plan.id).where(which, *(~rule.applies(claimant) for rule in RULES))


@query(StartedTask)
def _start_in_named_plan(
    plan_id: str,
    project_id: str | None,
    limit: Limit,
    worker_id: str,
    now: datetime,
) -> Executable:
    is_named = (Plan.id == plan_id) & queues.is_in(project_id)
    plan = _plan_without_rules(is_named, worker_id, now)
    return transitions.starting(_front_of(plan, limit), worker_id, now)


@query(StartedTask)
def _start_named_task(
    plan_id: str,
    project_id: str | None,
    task_id: str,
    worker_id: str,
    now: datetime,
) -> Executable:
    is_named = (Plan.id == plan_id) & queues.is_in(project_id)
    plan = _plan_without_rules(is_named, worker_id, now)
    task = select(Task.pk).where(Task.plan_id == plan_id, Task.id == task_id).correlate(None)
    chosen = _queue_of(plan).where(Task.pk == task.scalar_subquery())
    return transitions.starting(chosen, worker_id, now)


@query(StartedTask)
def _start_in_best_plan(
    project_id: str | None, limit: Limit, worker_id: str, now: datetime
) -> Executable:
    # A due or a routed task may be the best of all. Sorting its plan first makes this start
    # nothing, since a rule applies to that plan.
    top_priority = queues.TOP_UNROUTED_PRIORITY.label("top_priority")
    order = (
        (delay.has_due_tasks(now) | HAS_ROUTED_TASKS).desc(),
        top_priority.desc().nulls_last(),
        *queues.OLDEST_FIRST,
    )
    active = select(Plan.id, top_priority).where(queues.is_active_in(project_id))
    best = active.order_by(*order).limit(constant(1)).cte("best")
    is_best = Plan.id == select(best.c.id).scalar_subquery()
    front = _front_of(_plan_without_rules(is_best, worker_id, now), limit)
    chosen = front.where(Task.priority >= select(best.c.top_priority).scalar_subquery())
    return transitions.starting(chosen, worker_id, now)


def start_if_no_rule_applies(tx: Transaction, request: Request) -> Pending[StartedTask] | None:
    """The usual claim, in one statement. It starts nothing in a plan to which a rule applies."""
    if any(request.reservation):  # The budget rule applies to every plan.
        return None
    project_id, plan_id, task_id = request.scope
    claimant = (request.worker_id, tx.now)
    if plan_id is None:
        return _start_in_best_plan.send(tx, project_id, request.limit, *claimant)
    if task_id is None:
        return _start_in_named_plan.send(tx, plan_id, project_id, request.limit, *claimant)
    return _start_named_task.send(tx, plan_id, project_id, task_id, *claimant)


@query(StartedTask)
def start_front_of_queue(
    plan_id: str, lowest_priority: int, limit: Limit, worker_id: str, now: datetime
) -> Executable:
    """Start the first tasks of a plan that needs no search."""
    front = _front_of(select(Plan.id).where(Plan.id == plan_id), limit)
    return transitions.starting(front.where(Task.priority >= lowest_priority), worker_id, now)


@query(StartedTask)
def start_if_unchanged(
    task_pk: int,
    plan_id: str,
    routing: str,
    needs: str | None,
    rule_bits: int,
    worker_id: str,
    now: datetime,
) -> Executable:
    """Start a task that the rules have allowed, if it is still queued and as they saw it.

    It may have joined the queue after a rule that could stop it was found not to apply.
    """
    was_judged = [
        queues.includes(rule_bits, rule) | rule.never_stops
        for rule in RULES
        if rule.never_stops is not None
    ]
    has_same_needs = queues.needs_of(Task).is_not_distinct_from(type_coerce(needs, Text))
    is_unchanged = and_(IS_CLAIMABLE, Task.routing == routing, has_same_needs, *was_judged)
    chosen = _UNLOCKED.where(Task.pk == task_pk, sealed(is_unchanged))
    return transitions.starting(chosen.where(locks.is_free_of_sync(plan_id)), worker_id, now)


@query(StartedTask)
def start_locked(task_pk: int, worker_id: str, now: datetime) -> Executable:
    """Start a task that we have locked."""
    return transitions.starting(_UNLOCKED.where(Task.pk == task_pk), worker_id, now)


def make_claims(
    tx: Transaction, started: list[StartedTask], worker: LiveWorker, request: Request
) -> list[records.Claim]:
    """Store and log a claim for each task that one statement has started, in claim order."""
    claims = {
        each.pk: records.Claim(
            new_token() + request.token_suffix,
            each.task,
            worker.id,
            worker.session_id,
            each.task.attempts,
            tx.now,
            ended_at=None,
            outcome=None,
            reason=None,
            reserved_usd=request.reservation.usd,
            reserved_tokens=request.reservation.tokens,
            deadline=_deadline(tx.now, each.task.time_limit, request.time_limit),
        )
        for each in transitions.finish_starting(tx, started)
    }
    policy = validation.encoded(request.retry_policy._asdict()) if request.retry_policy else None
    tx.insert(Claim, (_row(pk, claim, policy) for pk, claim in claims.items()))
    return list(claims.values())


def _deadline(now: datetime, *time_limits: timedelta | None) -> datetime | None:
    return min((now + limit for limit in time_limits if limit is not None), default=None)


def _row(task_pk: int, claim: records.Claim, policy: EncodedJson | None) -> dict[str, object]:
    return {
        "task_pk": task_pk,
        "token": claim.token,
        "attempt": claim.attempt,
        "worker_id": claim.worker_id,
        "session_id": claim.session_id,
        "claimed_at": claim.claimed_at,
        "deadline": claim.deadline,
        "retry_policy": policy,
        "reserved_usd": claim.reserved_usd,
        "reserved_tokens": claim.reserved_tokens,
        "reserved_in": claim.project_id if claim.reserved_usd or claim.reserved_tokens else None,
    }
