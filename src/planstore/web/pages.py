"""What each page reads. Every list is bounded, so that a page stays small in any store.

A page takes no snapshot, which on some file systems would copy the store. If a change comes between
two of its reads, the script fetches it again a second later.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, Self

from planstore import (
    AttentionItem,
    AttentionKind,
    BudgetPeriod,
    InvalidInput,
    Plan,
    Project,
    Store,
    Task,
    TaskStatus,
)
from planstore.display import units, views, work
from planstore.display.work import Work
from planstore.web import charts, graph, seen, states
from planstore.web.rendering import link

Page = dict[str, Any]

_NIGHT = timedelta(hours=12)
_MOST_CARDS, _MOST_LISTED, _MOST_BARS = 12, 50, 12
_MOST_DRAWN, _MOST_NEIGHBOURS, _MOST_ADDED_UP = 300, 20, 2000
#: A plan of up to so many tasks is drawn with its finished ones.
_SMALL_PLAN = 24
_SHOWN_OF_LOG = 60_000

_OPEN = [status for status in TaskStatus if not status.has_succeeded]
_TASK_LISTS = {
    "open": _OPEN,
    "running": [TaskStatus.RUNNING],
    "gated": [TaskStatus.READY_PENDING_APPROVAL],
    "stopped": [TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED],
    "finished": [status for status in TaskStatus if status.has_succeeded],
    "all": list(TaskStatus),
}
_HOURS = {1: "1 hour", 12: "12 hours", 0: "All"}
_DAYS = {7: "7 days", 30: "30 days", 365: "A year"}


@dataclass(frozen=True)
class Place:
    """What a page is about, from its address. `log` is that of the attempt that it shows."""

    path: str
    query: Mapping[str, str]
    project: Project
    plan: Plan | None = None
    task: Task | None = None
    attempt: int = 0
    log: str = ""

    @classmethod
    def find(cls, store: Store, query: Mapping[str, str], path: str) -> Self | None:
        """None if the address names no project."""
        if path not in ("/plan", "/task"):
            id = query.get("project")
            return cls(path, query, store.projects.get(id)) if id else None
        plan = store.plans.get(query.get("plan", ""))
        project = store.projects.get(plan.project_id)
        if path == "/plan":
            return cls(path, query, project, plan)
        task = store.tasks.get(plan, query.get("task", ""))
        attempt = _number(query, "attempt") or task.attempts
        log = store.tasks.log(plan, task.id, attempt=attempt or None)
        return cls(path, query, project, plan, task, attempt, log)

    def link(self, /, **changes: object) -> str:
        """This page's address, with some parameters changed."""
        return link(self.path, **{**self.query, **changes})


class Card(NamedTuple):
    """Something that needs a person, with the task that it is about."""

    item: AttentionItem
    task: Task | None
    shown: seen.Shown


def latest_project_id(store: Store) -> str | None:
    """The project whose plan has changed last, or else any."""
    ids = [plan.project_id for plan in store.plans.list()[:1]]
    return next(iter(ids or [project.id for project in store.projects.list()]), None)


def frame(store: Store, place: Place) -> Page:
    """What is around every page."""
    projects = sorted(store.projects.list(), key=lambda project: project.name.casefold())
    return {"place": place, "projects": projects, "zone": datetime.now(UTC).astimezone().tzname()}


def home(store: Store, place: Place) -> Page:
    """What needs a person, who is working, the last night, and the plans."""
    project, since = place.project, datetime.now(UTC) - _NIGHT
    plans = sorted(store.plans.list(project), key=lambda plan: plan.status not in views.OPEN_PLANS)
    slugs: dict[str | None, str] = {plan.id: plan.slug for plan in plans}
    skipped = _number(place.query, "skip")
    stuck = [item for item in store.attention(project) if views.needs_a_person(item)]
    running = [
        task
        for worker in store.workers.list(live=True)
        for task in worker.tasks
        if task.project_id == project.id
    ]
    attempts = store.claims.history(project, since=since, limit=_MOST_ADDED_UP)
    done = [each for each in attempts if work.is_done_by(each)]
    latest = sorted(done, key=lambda each: each.ended_at or since, reverse=True)[:8]
    return {
        "slugs": slugs,
        "stuck": stuck,
        "cards": _cards(store, stuck),
        "asking": _asking(stuck),
        "running_count": len(running),
        "running": [
            (task, store.tasks.attempts(task.plan_id, task.id)[-1])
            for task in running[:_MOST_LISTED]
        ],
        "plans": [(plan, store.plans.progress(plan)) for plan in plans[skipped:][:_MOST_LISTED]],
        "more_plans": skipped + _MOST_LISTED if len(plans) > skipped + _MOST_LISTED else None,
        "caps": list(work.caps(store.budgets.list(project), slugs))[:_MOST_LISTED],
        "done_count": len(done),
        "latest": [(store.tasks.get(each.plan_id, each.task_id), each) for each in latest],
        "worked": Work.of(attempts, since),
        "is_partial": len(attempts) == _MOST_ADDED_UP,
        "thrown_away": Work.of([each for each in attempts if each.thrown_away], since),
        "spent": units.spent(store.spend.summary(project, since=since).values()),
    }


