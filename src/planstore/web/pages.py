"""What each page reads. Every list is bounded, so that a page stays small in any store.

A page takes no snapshot, which on some file systems would copy the store. If a change comes between
two of its reads, the script fetches it again a second later.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from planstore import (
    Attempt,
    AttentionItem,
    AttentionKind,
    BudgetPeriod,
    EventKind,
    Plan,
    Store,
    Task,
    TaskStatus,
)
from planstore.display import units, views, work
from planstore.display.work import LostWorkers, Work
from planstore.web import charts, graph, seen, states
from planstore.web.place import Place
from planstore.web.rendering import link

Page = dict[str, Any]

_MOST_CARDS, _MOST_CARDS_OF_PLAN, _MOST_LATELY, _MOST_LISTED, _MOST_BARS = 12, 3, 6, 50, 12
_MOST_DRAWN, _MOST_NEIGHBOURS, _MOST_ADDED_UP, _MOST_EVENTS = 300, 20, 2000, 200
#: A plan of up to so many tasks is shown with its finished ones.
_SMALL_PLAN = 24
_SHOWN_OF_LOG = 60_000

_TASK_LISTS = {
    "open": [status for status in TaskStatus if not status.has_succeeded],
    "running": [TaskStatus.RUNNING],
    "gated": [TaskStatus.READY_PENDING_APPROVAL],
    "stopped": list(states.STOPPED),
    "finished": [status for status in TaskStatus if status.has_succeeded],
    "all": list(TaskStatus),
}
_HOURS_OF_HOME = {"12": "12 hours", "24": "24 hours", "72": "3 days"}
_HOURS_OF_TIMELINE = {"1": "1 hour", "12": "12 hours", "0": "All"}
_DAYS_OF_SPEND = {"7": "7 days", "30": "30 days", "365": "A year"}
#: A night of these must not crowd out the one question, which a single word may resolve.
_LISTED_LAST = (AttentionKind.FAILED, AttentionKind.BLOCKED, AttentionKind.NO_CAPABLE_WORKER)


class Card(NamedTuple):
    """Something that needs a person, with the task that it is about."""

    item: AttentionItem
    task: Task | None
    shown: seen.Shown


class _Troubles:
    """What is stuck in a project or a plan, and how that bears on its tasks."""

    def __init__(self, store: Store, place: Place) -> None:
        items = store.attention(place.project)
        self._store, self.lost = store, LostWorkers(store, items)
        self.stuck = [item for item in items if views.needs_a_person(item, place.plan)]
        self._asking = {(i.plan_id, i.task_id) for i in items if i.kind == AttentionKind.QUESTION}

    def state_of(self, task: Task) -> states.State:
        asks = (task.plan_id, task.id) in self._asking
        return states.of_task(task, asks=asks, is_lost=self.lost.hold(task))

    def attempts_at(self, task: Task) -> list[Attempt]:
        found = self._store.tasks.attempts(task.plan_id, task.id) if task.attempts else []
        return self.lost.cut_short(found)

    def cards(self, most: int) -> list[Card]:
        items = sorted(self.stuck, key=lambda item: item.kind in _LISTED_LAST)
        return list(map(self._card, items[:most]))

    def _card(self, item: AttentionItem) -> Card:
        if not (item.plan_id and item.task_id):
            return Card(item, None, {})
        task = self._store.tasks.get(item.plan_id, item.task_id)
        is_question = item.kind == AttentionKind.QUESTION
        return Card(item, task, seen.of_question(item.about) if is_question else seen.of_task(task))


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
    project, troubles = place.project, _Troubles(store, place)
    plans = sorted(store.plans.list(project), key=lambda plan: plan.status not in views.OPEN_PLANS)
    slugs: dict[str | None, str] = {plan.id: plan.slug for plan in plans}
    first = place.number("skip")
    held = troubles.lost.tasks
    running = [t for t in held if t.project_id == project.id and t.status == TaskStatus.RUNNING]
    hours = place.choice("hours", _HOURS_OF_HOME, "12")
    since = datetime.now(UTC) - timedelta(hours=int(hours))
    attempts = store.claims.history(project, since=since, limit=_MOST_ADDED_UP)
    attempts = troubles.lost.cut_short(attempts)
    done = sorted(filter(work.is_done_by, attempts), key=lambda each: each.ended_at or since)
    wasted = work.thrown_away_by_task(attempts, since)

    def task_of(attempt: Attempt) -> Task:
        return store.tasks.get(attempt.plan_id, attempt.task_id)

    return _sums(attempts, since, _MOST_ADDED_UP) | {
        "periods": _HOURS_OF_HOME,
        "hours": hours,
        "done_count": len(done),
        "spent": units.spent(store.spend.summary(project, since=since).values()),
        "stuck": troubles.stuck,
        "cards": troubles.cards(_MOST_CARDS),
        "running_count": len(running),
        "running": [
            (task, troubles.state_of(task), troubles.attempts_at(task)[-1])
            for task in running[:_MOST_LISTED]
        ],
        "latest": [(task_of(each), each) for each in done[::-1][:_MOST_LATELY]],
        "wasted": [(task_of(last), total) for total, last in wasted[:_MOST_LATELY]],
        "slugs": slugs,
        "plans": [(plan, store.plans.progress(plan)) for plan in plans[first:][:_MOST_LISTED]],
        "more_plans": first + _MOST_LISTED if len(plans) > first + _MOST_LISTED else None,
        "caps": list(work.caps(store.budgets.list(project), slugs))[:_MOST_LISTED],
    }


def plan(store: Store, place: Place) -> Page:
    """A plan's graph, its timeline, and a page of its tasks. A search shows only what it finds."""
    plan, troubles = place.plan, _Troubles(store, place)
    assert plan
    progress = store.plans.progress(plan)
    counts = {name: sum(map(progress.counts.__getitem__, of)) for name, of in _TASK_LISTS.items()}
    usual = "all" if progress.total <= _SMALL_PLAN or not counts["open"] else "open"
    budgets = store.budgets.list(place.project)
    total_caps = (b.usd for b in budgets if b.plan_id == plan.id and not (b.period or b.provider))
    page = _task_list(store, place, plan, troubles, usual) | {
        "progress": progress,
        "counts": counts,
        "stuck": troubles.stuck,
        "spent": units.spent(store.spend.summary(place.project, plan_id=plan).values()),
        "cap": next(total_caps, None),
    }
    if page["wanted"]:
        return page
    drawn = place.choice("graph", ("open", "all"), usual)
    tasks = store.tasks.find(plan_id=plan, statuses=_TASK_LISTS[drawn], limit=_MOST_DRAWN)
    hours = place.choice("hours", _HOURS_OF_TIMELINE, "0")
    since = datetime.now(UTC) - timedelta(hours=int(hours)) if int(hours) else None
    attempts = store.claims.history(place.project, plan_id=plan, since=since, limit=_MOST_DRAWN)
    attempts = troubles.lost.cut_short(attempts)
    page |= _sums(attempts, since, _MOST_DRAWN)
    return page | {
        "cards": troubles.cards(_MOST_CARDS_OF_PLAN),
        "drawn": drawn,
        "drawn_count": len(tasks),
        "graph": graph.lay_out(
            [(each, troubles.state_of(each)) for each in tasks],
            store.tasks.dependencies(plan, task_ids=[each.id for each in tasks]),
            finished=counts["finished"] if drawn == "open" else 0,
        ),
        "periods": _HOURS_OF_TIMELINE,
        "hours": hours,
        "timeline": charts.timeline(attempts, since) if attempts else None,
    }


