"""`Store.attention`: all that is stuck, each with the command that resolves it."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, case, func, select, union_all
from sqlalchemy.orm import aliased

from planstore import records
from planstore.core import event_log
from planstore.core.claims import queues
from planstore.core.claims.queues import QueuedTask
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import RULES, ClaimRules
from planstore.core.claims.rules.provider_limit import ProviderLimitRule
from planstore.core.claims.rules.routing import fits
from planstore.core.claims.rules.rule import Candidate
from planstore.core.lookups import PlanRow
from planstore.core.plans import progress
from planstore.core.spend import budget_usage, budgets
from planstore.core.spend.amounts import Amounts
from planstore.core.spend.budget_usage import BudgetRow, Spender
from planstore.core.tasks import gates, questions, routing_keys
from planstore.core.workers import providers, recovery, registry
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Dependency, Event, Task
from planstore.models.claims import HAS_DEADLINE
from planstore.models.tasks import IS_SET_BACK, RUNNING_OR_SUCCEEDED
from planstore.records import AttentionItem, EventKind, PlanStatus, TaskStatus, WaitReason
from planstore.records import AttentionKind as Kind

#: A plan that is `failed_partial` is over too, but still needs a person.
_OPEN = [PlanStatus.DRAFT, PlanStatus.ACTIVE, PlanStatus.PAUSED, PlanStatus.FAILED_PARTIAL]
_LISTING_ORDER = (gates.AT_GATE, TaskStatus.BLOCKED, TaskStatus.RUNNING, *TaskStatus)
_LONGEST_QUOTE = 200
#: The project, plan and task of an item that bears on all.
_NOWHERE = (None, None, None)
#: Later rules need not be asked whether a task lacks a worker.
_UP_TO_WORKERS = RULES[: RULES.index(ProviderLimitRule) + 1]

#: For a task that has stopped: what is said of it, and the `planstore task` command for it.
_WORDS_AND_COMMAND = {
    Kind.APPROVAL: ("awaits approval", "approve"),
    Kind.QUESTION: ("asks", "answer"),
    Kind.BLOCKED: ("is blocked", "requeue"),
    Kind.FAILED: ("has failed", "requeue"),
    Kind.CANCELLED: ("is cancelled, and other tasks wait for it", "requeue"),
}


class StoppedTask(NamedTuple):
    """A task that cannot go on until a person acts."""

    plan_id: str
    id: str
    kind: Kind
    about: str
    since: datetime


class _TaskRow(NamedTuple):
    pk: int
    plan_id: str
    id: str
    status: TaskStatus
    description: str
    reason: str | None
    reviewer_providers: tuple[str, ...]
    since: datetime


class _Deadline(NamedTuple):
    task_pk: int
    deadline: datetime


class _Wanted(NamedTuple):
    project_id: str
    plan_id: str
    wanted_usd: Decimal
    wanted_tokens: int


def _tasks() -> AnySelect:
    is_its_event = (Event.plan_id == Task.plan_id) & (Event.task_id == Task.id)
    at_gate = select(Event.occurred_at).where(
        is_its_event, Event.kind == constant(EventKind.TASK_APPROVAL_NEEDED)
    )
    reached_gate = at_gate.order_by(Event.id.desc()).limit(constant(1)).scalar_subquery()
    is_at_gate = Task.status == constant(gates.AT_GATE)
    since = func.coalesce(Task.finished_at, case((is_at_gate, reached_gate)), Task.updated_at)
    return select(*columns_of(_TaskRow, Task, since=since))


@query(_TaskRow)
def _stopped_tasks(plan_ids: Collection[str]) -> Executable:
    dependant = aliased(Task, name="dependant")
    waits = ~one_of(dependant.status, (*RUNNING_OR_SUCCEEDED, TaskStatus.CANCELLED))
    is_waited_for = (
        select(Dependency.task_pk)
        .join(dependant, dependant.pk == Dependency.task_pk)
        .where(Dependency.depends_on_pk == Task.pk, waits)
        .limit(constant(1))
        .scalar_subquery()
        .is_not(None)
    )

    def with_status(status: TaskStatus, *conditions: ColumnElement[bool]) -> AnySelect:
        tasks = select(Task.pk).where(
            Task.status == constant(status), among(Task.plan_id, plan_ids)
        )
        return tasks.where(*conditions).correlate(None)

    # One status at a time: for a list of them, SQLite with statistics would read every task.
    stopped = union_all(
        with_status(gates.AT_GATE, Task.unmet_dependencies == constant(0)),
        with_status(TaskStatus.BLOCKED),
        with_status(TaskStatus.FAILED),
        with_status(TaskStatus.CANCELLED, is_waited_for),
    )
    return _tasks().where(among(Task.pk, stopped))


@query(_TaskRow)
def _tasks_by_key(pks: Collection[int]) -> Executable:
    return _tasks().where(among(Task.pk, pks)).order_by(Task.pk)


@query(_Deadline, replan=True)
def _overdue(now: datetime) -> Executable:
    claims = select(*columns_of(_Deadline, Claim)).where(HAS_DEADLINE, Claim.deadline < now)
    return claims.order_by(Claim.deadline)


@query(_Wanted)
def _wanted_room(plan_ids: Collection[str]) -> Executable:
    queued = select(*columns_of(_Wanted, Task)).where(among(Task.plan_id, plan_ids), IS_SET_BACK)
    return queued.where(Task.wanted_tokens.is_not(None))


def stopped_tasks(tx: Transaction, plan_ids: list[str]) -> list[StoppedTask]:
    """Gates, open questions, blocked and failed tasks, and cancelled ones that others wait for."""
    asked = {each.task_pk: each for each in questions.open_in_plans.all(tx, plan_ids)}
    tasks = {*_stopped_tasks.all(tx, plan_ids), *(_tasks_by_key.all(tx, asked) if asked else ())}
    rank_of_plan = {id: rank for rank, id in enumerate(plan_ids)}

    def order(task: _TaskRow) -> tuple[int, int, int]:
        return rank_of_plan[task.plan_id], _LISTING_ORDER.index(task.status), task.pk

    def stopped(task: _TaskRow) -> StoppedTask:
        key = (task.plan_id, task.id)
        if question := asked.get(task.pk):
            return StoppedTask(*key, Kind.QUESTION, question.text, question.asked_at)
        if task.status == gates.AT_GATE:
            return StoppedTask(*key, Kind.APPROVAL, task.description, task.since)
        return StoppedTask(*key, Kind(task.status), task.reason or task.description, task.since)

    return list(map(stopped, sorted(tasks, key=order)))


def beginning(text: str) -> str:
    """Enough of a text for a sentence: its first paragraph, on one line, cut to a length."""
    words = " ".join(text.strip()[: 2 * _LONGEST_QUOTE].partition("\n\n")[0].split())
    return words if len(words) <= _LONGEST_QUOTE else f"{words[:_LONGEST_QUOTE]}…"


class Survey:
    """One look at a project or the whole store, at a cost that follows what is stuck."""

    def __init__(self, tx: Transaction, project_id: str | None) -> None:
        self._tx, self._project_id = tx, project_id
        self._plans = {plan.id: plan for plan in progress.with_statuses(tx, project_id, _OPEN)}
        self._live = registry.list_workers(tx, live=True)
        firsts = queues.first_of_each_routing.all(tx, self._plans)
        self._firsts = sorted(firsts, key=lambda task: (task.plan_id, task.claim_order()))

    def items(self) -> list[AttentionItem]:
        """What stops many tasks comes first."""
        return [
            *self._workers(),
            *self._overdue_claims(),
            *self._stopped_plans(),
            *self._budgets(),
            *self._pauses(),
            *self._slowed_workers(),
            *self._stopped_tasks(),
            *sorted(
                self._tasks_without_a_worker(), key=lambda item: item.kind == Kind.PROVIDER_FULL
            ),
        ]

    def _workers(self) -> Iterator[AttentionItem]:
        tx = self._tx
        dead = recovery.dead_workers(tx) if self._live else {}
        for worker in self._live:
            tasks = [each for each in worker.tasks if self._project_id in (None, each.project_id)]
            if not tasks and (worker.tasks or worker.is_leased):
                continue
            if worker.id in dead:
                kind, state = Kind.DEAD_WORKER, f"has died, as process {worker.pid} has ended"
                if pids := ", ".join(map(str, dead[worker.id])):
                    state += f"; first end its agent, which goes on as process {pids}"
            elif tx.now - worker.last_heartbeat > worker.stale_after:
                kind, state = Kind.SILENT_WORKER, "has gone silent"
            else:
                continue
            holds = (
                f" that holds {beginning(', '.join(task.id for task in tasks))}" if tasks else ""
            )
            message = f"The {worker.provider} worker{holds} {state}."
            command = self._command("worker reclaim", worker.id)
            task = (tasks[0].project_id, tasks[0].plan_id, tasks[0].id) if tasks else _NOWHERE
            yield AttentionItem(kind, message, worker.last_heartbeat, command, message, *task)

    def _overdue_claims(self) -> Iterator[AttentionItem]:
        for pk, deadline in _overdue.all(self._tx, self._tx.now) if self._live else ():
            task = _tasks_by_key.one(self._tx, [pk])
            if plan := self._plans.get(task.plan_id):
                about = "is past its time limit, and nothing has ended its claim"
                yield _item(
                    Kind.OVERDUE, plan, task.id, about, deadline, self._command("worker reap")
                )

    def _stopped_plans(self) -> Iterator[AttentionItem]:
        for plan_id in dict.fromkeys(task.plan_id for task in self._firsts):
            plan = self._plans[plan_id]
            if plan.status in (PlanStatus.PAUSED, PlanStatus.FAILED_PARTIAL):
                about = f"is {plan.status}, and has queued tasks"
                command = self._command("plan resume", plan.slug, project_id=plan.project_id)
                yield _item(Kind.PLAN_NOT_ACTIVE, plan, None, about, plan.updated_at, command)

    def _budgets(self) -> Iterator[AttentionItem]:
        for project_id in sorted({self._plans[task.plan_id].project_id for task in self._firsts}):
            rows = budgets.rows_of_project.all(self._tx, project_id)
            wanted = _wanted_room.all(self._tx, self._plans) if rows else []
            for row, budget in zip(rows, budgets.of_project(self._tx, project_id), strict=True):
                spent = budget_usage.counted(budget)
                if row.is_exhausted_by(spent):
                    state = "is used up"
                elif refused := [a for a in self._asked(row, wanted) if row.lacks_room(spent, a)]:
                    state = f"has no room for a reservation of {min(refused)}"
                else:
                    continue
                if self._stops_a_task(budget):
                    yield self._over_budget(budget, state)

    def _asked(self, budget: BudgetRow, wanted: list[_Wanted]) -> Iterator[Amounts]:
        """What tasks wait to reserve, and what a worker was refused, unless others do the work."""
        for task in wanted:
            if task.project_id == budget.project_id and budget.plan_id in (None, task.plan_id):
                yield Amounts(task.wanted_usd, task.wanted_tokens)
        is_working = any(
            budget.covers(Spender(task.project_id, task.plan_id, worker.provider))
            for worker in self._live
            for task in worker.tasks
        )
        if budget.refused and not is_working:
            yield budget.refused

    def _stops_a_task(self, budget: records.Budget) -> bool:
        uncovered = [
            Claimant.of(worker, Amounts())
            for worker in self._live
            if budget.provider not in (None, worker.provider)
        ]
        return any(
            self._plans[task.plan_id].project_id == budget.project_id
            and budget.plan_id in (None, task.plan_id)
            and budget.provider in (None, *(task.candidate.providers or [budget.provider]))
            and not any(fits(other, task.candidate) for other in uncovered)
            for task in self._firsts
        )

    def _over_budget(self, budget: records.Budget, state: str) -> AttentionItem:
        slug = budget.plan_id and self._plans[budget.plan_id].slug
        message = f"The budget of {replace(budget, plan_id=slug)} {state}."
        scope = {"provider": budget.provider, "period": budget.period}
        since = event_log.last_time(
            self._tx, EventKind.BUDGET_EXHAUSTED, budget.project_id, budget.plan_id, scope
        )
        caps = {
            "usd": None if budget.usd is None else "AMOUNT",
            "tokens": None if budget.tokens is None else "N",
        }
        options = [f"--{k}={v}" for k, v in (caps | scope | {"plan": slug}).items() if v]
        command = self._command("budget set", options=options, project_id=budget.project_id)
        where = (budget.project_id, budget.plan_id, None)
        return AttentionItem(Kind.OVER_BUDGET, message, since, command, message, *where)

    def _pauses(self) -> Iterator[AttentionItem]:
        for pause in sorted(providers.pauses_in_force.all(self._tx, self._tx.now)):
            message = f"{pause.provider} is paused until {pause.until:%Y-%m-%d %H:%M:%S} UTC"
            message += f": {beginning(pause.reason)}" if pause.reason else "."
            since = pause.outage_at or event_log.last_time(
                self._tx, EventKind.PROVIDER_PAUSED, None, None, {"provider": pause.provider}
            )
            command, about = self._command("worker resume", pause.provider), pause.reason or message
            yield AttentionItem(
                Kind.PROVIDER_PAUSED, message, since, command, about, *_NOWHERE, pause.provider
            )

    def _slowed_workers(self) -> Iterator[AttentionItem]:
        for worker in providers.slowed_workers.all(self._tx) if self._live else ():
            message = f"The {worker.provider} worker has slowed down, as {worker.slowed_by}"
            command = self._command("worker resume", worker.provider)
            yield AttentionItem(
                Kind.SLOWED_WORKER,
                message,
                worker.slowed_at,
                command,
                message,
                *_NOWHERE,
                worker.provider,
            )

    def _stopped_tasks(self) -> Iterator[AttentionItem]:
        for task in stopped_tasks(self._tx, list(self._plans)):
            plan, (words, verb) = self._plans[task.plan_id], _WORDS_AND_COMMAND[task.kind]
            message = f"{plan.slug} {task.id} {words}: {beginning(task.about)}"
            command = self._command(f"task {verb}", plan.slug, task.id, project_id=plan.project_id)
            if task.kind == Kind.QUESTION:  # A shell refuses this, so it is never the answer.
                command += " <answer>"
            where = (plan.project_id, plan.id, task.id)
            yield AttentionItem(task.kind, message, task.since, command, task.about, *where)

    def _tasks_without_a_worker(self) -> Iterator[AttentionItem]:
        """Long lines for a provider's slot are usual, so each is given by its first task alone."""
        tx = self._tx
        if not (self._live or providers.limits(tx)):
            return
        row_of = {id: PlanRow(id, plan.project_id, plan.status) for id, plan in self._plans.items()}
        plans = {row_of[first.plan_id]: _UP_TO_WORKERS for first in self._firsts}
        rules = ClaimRules(tx, Claimant(), plans, lock=False)
        alike_at_limit = defaultdict(list)
        for first in sorted(self._firsts, key=QueuedTask.claim_order):
            plan = self._plans[first.plan_id]
            why = rules.why_not(row_of[plan.id], first.candidate)
            if why and why.reason == WaitReason.NO_CAPABLE_WORKER:
                alike = queues.in_claim_order(tx, plan.id, first.routing, first)
                for task in _tasks_by_key.all(tx, [each.pk for each in alike]):
                    options = self._options_to_lift_routing(first.candidate, task)
                    command = self._command(
                        "task edit", plan.slug, task.id, options=options, project_id=plan.project_id
                    )
                    yield _item(
                        Kind.NO_CAPABLE_WORKER, plan, task.id, str(why), task.since, command
                    )
            elif why and why.reason == WaitReason.PROVIDER_FULL:
                alike_at_limit[plan.id, routing_keys.without_path(first.routing), why].append(first)
        for (plan_id, _, why), firsts in alike_at_limit.items():
            task = _tasks_by_key.one(tx, [firsts[0].pk])
            behind = sum(queues.count_of_routing.one(tx, plan_id, f.routing) for f in firsts) - 1
            about = f"{why}, with {behind:,} more behind it" if behind else str(why)
            command = self._command("worker limit", str(why.provider), "N")
            yield _item(
                Kind.PROVIDER_FULL, self._plans[plan_id], task.id, about, task.since, command
            )

    def _options_to_lift_routing(self, needs: Candidate, task: _TaskRow) -> list[str]:
        """Rework that must avoid its reviewer's provider goes there once that is named."""
        live = sorted({worker.provider for worker in self._live})
        options = ["--clear=requires"] if needs.requires else []
        if set(live) <= set(task.reviewer_providers):
            options.append(f"--provider={live[0]}")
        elif needs.providers:
            options.append("--clear=provider")
        if set(needs.excluded_providers) - set(task.reviewer_providers):
            options.append("--clear=different-from")
        return options

    def _command(
        self, name: str, *given: str, options: Collection[str] = (), project_id: str | None = None
    ) -> str:
        """A command line. It names the project only in a list of several, as a folder picks it."""
        if project_id is not None and self._project_id is None:
            options = [*options, f"--project={project_id}"]
        looks_like_option = any(each.startswith("-") for each in given)
        words = [*options, "--", *given] if looks_like_option else [*given, *options]
        return shlex.join(["planstore", *name.split(), *words])


def _item(
    kind: Kind, plan: records.Plan, task_id: str | None, about: str, since: datetime, command: str
) -> AttentionItem:
    message = f"{' '.join(filter(None, (plan.slug, task_id, about)))}."
    return AttentionItem(kind, message, since, command, about, plan.project_id, plan.id, task_id)
