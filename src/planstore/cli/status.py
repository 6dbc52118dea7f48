"""`planstore status`."""

import itertools
import json as json_text
import shlex
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import click
from rich.text import Text

from planstore import (
    AttentionItem,
    AttentionKind,
    Budget,
    Plan,
    Progress,
    Project,
    StatusCounts,
    Task,
    Worker,
)
from planstore.cli import budgets, inputs, output, plans
from planstore.cli.selection import Selection
from planstore.cli.workers import host_and_pid
from planstore.display import units, views

_MOST_LISTED = 10
_SECONDS_BETWEEN_LOOKS = 1
_NEEDS_A_WORKER = (AttentionKind.NO_CAPABLE_WORKER, AttentionKind.PROVIDER_FULL)
#: Pauses have a list of their own.
_NEEDS_A_PERSON = set(AttentionKind) - {*_NEEDS_A_WORKER, AttentionKind.PROVIDER_PAUSED}


@dataclass(frozen=True)
class _Screen:
    """A project at one moment. `workers` are those that have one of its tasks."""

    project: Project
    #: Only JSON has them.
    counts: StatusCounts | None
    plans: list[tuple[Plan, Progress]]
    workers: list[Worker]
    attention: list[AttentionItem]
    spend: dict[str, Decimal | None]
    budgets: list[Budget]
    pauses: dict[str, datetime]
    limits: dict[str, int]
    folder: str | None
    slugs: Mapping[str | None, str]
    #: By plan and task, when the running attempt began.
    began: Mapping[tuple[str, str], datetime]

    def stuck(self, kinds: Collection[AttentionKind]) -> list[dict[str, str | None]]:
        """The rows of one of the two lists."""
        return [
            {"kind": i.kind, "plan": self.slugs.get(i.plan_id), "task": i.task_id, "about": i.about}
            for i in self.attention
            if i.kind in kinds
        ]

    def running_for(self, task: Task) -> str:
        """In whole minutes, so that `--watch` in a pipe does not print at each second."""
        if (began := self.began.get((task.plan_id, task.id))) is None:
            return ""  # `workers.set_task` names a task, and claims nothing.
        return units.whole_minutes(datetime.now(UTC) - began)

    def view(self) -> views.View:
        """The same, for JSON."""
        return {
            name: value for name, value in vars(self).items() if name not in ("slugs", "began")
        } | {
            "plans": [views.plan_summary(*each) for each in self.plans],
            "needs_a_person": self.stuck(_NEEDS_A_PERSON),
            "needs_a_worker": self.stuck(_NEEDS_A_WORKER),
        }


@dataclass(frozen=True)
class _Section:
    """A table under a heading. `command` lists all of it."""

    title: str
    rows: Sequence[Sequence[object]]
    command: str
    right: Sequence[int] = ()
    uncut: Sequence[int] = ()
    remedies: Sequence[str] = ()

    def draw_rows(self, most: int) -> None:
        output.table(self.rows[:most], indent="  ", right=self.right, uncut=self.uncut)


