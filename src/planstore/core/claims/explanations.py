"""Why a task is not running, and which tasks a claim would get now."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Executable, select

from planstore import records
from planstore.core import lookups
from planstore.core.claims import queues
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import RULES, ClaimRules
from planstore.core.claims.rules.rule import Candidate
from planstore.core.lookups import PlanRow
from planstore.core.tasks import listing, questions, readiness
from planstore.db.sql import among, one_of, sealed
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Dependency, Task, Worker
from planstore.models.tasks import CLAIM_ORDER, IS_READY
from planstore.records import Explanation, TaskStatus, WaitReason
from planstore.records.tasks import SUCCEEDED

_NEEDS_A_PERSON = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED)
_MOST_NAMED = 5
_CLAIMABLE = Explanation(WaitReason.CLAIMABLE, "can be claimed")

_JUDGED_AT_ONCE = 500


class WaitingTask(NamedTuple):
    """A task, and why it waits."""

    plan_id: str
    task_id: str
    why: Explanation


class _UnfinishedTask(NamedTuple):
    candidate: Candidate
    pk: int
    plan_id: str
    status: TaskStatus
    level: int
    reason: str | None
    claimed_by_worker_id: str | None
    provider: str | None


class _Edge(NamedTuple):
    """An edge, with the task that it leads to."""

    task_pk: int
    depends_on_pk: int
    spawned: bool
    target_id: str
    target_status: TaskStatus
    failed_ancestor: str | None


_PROVIDER = select(Worker.provider).where(Worker.id == Task.claimed_by_worker_id).scalar_subquery()
_TASKS = select(
    *columns_of(_UnfinishedTask, Task, candidate=columns_of(Candidate, Task), provider=_PROVIDER)
)
_EDGES_TO_UNFINISHED = (
    select(*columns_of(_Edge, Dependency, Task, target_id=Task.id, target_status=Task.status))
    .join(Task, Task.pk == Dependency.depends_on_pk)
    .where(~one_of(Task.status, SUCCEEDED))
    .order_by(Task.pk)
)


@query(_UnfinishedTask)
def _unfinished_tasks(plan_id: str) -> Executable:
    return _TASKS.where(Task.plan_id == plan_id, ~one_of(Task.status, SUCCEEDED))


@query(_UnfinishedTask)
def _tasks(pks: Collection[int]) -> Executable:
    return _TASKS.where(among(Task.pk, pks))


@query(_UnfinishedTask)
def _ready_tasks(pks: Collection[int]) -> Executable:
    return _TASKS.where(among(Task.pk, pks), sealed(IS_READY))


@query(_Edge)
def _edges_of_plan(plan_id: str) -> Executable:
    return _EDGES_TO_UNFINISHED.where(Task.plan_id == plan_id)


@query(_Edge)
def _edges_of_tasks(pks: Collection[int]) -> Executable:
    return _EDGES_TO_UNFINISHED.where(among(Dependency.task_pk, pks))


def explain_plan(
    tx: Transaction, plan: PlanRow, claimant: Claimant, task_ids: list[str] | None
) -> dict[str, Explanation]:
    """The explanation of each unfinished task, in the order of their creation, or of some."""
    rules = ClaimRules(tx, claimant, {plan: RULES}, lock=False)
    if task_ids is None:
        tasks, to_unfinished = _unfinished_tasks.all(tx, plan.id), _edges_of_plan.all(tx, plan.id)
    else:
        pks = lookups.task_keys.all(tx, plan.id, task_ids)
        tasks = [task for task in _tasks.all(tx, pks) if not task.status.has_succeeded]
        to_unfinished = _edges_of_tasks.all(tx, pks)
    edges = defaultdict(list)
    for edge in to_unfinished:
        edges[edge.task_pk].append(edge)
    found: dict[int, Explanation] = {}
    for task in sorted(tasks, key=lambda task: task.level):
        why = _why_not_ready(task, edges[task.pk], found) or rules.why_not(plan, task.candidate)
        found[task.pk] = why or _CLAIMABLE
    for question in questions.open_in_plans.all(tx, [plan.id]):
        if why := found.get(question.task_pk):
            asks = f", and asks: {question.text}" if why.reason == WaitReason.RUNNING else ""
            found[question.task_pk] = replace(why, message=f"{why}{asks}", question=question.text)
    return {task.candidate.id: found[task.pk] for task in sorted(tasks, key=lambda task: task.pk)}


def reasons_of_ready(
    tx: Transaction, plan_of: Mapping[str, PlanRow], pks: Collection[int], claimant: Claimant
) -> dict[int, WaitReason]:
    """What `explain_plan` would say of those of the tasks whose dependencies and gates are met."""
    tasks = _ready_tasks.all(tx, pks)
    plans = {plan_of[task.plan_id]: RULES for task in tasks}
    rules = ClaimRules(tx, claimant, plans, lock=False)
    return {
        task.pk: (rules.why_not(plan_of[task.plan_id], task.candidate) or _CLAIMABLE).reason
        for task in tasks
    }


def explain_task(
    tx: Transaction, plan: PlanRow, claimant: Claimant, task_pk: int, *, lock: bool
) -> Explanation:
    """The explanation of an unfinished task. With its lock and `lock`, a claimable one stays so."""
    edges = _edges_of_tasks.send(tx, [task_pk])
    rules = ClaimRules(tx, claimant, {plan: RULES}, lock=lock)
    task = _tasks.one(tx, [task_pk])
    return (
        _why_not_ready(task, edges.all(), {}) or rules.why_not(plan, task.candidate) or _CLAIMABLE
    )


def _why_not_ready(
    task: _UnfinishedTask, edges: Sequence[_Edge], explained: Mapping[int, Explanation]
) -> Explanation | None:
    if task.status == TaskStatus.RUNNING:
        return Explanation(
            WaitReason.RUNNING,
            f"is running on {task.provider}",
            worker_id=task.claimed_by_worker_id,
            provider=task.provider,
        )
    if task.status in _NEEDS_A_PERSON:
        why = f": {task.reason}" if task.reason else ""
        return Explanation(WaitReason(task.status), f"{_in_words(task.status)}{why}")
    if unmet := list(filter(_is_unmet, edges)):
        return _waiting_for(unmet, explained)
    if task.status == TaskStatus.READY_PENDING_APPROVAL:
        return Explanation(WaitReason.AWAITING_APPROVAL, "awaits approval")
    return None


def _is_unmet(edge: _Edge) -> bool:
    status = readiness.edge_status(edge.target_status, edge.failed_ancestor)
    return readiness.is_unmet(status, edge.spawned)


def _waiting_for(unmet: Sequence[_Edge], explained: Mapping[int, Explanation]) -> Explanation:
    for edge in unmet:
        if edge.target_status in _NEEDS_A_PERSON:
            message = f"is unreachable, as {edge.target_id!r} {_in_words(edge.target_status)}"
            return Explanation(WaitReason.UNREACHABLE, message, (edge.target_id,))
        of_target = explained.get(edge.depends_on_pk)
        if of_target and of_target.reason == WaitReason.UNREACHABLE:
            return of_target
    ids = tuple(edge.target_id for edge in unmet)
    more = f" and {len(ids) - _MOST_NAMED} more" if len(ids) > _MOST_NAMED else ""
    named = ", ".join(map(repr, ids[:_MOST_NAMED]))
    return Explanation(WaitReason.WAITING, f"waits for {named}{more}", ids)


def _in_words(status: TaskStatus) -> str:
    return "has failed" if status == TaskStatus.FAILED else f"is {status}"


class _ReadyTask(NamedTuple):
    pk: int
    plan_id: str
    id: str
    priority: int


@query(_ReadyTask, replan=True)
def _ready_in_plans(plan_ids: Collection[str]) -> Executable:
    ready = select(*columns_of(_ReadyTask, Task)).where(among(Task.plan_id, plan_ids), IS_READY)
    return ready.order_by(*CLAIM_ORDER)


def claimable_tasks(
    tx: Transaction,
    project_id: str,
    plan_id: str | None,
    claimant: Claimant | None,
    limit: int | None,
) -> list[records.Task]:
    """In a plan, or in a project's active ones. With no claimant, a worker that fits is assumed."""
    if plan_id is None:
        plans = [queue.plan for queue in queues.of_active_plans(tx, Claimant(), project_id)]
    else:
        plans = [lookups.plan_in(tx, project_id, plan_id)]
    plan_of = {plan.id: plan for plan in plans}
    rank_by_age = {plan.id: rank for rank, plan in enumerate(plans)}
    ready = _ready_in_plans.all(tx, plan_of)
    ready.sort(key=lambda task: (-task.priority, rank_by_age[task.plan_id]))

    allowed = {WaitReason.CLAIMABLE} | (set() if claimant else {WaitReason.NO_CAPABLE_WORKER})
    found: list[_ReadyTask] = []
    for start in range(0, len(ready), _JUDGED_AT_ONCE):
        some = ready[start : start + _JUDGED_AT_ONCE]
        pks = [task.pk for task in some]
        reasons = reasons_of_ready(tx, plan_of, pks, claimant or Claimant())
        found += [task for task in some if reasons.get(task.pk) in allowed]
        if limit is not None and len(found) >= limit:
            del found[limit:]
            break
    tasks = listing.by_keys.all(tx, [task.pk for task in found])
    by_key = {(task.plan_id, task.id): task for task in tasks}
    return [by_key[task.plan_id, task.id] for task in found]
