"""Finds, and mends, what raw SQL or damage has put out of step."""

from collections.abc import Callable, Iterator, Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import aliased

from planstore.core import event_log
from planstore.core.claiming import endings, fence
from planstore.core.runs import states
from planstore.core.spend import budget_usage
from planstore.core.tasks import cycle_check, derived_columns, prerequisites, transitions
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, constant, one_of
from planstore.errors import DependencyCycle
from planstore.models import Claim, Dependency, Task, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.ledger import RUN_IS_LIVE
from planstore.models.tasks import IS_WAITING_PREREQUISITE, QUEUED, SETTLED
from planstore.records import ClaimOutcome, EventKind, Problem, TaskStatus

_Target = aliased(Task, name="target")
_TASKS = select(Task.pk, Task.plan_id, Task.id, Task.status).order_by(Task.pk)
_IS_RUNNING = Task.status == constant(TaskStatus.RUNNING)
_EDGES = (
    select(Task.plan_id, Task.id)
    .join(Dependency, Dependency.task_pk == Task.pk)
    .join(_Target, _Target.pk == Dependency.depends_on_pk)
)


def check(tx: Transaction, *, repair: bool) -> list[Problem]:
    """Every problem, each mended if that is asked for and can be done without guessing."""
    problems = [Problem("damage", line) for line in tx.backend.damage(tx.connection)]
    faults = tx.backend.schema_faults(tx.connection, repair=repair)
    problems += [Problem("schema", fault, repair) for fault in faults]
    for find in CHECKS:
        problems += find(tx, repair)
    return problems


def about(task: AnyRow, kind: str, fault: str, repaired: bool) -> Problem:
    """A problem with a task."""
    return Problem(kind, f"task {task.id!r} of plan {task.plan_id!r} {fault}", repaired)


def _claims_on_idle_tasks(tx: Transaction, repair: bool) -> Iterator[Problem]:
    claims = tx.all(fence.CLAIMS.where(IS_LIVE, ~_IS_RUNNING))
    if repair and claims:
        fence.end(tx, [claim.token for claim in claims], ClaimOutcome.RECLAIMED, "repair")
    for claim in claims:
        yield about(claim, "claim", "has a live claim and is not running", repair)


def _claims_of_ended_workers(tx: Transaction, repair: bool) -> Iterator[Problem]:
    ended = exists().where(Worker.id == Claim.worker_id, Worker.ended_at.is_not(None))
    claims = tx.all(fence.CLAIMS.where(IS_LIVE, _IS_RUNNING, ended))
    if repair:
        endings.take_back(tx, claims, "orphaned_claim")
    for claim in claims:
        yield about(claim, "claim", "is held by a worker that has ended", repair)


def _running_without_claim(tx: Transaction, repair: bool) -> Iterator[Problem]:
    unclaimed = ~exists().where(Claim.task_pk == Task.pk, IS_LIVE)
    tasks = tx.all(_TASKS.where(_IS_RUNNING, unclaimed))
    if repair:
        _move(tx, tasks, TaskStatus.PENDING, EventKind.TASK_RECLAIMED, "orphaned_claim")
    for task in tasks:
        yield about(task, "claim", "is running with no live claim", repair)


def _open_gates(tx: Transaction, repair: bool) -> Iterator[Problem]:
    unapproved = Task.requires_approval & Task.approved_at.is_(None)
    tasks = tx.all(_TASKS.where(one_of(Task.status, QUEUED), unapproved))
    if repair:
        _move(tx, tasks, TaskStatus.READY_PENDING_APPROVAL, EventKind.TASK_REQUEUED, "repair")
    for task in tasks:
        yield about(task, "gate", "is queued and was never approved", repair)


def _derived_columns(tx: Transaction, repair: bool) -> Iterator[Problem]:
    wrong = set()
    for name, definition in derived_columns.DEFINITIONS.items():
        column = getattr(Task, name)
        query = _TASKS.add_columns(column.label("found"), definition.label("right"))
        for task in tx.all(query.where(column.is_distinct_from(definition))):
            mendable = task.right is not None or column.nullable
            if mendable:
                wrong.add(task.pk)
            fault = f"has {name} {task.found!r}, which should be {task.right!r}"
            yield about(task, name, fault, repair and mendable)
    if repair:
        derived_columns.refresh(tx, wrong)


def _prerequisites(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for plan_id in tx.scalars(select(Task.plan_id).where(IS_WAITING_PREREQUISITE).distinct()):
        for task, right in prerequisites.corrections(tx, plan_id):
            if None in (right, task.failed_ancestor):  # Of several failures, any will do.
                fault = f"has failed_ancestor {task.failed_ancestor!r}, which should be {right!r}"
                yield about(task, "failed_ancestor", fault, repair)
        if repair:
            prerequisites.review(tx, plan_id)


def _runs(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for run in tx.all(states.RUNS.where(RUN_IS_LIVE, ~_IS_RUNNING)):
        if run.task_status in SETTLED:
            if repair:
                states.finish(tx, run, str(run.task_status), None)
        elif run.status == states.idle_status(run):
            continue
        elif repair:
            states.change(tx, run, states.idle_status(run))
        yield about(run, "run", f"is {run.task_status}, and its run is {run.status}", repair)


def _budgets(tx: Transaction, repair: bool) -> Iterator[Problem]:
    budgets = (
        budget_usage.BUDGETS.with_for_update(key_share=True) if repair else budget_usage.BUDGETS
    )
    for budget in tx.all(budgets):
        if budget_usage.is_current(tx, budget):
            right = (budget_usage.recount if repair else budget_usage.count)(tx, budget)
            if right != (budget.spent_usd, budget.spent_tokens):
                fault = f"counts ${budget.spent_usd} and {budget.spent_tokens} tokens"
                truth = f"the spend is ${right.usd} and {right.tokens} tokens"
                message = f"a budget of project {budget.project_id!r} {fault}, and {truth}"
                yield Problem("budget", message, repair)


def _graphs(tx: Transaction, repair: bool) -> Iterator[Problem]:
    for task in tx.all(_EDGES.where(Task.plan_id != _Target.plan_id)):
        yield about(task, "edge", "waits for a task of another plan", False)
    upward = _EDGES.where(Task.plan_id == _Target.plan_id, Task.level <= _Target.level)
    for plan_id in tx.scalars(upward.with_only_columns(Task.plan_id).distinct()):
        try:
            (cycle_check.rebuild if repair else cycle_check.corrections)(tx, plan_id)
        except DependencyCycle as cycle:
            yield Problem("cycle", f"plan {plan_id!r} has a {cycle}")
        else:
            yield Problem("level", f"the cycle index of plan {plan_id!r} is out of date", repair)


def _move(
    tx: Transaction, tasks: Sequence[AnyRow], to: TaskStatus, kind: EventKind, reason: str
) -> None:
    moves = [transitions.Move(task.pk, task.status, None, {"reason": reason}) for task in tasks]
    transitions.move(tx, moves, to, kind, event_log.SERVICE)


#: In an order in which no repair undoes an earlier one.
CHECKS: list[Callable[[Transaction, bool], Iterator[Problem]]] = [
    _claims_on_idle_tasks,
    _claims_of_ended_workers,
    _running_without_claim,
    _open_gates,
    _derived_columns,
    _prerequisites,
    _runs,
    _budgets,
    _graphs,
]