def plan(store: Store, place: Place) -> Page:
    """A plan's graph, its timeline, and a page of its tasks. A search shows only what it finds."""
    plan = place.plan
    assert plan
    progress = store.plans.progress(plan)
    stuck = [item for item in store.attention(place.project) if views.needs_a_person(item, plan)]
    counts = {name: sum(map(progress.counts.__getitem__, of)) for name, of in _TASK_LISTS.items()}
    is_all_shown = progress.total <= _SMALL_PLAN or not counts["open"]
    total_caps = (
        budget.usd
        for budget in store.budgets.list(place.project)
        if budget.plan_id == plan.id and not (budget.period or budget.provider)
    )
    page = {
        "progress": progress,
        "counts": counts,
        "stuck": stuck,
        "spent": units.spent(store.spend.summary(place.project, plan_id=plan).values()),
        "cap": next(total_caps, None),
    } | _task_list(
        store, plan, place.query.get("show", "all" if is_all_shown else "open"), place.query
    )
    if page["wanted"]:
        return page
    is_folded = place.query.get("fold", "no" if is_all_shown else "yes") == "yes"
    drawn = store.tasks.find(plan_id=plan, statuses=_OPEN if is_folded else None, limit=_MOST_DRAWN)
    asking = _asking(stuck)
    return (
        page
        | _timeline(store, plan, place.query)
        | {
            "cards": _cards(store, stuck),
            "is_folded": is_folded,
            "drawn": len(drawn),
            "graph": graph.lay_out(
                [(each, states.of_task(each, (plan.id, each.id) in asking)) for each in drawn],
                store.tasks.dependencies(plan, task_ids=[each.id for each in drawn]),
                finished=counts["finished"] if is_folded else 0,
            ),
        }
    )


def task(store: Store, place: Place) -> Page:
    """A task's text, its neighbours, its attempts with one's log, and what was said about it."""
    task = place.task
    assert task
    key = (task.plan_id, task.id)
    why = store.plans.explain(task.plan_id, task_ids=[task.id]).get(task.id)
    before, after = store.tasks.neighbours(*key, limit=_MOST_NEIGHBOURS + 1)
    is_partial = max(len(before), len(after)) > _MOST_NEIGHBOURS
    before, after = before[:_MOST_NEIGHBOURS], after[:_MOST_NEIGHBOURS]
    state = states.of_task(task, bool(why and why.question))
    attempts, messages = store.tasks.attempts(*key), store.messages.list(*key)
    end_of_log = place.log[-_SHOWN_OF_LOG:]
    is_log_cut = len(end_of_log) < len(place.log)
    return {
        "state": state,
        "why": why,
        "verdict": views.verdict_if_done(task, lambda: attempts),
        "shown": seen.of_task(task),
        "question": why and why.question and seen.of_question(why.question),
        "graph": graph.lay_out(
            [(task, state), *((each, states.of_task(each)) for each in (*before, *after))],
            {task.id: [each.id for each in before]} | {each.id: [task.id] for each in after},
            most_rows=_MOST_NEIGHBOURS,
        ),
        "is_partial": is_partial,
        "worked": Work.of(attempts),
        "attempts": attempts,
        "log": end_of_log.partition("\n")[2] or end_of_log if is_log_cut else end_of_log,
        "is_log_cut": is_log_cut,
        "messages": messages,
    }


def whole_log(store: Store, query: Mapping[str, str]) -> str:
    """The log of the attempt that an address names."""
    place = Place.find(store, query, "/task")
    assert place
    return place.log


