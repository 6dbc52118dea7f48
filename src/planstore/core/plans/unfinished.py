"""Whether plans can go on, and what they wait for, at a cost that does not grow with them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, func, or_, select

from planstore import records
from planstore.core import attention, lookups
from planstore.core.claims import explanations, queues
from planstore.core.claims.explanations import WaitingTask
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.lookups import PlanRow
from planstore.core.plans import progress
from planstore.core.tasks import questions
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import Pending, columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import NothingToClaim
from planstore.models import Plan, Task
from planstore.models.tasks import QUEUED
from planstore.records import Explanation, PlanStatus, TaskStatus, WaitReason

#: With its dependencies met, a task of such a status is yet to run.
_WAITING = (TaskStatus.READY_PENDING_APPROVAL, *QUEUED)
_NOT_OVER = (PlanStatus.DRAFT, PlanStatus.ACTIVE, PlanStatus.PAUSED)
_MOST_PLANS = 10
_MOST_EXAMPLES = 3
_NOT_READY = (WaitReason.RUNNING, WaitReason.BLOCKED, WaitReason.AWAITING_APPROVAL)


class Plans(NamedTuple):
    """Some plans by id, unless they are over; and with `all_active`, a project's or the store's."""

    ids: frozenset[str]
    all_active: bool = False
    project_id: str | None = None


class _FirstTask(NamedTuple):
    pk: int
    id: str
    unmet_dependencies: int


def _fewest_unmet(status: TaskStatus) -> ColumnElement[int]:
    """The fewest unmet dependencies among the `Plan`'s tasks with a status. EXISTS might scan."""
    tasks = (Task.status == constant(status), Task.plan_id == Plan.id)
    return select(func.min(Task.unmet_dependencies)).where(*tasks).correlate(Plan).scalar_subquery()


_CAN_GO_ON = or_(
    _fewest_unmet(TaskStatus.RUNNING).is_not(None),
    *(_fewest_unmet(status) == constant(0) for status in _WAITING),
    among(Plan.id, questions.PLANS_WITH_OPEN_QUESTIONS),
)
_UNFINISHED = select(*columns_of(PlanRow, Plan)).where(_CAN_GO_ON).limit(constant(_MOST_PLANS))


def _is_named(ids: Collection[str]) -> ColumnElement[bool]:
    return among(Plan.id, ids) & one_of(Plan.status, _NOT_OVER)


@query(PlanRow)
def _named(ids: Collection[str]) -> Executable:
    return _UNFINISHED.where(_is_named(ids))


@query(PlanRow)
def _named_or_active(ids: Collection[str], project_id: str | None) -> Executable:
    return _UNFINISHED.where(_is_named(ids) | queues.is_active_in(project_id))


@query(str)
def active_ids(project_id: str | None) -> Executable:
    """Every active plan of a project, or of the store, in which more can run."""
    return select(Plan.id).where(queues.is_active_in(project_id), _CAN_GO_ON)


@query(_FirstTask)
def _least_waiting_task(plan_id: str, status: TaskStatus) -> Executable:
    tasks = select(*columns_of(_FirstTask, Task)).where(Task.status == status)
    return tasks.where(Task.plan_id == plan_id).order_by(Task.unmet_dependencies).limit(constant(1))


@query(str)
def _id_of(task_pk: int) -> Executable:
    return select(Task.id).where(Task.pk == task_pk)


def send_query(tx: Transaction, plans: Plans) -> Pending[PlanRow]:
    """Ask for some of the plans that have an open question, or whose progress is not `finished`.

    It is one statement, so that a task which changes its status meanwhile cannot be missed.
    """
    if plans.all_active:
        return _named_or_active.send(tx, plans.ids, plans.project_id)
    return _named.send(tx, plans.ids)


