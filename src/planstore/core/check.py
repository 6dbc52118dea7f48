"""Finds, and mends, what raw SQL or damage has put out of step."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, exists, or_, select, update
from sqlalchemy.orm import aliased

from planstore.core import event_log
from planstore.core.claims import endings, fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.lookups import TaskRow
from planstore.core.runs import states
from planstore.core.runs.states import RunRow
from planstore.core.spend import budget_usage
from planstore.core.spend.budget_usage import BudgetRow
from planstore.core.tasks import (
    cycle_check,
    derived_columns,
    milestones,
    routing_keys,
    spawners,
    transitions,
)
from planstore.core.tasks.routing_keys import RoutedTask
from planstore.core.tasks.transitions import Move
from planstore.db.sql import constant, one_of
from planstore.db.statements import Query, columns_of, command, query, row_lock
from planstore.db.transaction import Transaction
from planstore.errors import DependencyCycle
from planstore.models import Claim, Dependency, Task, Worker
from planstore.models.claims import HAS_RESERVATION, IS_LIVE
from planstore.models.ledger import RUN_IS_LIVE
from planstore.models.tasks import IS_GATED, IS_UNROUTED, IS_WAITING_PREREQUISITE, QUEUED, SETTLED
from planstore.models.workers import WORKER_IS_LIVE
from planstore.records import ClaimOutcome, EventKind, Problem, TaskStatus

_Target = aliased(Task, name="target")
_TASKS = select(*columns_of(TaskRow, Task)).order_by(Task.pk)
_TASKS_BY_EDGE = _TASKS.join(Dependency, Dependency.task_pk == Task.pk).join(
    _Target, _Target.pk == Dependency.depends_on_pk
)
_IS_RUNNING = Task.status == constant(TaskStatus.RUNNING)


class _WrongValue(NamedTuple):
    pk: int
    id: str
    plan_id: str
    found: Any
    right: Any


def check(tx: Transaction, *, repair: bool) -> list[Problem]:
    """Every problem, each mended if that is asked for and can be done without guessing."""
    problems = [Problem("damage", line) for line in tx.backend.damage(tx.connection)]
    faults = tx.backend.schema_faults(tx.connection, repair=repair)
    problems += [Problem("schema", fault, repair) for fault in faults]
    for find in _CHECKS:
        problems += find(tx, repair)
    return problems


def _problem(kind: str, plan_id: str, task_id: str, fault: str, repaired: bool) -> Problem:
    return Problem(kind, f"task {task_id!r} of plan {plan_id!r} {fault}", repaired)


@query(ClaimRow, replan=True)
def _live_claims_on_idle_tasks() -> Executable:
    return fence.CLAIMS.where(IS_LIVE, ~_IS_RUNNING)


def _check_claims_on_idle_tasks(tx: Transaction, repair: bool) -> Iterator[Problem]:
    claims = _live_claims_on_idle_tasks.all(tx)
    if repair:
        fence.end(tx, [claim.token for claim in claims], ClaimOutcome.RECLAIMED, "repair")
    for claim in claims:
        fault = "has a live claim and is not running"
        yield _problem("claim", claim.plan_id, claim.task_id, fault, repair)


@query(ClaimRow, replan=True)
def _live_claims_of_ended_workers() -> Executable:
    has_ended = exists().where(Worker.id == Claim.worker_id, ~WORKER_IS_LIVE)
    return fence.CLAIMS.where(IS_LIVE, _IS_RUNNING, has_ended)


def _check_claims_of_ended_workers(tx: Transaction, repair: bool) -> Iterator[Problem]:
    claims = _live_claims_of_ended_workers.all(tx)
    if repair:
        endings.end(tx, claims, endings.LEFT, endings.Reason("orphaned_claim"))
    for claim in claims:
        fault = "is held by a worker that has ended"
        yield _problem("claim", claim.plan_id, claim.task_id, fault, repair)


@query(TaskRow, replan=True)
def _running_without_claim() -> Executable:
    return _TASKS.where(_IS_RUNNING, ~exists().where(Claim.task_pk == Task.pk, IS_LIVE))


def _check_running_tasks(tx: Transaction, repair: bool) -> Iterator[Problem]:
    tasks = _running_without_claim.all(tx)
    if repair:
        _move(tx, tasks, TaskStatus.PENDING, EventKind.TASK_RECLAIMED, "orphaned_claim")
    for task in tasks:
        yield _problem("claim", task.plan_id, task.id, "is running with no live claim", repair)


@query(TaskRow)
def _queued_without_approval() -> Executable:
    return _TASKS.where(one_of(Task.status, QUEUED), IS_GATED)


def _check_gates(tx: Transaction, repair: bool) -> Iterator[Problem]:
    tasks = _queued_without_approval.all(tx)
    if repair:
        _move(tx, tasks, TaskStatus.READY_PENDING_APPROVAL, EventKind.TASK_REQUEUED, "repair")
    for task in tasks:
        yield _problem("gate", task.plan_id, task.id, "is queued and was never approved", repair)


def _finding_wrong(name: str) -> "Query[[], _WrongValue]":
    @query(_WrongValue, replan=True)
    def wrong_values() -> Executable:
        found, right = getattr(Task, name), derived_columns.DEFINITIONS[name]
        rows = select(*columns_of(_WrongValue, Task, found=found, right=right))
        return rows.where(found.is_distinct_from(right)).order_by(Task.pk)

    return wrong_values


_WRONG_VALUES = {name: _finding_wrong(name) for name in derived_columns.DEFINITIONS}


def _check_derived_columns(tx: Transaction, repair: bool) -> Iterator[Problem]:
    to_mend = set()
    for name, wrong_values in _WRONG_VALUES.items():
        for task in wrong_values.all(tx):
            can_mend = task.right is not None or getattr(Task, name).nullable
            if can_mend:
                to_mend.add(task.pk)
            fault = f"has {name} {task.found!r}, which should be {task.right!r}"
            yield _problem(name, task.plan_id, task.id, fault, repair and can_mend)
    if repair:
        derived_columns.refresh(tx, to_mend)


@query(TaskRow, replan=True)
def _awaiting_the_wrong_start(now: datetime) -> Executable:
    right = derived_columns.right_awaited_start(now)
    return _TASKS.where(Task.awaited_start.is_distinct_from(right))


def _check_start_times(tx: Transaction, repair: bool) -> Iterator[Problem]:
    tasks = _awaiting_the_wrong_start.all(tx, tx.now)
    if repair:
        derived_columns.refresh(tx, [task.pk for task in tasks])
    for task in tasks:
        fault = "does not wait for its start_after"
        yield _problem("awaited_start", task.plan_id, task.id, fault, repair)


@query(TaskRow, replan=True)
def _unsettled_milestones() -> Executable:
    return _TASKS.where(milestones.IS_DUE | milestones.WAITS_AGAIN)


def _check_milestones(tx: Transaction, repair: bool) -> Iterator[Problem]:
    tasks = _unsettled_milestones.all(tx)
    if repair:
        transitions.settle_milestones(tx, [task.pk for task in tasks])
    for task in tasks:
        fault = f"is a milestone that is {task.status}, against what its dependencies say"
        yield _problem("milestone", task.plan_id, task.id, fault, repair)


@query(RoutedTask, replan=True)
def _routed_tasks() -> Executable:
    lists = [Task.requires, Task.providers, Task.different_from]
    lists += [Task.reviewer_providers, Task.excluded_providers]
    is_routed = or_(~IS_UNROUTED, Task.milestone, *(each.is_not(None) for each in lists))
    return routing_keys.TASKS.where(is_routed).order_by(Task.pk)


def _check_routing(tx: Transaction, repair: bool) -> Iterator[Problem]:
    tasks = routing_keys.corrections(tx, _routed_tasks.all(tx))
    if repair:
        derived_columns.refresh(tx, [task.pk for task in tasks])
    for task in tasks:
        yield _problem("routing", task.plan_id, task.id, "is routed to the wrong workers", repair)


@query(str)
def _plans_with_waiting_prerequisites() -> Executable:
    return select(Task.plan_id).where(IS_WAITING_PREREQUISITE).distinct()


def _check_prerequisites(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for plan_id in _plans_with_waiting_prerequisites.all(tx):
        for task, right in spawners.corrections(tx, plan_id):
            if None in (right, task.failed_ancestor):  # Of several failures, any will do.
                fault = f"has failed_ancestor {task.failed_ancestor!r}, which should be {right!r}"
                yield _problem("failed_ancestor", plan_id, task.id, fault, repair)
        if repair:
            spawners.review(tx, plan_id)


@query(RunRow, replan=True)
def _live_runs_of_idle_tasks() -> Executable:
    return states.RUNS.where(RUN_IS_LIVE, ~_IS_RUNNING)


def _check_runs(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for run in _live_runs_of_idle_tasks.all(tx):
        should_be_over = run.task_status in SETTLED
        if not should_be_over and run.status == run.status_while_unclaimed:
            continue
        if repair and should_be_over:
            states.finish(tx, run, str(run.task_status), None)
        elif repair:
            states.change(tx, run, run.status_while_unclaimed)
        fault = f"is {run.task_status}, and its run is {run.status}"
        yield _problem("run", run.plan_id, run.task_id, fault, repair)


@query(ClaimRow, replan=True)
def _reserved_in_another_project() -> Executable:
    return fence.CLAIMS.where(HAS_RESERVATION, Claim.reserved_in != Task.project_id)


@command
def _set_reserved_in(claim_pk: int, project_id: str) -> Executable:
    return update(Claim).where(Claim.pk == claim_pk).values(reserved_in=project_id)


def _check_reservations(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for claim in _reserved_in_another_project.all(tx):
        if repair:
            _set_reserved_in(tx, claim.pk, claim.project_id)
        fault = "has a reservation that its project's budgets do not count"
        yield _problem("budget", claim.plan_id, claim.task_id, fault, repair)


@row_lock
def _lock_all_budgets() -> Executable:
    return budget_usage.BUDGETS.with_for_update(key_share=True)


@query(BudgetRow)
def _all_budgets() -> Executable:
    return budget_usage.BUDGETS


def _check_budgets(tx: Transaction, repair: bool) -> Iterator[Problem]:
    if repair:
        _lock_all_budgets(tx)
    for budget in _all_budgets.all(tx):
        if budget_usage.is_current(tx, budget):
            right = (budget_usage.recount if repair else budget_usage.count)(tx, budget)
            if right != budget.spent:
                fault = f"counts ${budget.spent_usd} and {budget.spent_tokens} tokens"
                truth = f"the spend is ${right.amounts.usd} and {right.amounts.tokens} tokens"
                message = f"a budget of project {budget.project_id!r} {fault}, and {truth}"
                yield Problem("budget", message, repair)


@query(TaskRow, replan=True)
def _waiting_for_another_plan() -> Executable:
    return _TASKS_BY_EDGE.where(Task.plan_id != _Target.plan_id)


@query(str, replan=True)
def _plans_with_an_upward_edge() -> Executable:
    upward = _TASKS_BY_EDGE.where(Task.plan_id == _Target.plan_id, Task.level <= _Target.level)
    return upward.with_only_columns(Task.plan_id).distinct().order_by(None)


def _check_graphs(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for task in _waiting_for_another_plan.all(tx):
        yield _problem("edge", task.plan_id, task.id, "waits for a task of another plan", False)
    for plan_id in _plans_with_an_upward_edge.all(tx):
        try:
            (cycle_check.check_plan if repair else cycle_check.levels_of_plan)(tx, plan_id)
        except DependencyCycle as cycle:
            yield Problem("cycle", f"plan {plan_id!r} has a {cycle}")
        else:
            yield Problem("level", f"the cycle index of plan {plan_id!r} is out of date", repair)


def _move(
    tx: Transaction, tasks: Sequence[TaskRow], to: TaskStatus, kind: EventKind, reason: str
) -> None:
    moves = [Move(task.pk, task.status, None, {"reason": reason}) for task in tasks]
    transitions.move(tx, moves, to, kind, event_log.SERVICE)


#: In an order in which no repair undoes an earlier one.
_CHECKS: list[Callable[[Transaction, bool], Iterator[Problem]]] = [
    _check_claims_on_idle_tasks,
    _check_claims_of_ended_workers,
    _check_running_tasks,
    _check_gates,
    _check_derived_columns,
    _check_start_times,
    _check_milestones,
    _check_routing,
    _check_prerequisites,
    _check_runs,
    _check_reservations,
    _check_budgets,
    _check_graphs,
]