def task(store: Store, place: Place) -> Page:
    """A task's text, its neighbours, its attempts with one's log, and what was said about it."""
    task, troubles = place.task, _Troubles(store, place)
    assert task
    key, attempts = (task.plan_id, task.id), troubles.attempts_at(task)
    why = store.plans.explain(task.plan_id, task_ids=[task.id]).get(task.id)
    sides = store.tasks.neighbours(*key, limit=_MOST_NEIGHBOURS + 1)
    before, after = (side[:_MOST_NEIGHBOURS] for side in sides)
    by_people = [
        each for each in store.events.for_task(*key, _MOST_EVENTS) if each.stream == "orch"
    ]
    is_log_cut, log = len(place.log) > _SHOWN_OF_LOG, place.log[-_SHOWN_OF_LOG:]
    return {
        "state": troubles.state_of(task),
        "why": why,
        "approver": next((e.actor for e in by_people if e.kind == EventKind.TASK_APPROVED), None),
        "verdict": views.verdict_if_done(task, lambda: attempts),
        "shown": seen.of_task(task),
        "question": why and why.question and seen.of_question(why.question),
        "attempts": attempts,
        "log": (is_log_cut and log.partition("\n")[2]) or log,
        "is_log_cut": is_log_cut,
        "graph": graph.lay_out(
            [(each, troubles.state_of(each)) for each in (task, *before, *after)],
            {task.id: [each.id for each in before]} | {each.id: [task.id] for each in after},
            most_rows=_MOST_NEIGHBOURS,
        ),
        "is_partial": max(map(len, sides)) > _MOST_NEIGHBOURS,
        "messages": store.messages.list(*key),
        # A message has no author, but the event that was logged with it has.
        "authors": {e.occurred_at: e.actor for e in by_people if e.kind == EventKind.MESSAGE_ADDED},
    }