@click.command()
@click.option("--watch", "-w", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@inputs.json_option
@click.pass_obj
def show(selection: Selection, watch: bool, json: bool) -> None:
    """Show plans, running workers, what needs a person or a worker, and spend.

    With --watch and no terminal, it prints again at each change; --json prints a line for each.
    """
    screen = _read(selection, json)
    if watch and output.is_terminal() and not json:
        _watch_in_terminal(selection, screen)
    elif watch:
        _print_each_change(selection, screen, json)
    elif json:
        output.as_json(screen.view())
    else:
        _draw(screen)


def _read(selection: Selection, json: bool) -> _Screen:
    project = selection.project
    with selection.store.snapshot() as moment:
        plans = moment.plans.list(project)
        workers = [
            worker
            for worker in moment.workers.list(live=True)
            if any(task.project_id == project.id for task in worker.tasks)
        ]
        claims = [claim for worker in workers for claim in moment.claims.held(worker)]
        return _Screen(
            project,
            moment.status(project) if json else None,
            [
                (each, moment.plans.progress(each))
                for each in plans
                if each.status in views.OPEN_PLANS
            ],
            workers,
            moment.attention(project),
            moment.spend.by_provider(project),
            moment.budgets.list(project),
            moment.workers.pauses(),
            moment.workers.limits(),
            moment.projects.path(project),
            {plan.id: plan.slug for plan in plans},
            {(claim.plan_id, claim.task_id): claim.claimed_at for claim in claims},
        )


def _keep_reading(
    selection: Selection, first: _Screen, json: bool
) -> Iterator[tuple[_Screen, str | None]]:
    """The latest screen, with the error that has kept it from being newer, if there is one."""
    screen, problem = first, None
    while True:
        yield screen, problem
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            screen, problem = _read(selection, json), None
        except views.OUTAGES as error:
            problem = str(error)


def _watch_in_terminal(selection: Selection, first: _Screen) -> None:
    with output.full_screen() as replace_screen:
        for screen, problem in _keep_reading(selection, first, json=False):
            room = output.height() - 1
            lines = _fitted(screen, room)
            if problem is not None:
                footer = output.text(f"Out of date: {problem}", "red")
            elif len(lines) > room:
                footer = output.text(f"{len(lines) - room} more lines need a taller window.", "dim")
            else:
                footer = output.text(f"{time.strftime('%H:%M:%S')}  Ctrl-C ends this.", "dim")
            replace_screen(lines, footer)


def _fitted(screen: _Screen, room: int) -> list[Text]:
    """Blank lines go, and then the lists get shorter, so that no section drops off the end."""
    title, sections = output.lines_of(_say_title, screen), _sections(screen)
    tables = [output.lines_of(section.draw_rows, room) for section in sections]

    def page(most_listed: int, gap: Sequence[Text] = ()) -> list[Text]:
        lines = list(title)
        for section, table in zip(sections, tables, strict=True):
            hidden = len(section.rows) - most_listed
            more = output.text(f" ({hidden:,} more)" if hidden > 0 else "", "dim")
            lines += [*gap, Text.assemble((section.title, "bold"), more), *table[:most_listed]]
        return lines

    pages = itertools.chain([page(room, [Text()])], map(page, range(room, 0, -1)))
    return next((lines for lines in pages if len(lines) <= room), page(1))


def _print_each_change(selection: Selection, first: _Screen, json: bool) -> None:
    last_printed = last_problem = None
    for screen, problem in _keep_reading(selection, first, json):
        if json:
            printed = json_text.dumps(views.jsonable(screen.view()))
        else:
            printed = "".join(f"{line.plain}\n" for line in output.lines_of(_draw, screen))
        if printed != last_printed:
            print(printed, flush=True)
        if problem and not last_problem:
            output.warn(problem)
        last_printed, last_problem = printed, problem


def _draw(screen: _Screen) -> None:
    _say_title(screen)
    for section in _sections(screen):
        output.heading(section.title)
        section.draw_rows(_MOST_LISTED)
        output.say_more(len(section.rows) - _MOST_LISTED, f"see `planstore {section.command}`")
        for remedy in section.remedies:
            output.say(output.text(f"  $ {remedy}", "dim"))


def _say_title(screen: _Screen) -> None:
    output.say(output.text(screen.project.name, "bold"), output.text(screen.folder, "dim"))
    if not screen.plans:
        output.say("No open plans. Add one with `planstore plan import FILE`.")


def _sections(screen: _Screen) -> list[_Section]:
    """The screen's sections that have rows."""
    slugs = screen.slugs
    progress = [plans.row(*each) for each in screen.plans]
    running = [
        (
            worker.provider,
            host_and_pid(worker),
            screen.running_for(task),
            slugs.get(task.plan_id),
            task.id,
            task.description,
        )
        for worker in screen.workers
        for task in worker.tasks
        if task.project_id == screen.project.id
    ]
    limits = [
        (name, f"at most {units.count(n, 'task')} at once") for name, n in screen.limits.items()
    ]
    paused = [item for item in screen.attention if item.kind == AttentionKind.PROVIDER_PAUSED]
    reasons = {i.provider: i.about for i in paused if i.about != i.message}
    pauses = [
        (name, f"until {units.local_time(end)}", reasons.get(name))
        for name, end in screen.pauses.items()
    ]
    by_cost = sorted(screen.spend.items(), key=lambda item: item[1] or 0, reverse=True)
    spend = [(name, units.dollars(cost)) for name, cost in by_cost]
    remedies: dict[AttentionKind, str] = {}  # For the first item of each kind.
    for item in screen.attention:
        if item.kind in _NEEDS_A_PERSON:
            remedies.setdefault(item.kind, item.command)
    failed_in = Counter(i.plan_id for i in screen.attention if i.kind == AttentionKind.FAILED)
    for plan_id, count in failed_in.most_common(1):
        if count > 1:
            words = ["planstore", "task", "requeue", slugs[str(plan_id)], "--failed"]
            remedies[AttentionKind.FAILED] = shlex.join(words)
    sections = [
        _Section("Plans", progress, "plan list", right=[3], uncut=[1, 2, 3]),
        _Section("Running", running, "worker list", right=[2], uncut=[2]),
        _Section(
            "Needs a person",
            _rows(screen.stuck(_NEEDS_A_PERSON)),
            "status --json",
            remedies=list(remedies.values()),
        ),
        _Section("Needs a worker", _rows(screen.stuck(_NEEDS_A_WORKER)), "status --json"),
        _Section("Limits", limits, "status --json"),
        _Section("Paused", pauses, "status --json", remedies=[item.command for item in paused]),
        _Section("Spend", spend, "spend", right=[1]),
        _Section("Budgets", budgets.table_rows(screen.budgets, slugs), "budget list", uncut=[1]),
    ]
    return [section for section in sections if section.rows]


def _rows(stuck: Sequence[Mapping[str, str | None]]) -> list[Sequence[object]]:
    return [(output.status(str(e["kind"])), e["plan"], e["task"], e["about"]) for e in stuck]