def samples(tx: Transaction, plan: PlanRow, claimant: Claimant) -> Iterator[WaitingTask]:
    """The plan's open questions, and one task of each status that keeps it from finishing."""
    for question in questions.open_in_plans.all(tx, [plan.id]):
        why = Explanation(WaitReason.BLOCKED, f"asks {question.text!r}", question=question.text)
        yield WaitingTask(plan.id, _id_of.one(tx, question.task_pk), why)
    for status in (TaskStatus.RUNNING, *_WAITING):
        task = _least_waiting_task.first(tx, plan.id, status)
        if task and (status == TaskStatus.RUNNING or not task.unmet_dependencies):
            why = explanations.explain_task(tx, plan, claimant, task.pk, lock=False)
            if why.reason == WaitReason.WRONG_WORKER:
                for_anyone = explanations.explain_task(tx, plan, Claimant(), task.pk, lock=False)
                why = for_anyone if for_anyone.reason == WaitReason.NO_CAPABLE_WORKER else why
            yield WaitingTask(plan.id, task.id, why)


def going_on(tx: Transaction, scope: ClaimScope) -> list[PlanRow]:
    """Some of the unfinished plans in a claim's scope. None is once a named task has succeeded."""
    return _going_on(tx, scope, _plans_in(tx, scope))


def _going_on(tx: Transaction, scope: ClaimScope, plans: list[records.Plan]) -> list[PlanRow]:
    _, plan_id, task_id = scope
    if plan_id and task_id and lookups.task(tx, plan_id, task_id).status.has_succeeded:
        return []
    return _named.all(tx, [plan.id for plan in plans])


def nothing_to_claim(tx: Transaction, scope: ClaimScope, claimant: Claimant) -> NothingToClaim:
    """The error for a claim that got no task, with examples of what the plans wait for."""
    plans = _plans_in(tx, scope)
    unfinished = _going_on(tx, scope, plans)
    if scope.plan_id is not None and scope.task_id is not None:
        why = _why_not_this_task(tx, scope.plan_id, scope.task_id, claimant)
    elif unfinished:
        slugs = {plan.id: plan.slug for plan in plans}
        waiting = [task for plan in unfinished for task in samples(tx, plan, claimant)]
        # What keeps a ready task from this worker, such as a pause, is the likeliest cause.
        waiting.sort(key=lambda task: task.why.reason in _NOT_READY)
        why = _listed([f"{slugs[task.plan_id]} {task.task_id} {task.why}" for task in waiting])
    else:
        why = _why_finished(tx, plans)
    return NothingToClaim(why, finished=not unfinished)


def _plans_in(tx: Transaction, scope: ClaimScope) -> list[records.Plan]:
    """Paused plans count, since they are meant to go on."""
    if scope.plan_id is not None:
        return progress.by_id.all(tx, lookups.plan(tx, scope.plan_id).id)
    return progress.with_statuses(tx, scope.project_id, [PlanStatus.ACTIVE, PlanStatus.PAUSED])


def _why_not_this_task(tx: Transaction, plan_id: str, task_id: str, claimant: Claimant) -> str:
    plan, task = lookups.plan(tx, plan_id), lookups.task(tx, plan_id, task_id)
    if task.status.has_succeeded:
        return f"{task_id} is {task.status}"
    why = explanations.explain_task(tx, plan, claimant, task.pk, lock=False)
    return _listed([f"{task_id} {why}"])


def _why_finished(tx: Transaction, plans: list[records.Plan]) -> str:
    if not plans:
        return "the project has no active plan"
    if len(plans) == 1 and plans[0].status not in _NOT_OVER:
        return f"{plans[0].slug} is {plans[0].status}"
    slugs = {plan.id: plan.slug for plan in plans}
    if stuck := attention.stopped_tasks(tx, list(slugs)):
        examples = [f"{slugs[task.plan_id]} {task.id} ({task.kind})" for task in stuck]
        return f"what is left needs a person: {_listed(examples)}"
    return "no task is left to do"


def _listed(examples: list[str]) -> str:
    shown = [attention.beginning(each) for each in examples[:_MOST_EXAMPLES]]
    return "; ".join(shown if len(examples) <= _MOST_EXAMPLES else [*shown, "and more"])
