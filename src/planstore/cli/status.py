"""`planstore status`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import typer

from planstore.cli import budgets, output, plans
from planstore.cli.selection import Json, selection_of
from planstore.cli.workers import host_and_pid
from planstore.records import Plan, PlanStatus

if TYPE_CHECKING:
    from planstore import Store

_CLOSED = (PlanStatus.DONE, PlanStatus.ARCHIVED, PlanStatus.ABANDONED)
_MOST_LISTED = 10


class StuckTask(NamedTuple):
    """A task that cannot go on without a person, or without a worker."""

    kind: str
    plan: str
    task: str
    about: str


def show(context: typer.Context, json: Json = False) -> None:
    """Show plans, running workers, what needs a person or a worker, and spend."""
    selection = selection_of(context)
    store, project = selection.store, selection.project
    slugs = selection.slugs()
    open_plans = [plan for plan in store.plans.list(project.id) if plan.status not in _CLOSED]
    progress = [(plan, store.plans.progress(plan.id)) for plan in open_plans]
    working = [
        (w, t) for w in store.workers.running() for t in w.tasks if t.project_id == project.id
    ]
    stuck = _needs_a_person(store, open_plans)
    spend = store.spend.by_provider(project.id)
    project_budgets = store.budgets.list(project.id)
    pauses, limits = store.workers.pauses(), store.workers.limits()
    unserved = _without_a_worker(store, open_plans)
    if json:
        output.as_json(
            {
                "project": project,
                "counts": store.status(project.id),
                "plans": [plans.summary(plan, counts) for plan, counts in progress],
                "workers": list({worker.id: worker for worker, _ in working}.values()),
                "needs_a_person": [each._asdict() for each in stuck],
                "spend": spend,
                "budgets": project_budgets,
                "pauses": pauses,
                "limits": limits,
                "needs_a_worker": [each._asdict() for each in unserved],
            }
        )
        return

    output.say(
        output.text(project.name, "bold"), output.text(store.projects.path(project.id), "dim")
    )
    _section(
        "Plans", [plans.row(*each) for each in progress], "plan list", right=[3], uncut=[1, 2, 3]
    )
    if not progress:
        output.say("No open plans. Add one with `planstore plan import FILE`.")
    running = [
        (w.provider, host_and_pid(w), slugs[t.plan_id], t.id, t.description) for w, t in working
    ]
    _section("Running", running, "worker list")
    for title, tasks in (("Needs a person", stuck), ("Needs a worker", unserved)):
        rows = [(output.status(each.kind), each.plan, each.task, each.about) for each in tasks]
        _section(title, rows, "plan show PLAN")
    limit_rows = [
        (name, f"at most {output.count(n, 'task')} at once") for name, n in limits.items()
    ]
    _section("Limits", limit_rows, "status --json")
    _section(
        "Paused",
        [(name, f"until {output.local_time(end)}") for name, end in pauses.items()],
        "status --json",
    )
    _section(
        "Spend", [(name, output.dollars(cost)) for name, cost in spend.items()], "spend", right=[1]
    )
    _section("Budgets", budgets.table_rows(project_budgets, slugs), "budget list", uncut=[1])


def _section(
    title: str, rows: Sequence[Sequence[object]], command: str, **layout: list[int]
) -> None:
    if rows:
        output.heading(title)
        output.table(rows[:_MOST_LISTED], (), indent="  ", **layout)
        output.say_more(len(rows) - _MOST_LISTED, f"see `planstore {command}`")


def _needs_a_person(store: "Store", open_plans: Sequence[Plan]) -> list[StuckTask]:
    # Imported late, as `Store` is, so that --help need not load the engine.
    from planstore.maintenance import needing_people

    slugs = {plan.id: plan.slug for plan in open_plans}
    with store._db.read(snapshot=True) as tx:
        needs = needing_people.in_plans(tx, list(slugs))
    return [StuckTask(each.kind, slugs[each.plan_id], each.task_id, each.about) for each in needs]


def _without_a_worker(store: "Store", open_plans: Sequence[Plan]) -> list[StuckTask]:
    """`plans.explain` would say the same, but reads every task of a plan."""
    from planstore.core.claiming.explaining import tasks_without_a_worker
    from planstore.core.lookups import PlanRow

    slugs = {plan.id: plan.slug for plan in open_plans}
    rows = [PlanRow(plan.id, plan.project_id, plan.status) for plan in open_plans]
    with store._db.read(snapshot=True) as tx:
        waiting = tasks_without_a_worker(tx, rows)
    stuck = []
    for plan_id, task_id, why, tasks_behind in waiting:
        about = f"{why}, with {tasks_behind:,} more behind it" if tasks_behind else str(why)
        stuck.append(StuckTask(str(why.reason), slugs[plan_id], task_id, about))
    return stuck
