"""`planstore report`, with which `planstore run` also ends."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from planstore import Attempt, AttentionItem, AttentionKind, Plan, SpendTotal
from planstore.cli import budgets, inputs, output, plans
from planstore.cli.selection import Selection
from planstore.display import units, views
from planstore.display.work import (
    LostWorkers,
    Work,
    costliest_first,
    is_done_by,
    outcome_of,
    thrown_away_by_task,
)

if TYPE_CHECKING:
    from planstore import Store

_MOST_LISTED = 10
_Key = tuple[str, str]


@click.command()
@click.option("--since", default="12h", metavar="TIME", help="How far back: 90m, 12h, 7d.")
@click.option("--plan", "slug", metavar="PLAN", help="Only this plan.")
@click.option(
    "--limit", type=click.IntRange(0), default=_MOST_LISTED, metavar="N", help="Rows; 0 lists all."
)
@inputs.json_option
@click.pass_obj
def show(selection: Selection, since: str, slug: str | None, limit: int, json: bool) -> None:
    """Say what was done, where the time and money went, and what needs a person.

    Time runs from each claim to its end, or to its lost worker's last heartbeat, and adds up across
    agents. Each part lists its costliest rows.
    """
    project, start = selection.project, inputs.ago(since)
    plan = None if slug is None else selection.plan(slug)
    with selection.store.snapshot() as moment:
        stuck = [item for item in moment.attention(project) if views.needs_a_person(item, plan)]
        report = Report(moment, project.id, plan, start, stuck)
        if json:
            output.as_json(report.view())
            return
        open_plans = [plan] if plan else moment.plans.list(project, views.OPEN_PLANS)
        progress = [(each, moment.plans.progress(each)) for each in open_plans]
        lines = output.lines_of(report.draw, limit or None)
        last = [] if report.attempts else moment.claims.history(project, plan_id=plan, limit=1)
    title = f"{slug or project.name}, since {units.local_time(start)}:"
    output.say(output.text(title, "bold"), report.headline())
    for attempt in last:
        ended = units.local_time(attempt.ended_at)
        output.say(f"The last attempt ended at {ended}. To see it, give a longer --since.")
    if unfinished := [(p, made) for p, made in progress if views.done_count(made) < made.total]:
        output.heading("Unfinished plans")
        rows = [
            (*plans.row(each, made)[:-1], f"{made.running:,} running, {made.ready:,} ready")
            for each, made in unfinished[: limit or None]
        ]
        output.table(rows, indent="  ", right=[3], uncut=[1, 2, 3])
        output.say_more(len(unfinished) - len(rows), "--limit 0 lists all")
    for line in lines:
        output.say(line)


class Report:
    """The work in a project or a plan, since a time or from its start."""

    def __init__(
        self,
        store: "Store",
        project_id: str,
        plan: Plan | None,
        since: datetime | None,
        stuck: Sequence[AttentionItem],
    ) -> None:
        self._store, self._since, self._stuck = store, since, stuck
        self._slugs: dict[str | None, str] = {
            each.id: each.slug for each in store.plans.list(project_id)
        }
        self._shows_plans, self._to_see_all = plan is None, "--limit 0 lists all"
        if plan and since is None:
            age = f"{(datetime.now(UTC) - plan.created_at).days + 1}d"
            words = ["planstore", "report", "--plan", plan.slug, "--since", age, "--limit", "0"]
            self._to_see_all = f"see `{shlex.join(words)}`"
        history = store.claims.history(project_id, plan_id=plan, since=since)
        self.attempts = LostWorkers(store, stuck).cut_short(history)
        self._by_task = store.spend.summary(project_id, "task", plan_id=plan, since=since)
        self._by_provider = store.spend.summary(project_id, "provider", plan_id=plan, since=since)
        caps = [
            b for b in store.budgets.list(project_id) if not plan or b.plan_id in (None, plan.id)
        ]
        self._caps = budgets.table_rows(caps, self._slugs)
        self._of_task: dict[_Key, list[Attempt]] = defaultdict(list)
        self._of_provider: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in reversed(self.attempts):
            self._of_task[attempt.plan_id, attempt.task_id].append(attempt)
            self._of_provider[attempt.provider].append(attempt)
        self._work = {key: Work.of(found, since) for key, found in self._of_task.items()}
        keys = sorted(self._of_task, key=self._weight_of_task, reverse=True)
        self._done = [key for key in keys if is_done_by(self._of_task[key][-1])]
        self._others = [key for key in keys if not is_done_by(self._of_task[key][-1])]
        self._thrown_away = [each for each in self.attempts if each.thrown_away]

    def headline(self) -> str:
        """All of it in a sentence."""
        time = units.duration(Work.of(self.attempts, self._since).time)
        cost = units.spent(self._by_provider.values())
        parts = [
            f"{units.count(len(self._done), 'task')} done" if self.attempts else "no work",
            self.attempts and f"{time} of agents' time",
            cost and f"cost {cost}",
            self._stuck and f"{len(self._stuck):,} waiting for a person",
        ]
        return ", ".join(str(part) for part in parts if part) + "."

    def view(self) -> views.View:
        """All of it, for JSON."""
        return {
            "since": self._since,
            "done": list(map(self._task_view, self._done)),
            "other_tasks": list(map(self._task_view, self._others)),
            "providers": [
                {"provider": name, "spend": self._by_provider.get(name)}
                | _effort(Work.of(self._of_provider[name], self._since))
                for name in self._providers()
            ],
            "thrown_away": [
                views.jsonable(each) | {"plan": self._slugs[each.plan_id]}
                for each in self._thrown_away
            ],
            "needs_a_person": self._stuck,
        }

    def draw(self, most: int | None = _MOST_LISTED) -> None:
        """Print it, with so many rows in each part. What needs a person is nearest the prompt."""
        for title, keys in (("Done", self._done), ("Other tasks worked on", self._others)):
            if keys:
                output.heading(title)
                rows = list(map(self._task_row, keys[:most]))
                output.table(rows, indent="  ", right=[3, 4, 5], uncut=[0, 1, 3, 4, 5])
                self._say_more(keys, most)
        if providers := self._providers():
            output.heading("By provider")
            output.table(map(self._provider_row, providers), indent="  ", right=[1, 2, 3])
        if self._thrown_away:
            output.heading(f"Thrown away: {Work.of(self._thrown_away, self._since)}")
            waste = thrown_away_by_task(self._thrown_away, self._since)
            rows = [self._waste_row(*each) for each in waste[:most]]
            output.table(rows, indent="  ", right=[1, 2, 3], uncut=[0, 1, 2, 3])
            self._say_more(waste, most)
        if self._caps:
            output.heading("Budgets")
            output.table(self._caps, indent="  ", uncut=[1])
        if self._stuck:
            output.heading("Needs a person")
            for item in self._stuck[:most]:
                self._draw_item(item)
            self._say_more(self._stuck, most)

    def _providers(self) -> list[str]:
        return list(dict.fromkeys([*costliest_first(self._by_provider), *self._of_provider]))

    def _weight_of_task(self, key: _Key) -> tuple[Decimal, timedelta]:
        total = self._by_task.get(key)
        return (total and total.cost_usd) or Decimal(0), self._work[key].time

    def _task_view(self, key: _Key) -> views.View:
        task, last = self._store.tasks.get(*key), self._of_task[key][-1]
        return {
            "plan": self._slugs[task.plan_id],
            "task": task.id,
            "title": views.title(task),
            "status": task.status,
            "verdict": views.verdict(task, last) if is_done_by(last) else None,
            "provider": last.provider,
            "spend": self._by_task.get(key),
        } | _effort(self._work[key])

    def _task_row(self, key: _Key) -> Sequence[object]:
        task = self._task_view(key)
        state = output.status(task["verdict"] or task["status"])
        numbers = _numbers(self._work[key], task["spend"])
        return (self._name(*key), state, task["provider"], *numbers, task["title"])

    def _provider_row(self, name: str) -> Sequence[object]:
        work = Work.of(self._of_provider[name], self._since)
        return (name, *_numbers(work, self._by_provider.get(name)))

    def _waste_row(self, work: Work, last: Attempt) -> Sequence[object]:
        numbers = (units.count(work.attempts, "attempt"), units.duration(work.time), work.cost)
        why = views.gist(last.reason or "") or outcome_of(last)
        return (self._name(last.plan_id, last.task_id), *numbers, why)

    def _name(self, plan_id: str, task_id: str) -> str:
        return f"{self._slugs[plan_id]} {task_id}" if self._shows_plans else task_id

    def _draw_item(self, item: AttentionItem) -> None:
        name = item.plan_id and item.task_id and self._name(item.plan_id, item.task_id)
        output.say(" ", output.status(item.kind), name)
        output.block(views.start_and_end(item.about) if name else item.message, indent=4)
        if item.kind in (AttentionKind.FAILED, AttentionKind.BLOCKED):
            words = ["planstore", "task", "log", self._slugs[str(item.plan_id)], str(item.task_id)]
            output.say(output.text(f"    $ {shlex.join(words)}", "dim"))
        output.say(output.text(f"    $ {item.command}", "dim"))
        if item.kind == AttentionKind.DEAD_WORKER:
            output.block("Or start it again, which takes its tasks back too.", indent=4)

    def _say_more(self, rows: Sequence[object], most: int | None) -> None:
        output.say_more(len(rows) - len(rows[:most]), self._to_see_all)


def _effort(work: Work) -> views.View:
    return {"attempts": work.attempts, "time": work.time}


def _numbers(work: Work, spend: SpendTotal | None) -> Sequence[str]:
    cost = units.spent([spend] if spend else [])
    return units.count(work.attempts, "attempt"), units.duration(work.time), cost