def spend(store: Store, place: Place) -> Page:
    """The spend of some days, or of one of them, against the budgets."""
    project, today = place.project, datetime.now(UTC).date()
    length = _choice(place.query, "days", _DAYS, 30)
    days = [today - timedelta(days=back) for back in reversed(range(length))]
    chosen = next((day for day in days if str(day) == place.query.get("day")), None)
    by_day = store.spend.summary(project, "day", since=_start_of(days[0]))
    period: dict[str, Any] = {"since": _start_of(chosen or days[0]), "top": _MOST_BARS}
    if chosen:
        period["until"] = _start_of(chosen + timedelta(days=1))
    slugs: dict[str | None, str] = {plan.id: plan.slug for plan in store.plans.list(project)}
    budgets = store.budgets.list(project)
    daily = (b for b in budgets if b.period == BudgetPeriod.DAY and not (b.provider or b.plan_id))
    daily_cap = next((budget.usd for budget in daily), None)
    by_task = work.costliest_first(store.spend.summary(project, "task", **period))
    under_no_task = by_task.pop(None, None)
    tasks = {key: store.tasks.get(*key) for key in by_task if key[0] in slugs}
    return {
        "periods": _DAYS,
        "days": days,
        "chosen": chosen,
        "by_day": by_day,
        "daily_cap": daily_cap,
        "by_provider": work.costliest_first(store.spend.summary(project, "provider", **period)),
        "by_model": work.costliest_first(store.spend.summary(project, "model", **period)),
        "by_task": by_task,
        "under_no_task": under_no_task,
        "tasks": tasks,
        "links": {(plan, task): link("/task", plan=plan, task=task) for plan, task in tasks},
        "slugs": slugs,
        "caps": list(work.caps(budgets, slugs))[:_MOST_LISTED],
    }


def _timeline(store: Store, plan: Plan, query: Mapping[str, str]) -> Page:
    hours = _choice(query, "hours", _HOURS, 0)
    since = datetime.now(UTC) - timedelta(hours=hours) if hours else None
    attempts = store.claims.history(plan.project_id, plan_id=plan, since=since, limit=_MOST_DRAWN)
    return {
        "periods": _HOURS,
        "hours": hours,
        "timeline": charts.timeline(attempts, since) if attempts else None,
        "is_partial": len(attempts) == _MOST_DRAWN,
        "worked": Work.of(attempts, since),
        "thrown_away": Work.of([each for each in attempts if each.thrown_away], since),
    }


def _task_list(store: Store, plan: Plan, listed: str, query: Mapping[str, str]) -> Page:
    if listed not in _TASK_LISTS:
        raise InvalidInput(f"show must be one of: {', '.join(_TASK_LISTS)}")
    wanted = query.get("find", "").strip()
    tasks = store.tasks.find(
        plan_id=plan,
        statuses=_TASK_LISTS[listed],
        text=wanted or None,
        after=store.tasks.get(plan, query["after"]) if "after" in query else None,
        limit=_MOST_LISTED + 1,
    )

    shown = tasks[:_MOST_LISTED]
    why = store.plans.explain(plan, task_ids=[each.id for each in shown])
    return {
        "listed": listed,
        "wanted": wanted,
        "rows": [
            (each, why.get(each.id), store.tasks.attempts(plan, each.id) if each.attempts else [])
            for each in shown
        ],
        "has_more": len(tasks) > _MOST_LISTED,
    }


def _cards(store: Store, stuck: Sequence[AttentionItem]) -> list[Card]:
    def card(item: AttentionItem) -> Card:
        if not (item.plan_id and item.task_id):
            return Card(item, None, {})
        task = store.tasks.get(item.plan_id, item.task_id)
        if item.kind == AttentionKind.QUESTION:
            return Card(item, task, seen.of_question(item.about))
        return Card(item, task, seen.of_task(task))

    # A night of failures must not crowd out the one question, which a single word may resolve.
    is_failure = (AttentionKind.FAILED, AttentionKind.BLOCKED, AttentionKind.NO_CAPABLE_WORKER)
    return list(map(card, sorted(stuck, key=lambda item: item.kind in is_failure)[:_MOST_CARDS]))


def _asking(stuck: Sequence[AttentionItem]) -> set[tuple[str | None, str | None]]:
    return {(item.plan_id, item.task_id) for item in stuck if item.kind == AttentionKind.QUESTION}


def _number(query: Mapping[str, str], name: str) -> int:
    text = query.get(name, "0")
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInput(f"{name} must be a whole number")
    return int(text)


def _choice(query: Mapping[str, str], name: str, choices: Mapping[int, str], usual: int) -> int:
    if (number := _number(query, name) if name in query else usual) not in choices:
        raise InvalidInput(f"{name} must be one of: {', '.join(map(str, choices))}")
    return number


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
