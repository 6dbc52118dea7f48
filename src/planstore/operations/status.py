"""How a project stands: its plans, its workers, what is stuck, and its spend."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from planstore.core import attention
from planstore.core.claims.explanations import tasks_without_a_worker
from planstore.core.lookups import PlanRow
from planstore.display import views
from planstore.operations import listing
from planstore.records import Budget, Plan, Progress, Project, StatusCounts, Worker
from planstore.store import Store, database_of


@dataclass(frozen=True)
class StuckTask:
    """A task that cannot go on without a person, or without a worker."""

    kind: str
    plan: str
    task: str
    about: str


@dataclass(frozen=True)
class Status:
    """A project at one moment. `workers` are those that have one of its tasks."""

    project: Project
    counts: StatusCounts
    plans: list[tuple[Plan, Progress]]
    workers: list[Worker]
    needs_a_person: list[StuckTask]
    spend: dict[str, Decimal | None]
    budgets: list[Budget]
    pauses: dict[str, datetime]
    limits: dict[str, int]
    needs_a_worker: list[StuckTask]

    def view(self) -> views.View:
        """The same, for JSON."""
        return vars(self) | {"plans": [views.plan_summary(*each) for each in self.plans]}


def of_project(store: Store, project: Project) -> Status:
    """The project's status."""
    with store.snapshot() as moment:
        plans = listing.open_plans(moment, project.id)
        return Status(
            project,
            moment.status(project),
            [(plan, moment.plans.progress(plan)) for plan in plans],
            [
                worker
                for worker in moment.workers.running()
                if any(task.project_id == project.id for task in worker.tasks)
            ],
            needing_a_person(moment, plans),
            moment.spend.by_provider(project),
            moment.budgets.list(project),
            moment.workers.pauses(),
            moment.workers.limits(),
            _needing_a_worker(moment, plans),
        )


def needing_a_person(store: Store, plans: Sequence[Plan]) -> list[StuckTask]:
    """Gates, open questions, blocked and failed tasks, and cancelled ones that others wait for."""
    slugs = {plan.id: plan.slug for plan in plans}
    with database_of(store).read(snapshot=True) as tx:
        needs = attention.in_plans(tx, list(slugs))
    return [StuckTask(each.kind, slugs[each.plan_id], each.task_id, each.about) for each in needs]


def _needing_a_worker(store: Store, plans: Sequence[Plan]) -> list[StuckTask]:
    """`plans.explain` would say the same, but reads every task of a plan."""
    slugs = {plan.id: plan.slug for plan in plans}
    rows = [PlanRow(plan.id, plan.project_id, plan.status) for plan in plans]
    with database_of(store).read(snapshot=True) as tx:
        waiting = tasks_without_a_worker(tx, rows)
    stuck = []
    for plan_id, task_id, why, tasks_behind in waiting:
        about = f"{why}, with {tasks_behind:,} more behind it" if tasks_behind else str(why)
        stuck.append(StuckTask(str(why.reason), slugs[plan_id], task_id, about))
    return stuck