def spend(store: Store, place: Place) -> Page:
    """The spend of some days, or of one of them, against the budgets."""
    project, today = place.project, datetime.now(UTC).date()
    length = place.choice("days", _DAYS_OF_SPEND, "30")
    days = [today - timedelta(days=back) for back in reversed(range(int(length)))]
    chosen = next((day for day in days if str(day) == place.query.get("day")), None)
    period: dict[str, Any] = {"since": _start_of(chosen or days[0]), "top": _MOST_BARS}
    if chosen:
        period["until"] = _start_of(chosen + timedelta(days=1))
    slugs: dict[str | None, str] = {plan.id: plan.slug for plan in store.plans.list(project)}
    budgets = store.budgets.list(project)
    daily = (b for b in budgets if b.period == BudgetPeriod.DAY and not (b.provider or b.plan_id))
    by_task = work.costliest_first(store.spend.summary(project, "task", **period))
    under_no_task = by_task.pop(None, None)
    tasks = {key: store.tasks.get(*key) for key in by_task if key[0] in slugs}
    return {
        "periods": _DAYS_OF_SPEND,
        "length": length,
        "days": days,
        "chosen": chosen,
        "by_day": store.spend.summary(project, "day", since=_start_of(days[0])),
        "daily_cap": next((budget.usd for budget in daily), None),
        "caps": list(work.caps(budgets, slugs))[:_MOST_LISTED],
        "by_provider": work.costliest_first(store.spend.summary(project, "provider", **period)),
        "by_model": work.costliest_first(store.spend.summary(project, "model", **period)),
        "by_task": by_task,
        "under_no_task": under_no_task,
        "tasks": tasks,
        "links": {(plan, task): link("/task", plan=plan, task=task) for plan, task in tasks},
        "slugs": slugs,
    }


def _sums(attempts: Sequence[Attempt], since: datetime | None, most: int) -> Page:
    return {
        "worked": Work.of(attempts, since),
        "thrown_away": Work.of([each for each in attempts if each.thrown_away], since),
        "is_partial": len(attempts) == most,
    }


def _task_list(store: Store, place: Place, plan: Plan, troubles: _Troubles, usual: str) -> Page:
    listed, wanted = place.choice("show", _TASK_LISTS, usual), place.query.get("find", "").strip()
    found = store.tasks.find(
        plan_id=plan,
        statuses=_TASK_LISTS[listed],
        text=wanted or None,
        after=store.tasks.get(plan, place.query["after"]) if "after" in place.query else None,
        limit=_MOST_LISTED + 1,
    )
    tasks = found[:_MOST_LISTED]
    why = store.plans.explain(plan, task_ids=[each.id for each in tasks])
    return {
        "listed": listed,
        "wanted": wanted,
        "rows": [(t, troubles.state_of(t), why.get(t.id), troubles.attempts_at(t)) for t in tasks],
        "has_more": len(found) > len(tasks),
    }


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
