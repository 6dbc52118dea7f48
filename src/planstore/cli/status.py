"""`planstore status`."""

import json as json_text
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from planstore.cli import budgets, output, plans
from planstore.cli.selection import Json, Selection, selection_of
from planstore.cli.workers import host_and_pid
from planstore.errors import StoreBusy, StoreUnavailable
from planstore.operations import views

if TYPE_CHECKING:
    from planstore.operations.status import Status

_MOST_LISTED = 10
_SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class _Screen:
    """All that the screen shows."""

    status: "Status"
    folder: str | None
    slugs: Mapping[str | None, str]


def show(
    context: typer.Context,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")
    ] = False,
    json: Json = False,
) -> None:
    """Show plans, running workers, what needs a person or a worker, and spend.

    With --watch and no terminal, it prints again at each change; --json prints a line for each.
    """
    selection = selection_of(context)
    screen = _read(selection)
    if watch and output.is_terminal() and not json:
        _watch_in_terminal(selection, screen)
    elif watch:
        _print_each_change(selection, screen, json)
    elif json:
        output.as_json(screen.status.view())
    else:
        _draw(screen)


def _read(selection: Selection) -> _Screen:
    from planstore.operations import status

    store, project = selection.store, selection.project
    return _Screen(
        status.of_project(store, project), store.projects.path(project.id), selection.slugs()
    )


def _keep_reading(selection: Selection, first: _Screen) -> Iterator[tuple[_Screen, str | None]]:
    """The latest screen, with the error that has kept it from being newer, if there is one."""
    screen, problem = first, None
    while True:
        yield screen, problem
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            screen, problem = _read(selection), None
        except (StoreBusy, StoreUnavailable) as error:
            problem = str(error)


def _watch_in_terminal(selection: Selection, first: _Screen) -> None:
    with output.full_screen() as replace_screen:
        for screen, problem in _keep_reading(selection, first):
            # Each list gets shorter until the whole fits, so that no section drops off the end.
            for most_listed in range(_MOST_LISTED, 0, -1):
                lines = output.lines_of(_draw, screen, most_listed)
                if len(lines) < output.height():
                    break
            if problem is None:
                footer = output.text(f"{time.strftime('%H:%M:%S')}  Ctrl-C ends this.", "dim")
            else:
                footer = output.text(f"Out of date: {problem}", "red")
            replace_screen(lines, footer)


def _print_each_change(selection: Selection, first: _Screen, json: bool) -> None:
    last_printed = last_problem = None
    for screen, problem in _keep_reading(selection, first):
        if json:
            printed = json_text.dumps(views.jsonable(screen.status.view()))
        else:
            printed = "".join(f"{line.plain}\n" for line in output.lines_of(_draw, screen))
        if printed != last_printed:
            print(printed, flush=True)
        if problem and not last_problem:
            output.warn(problem)
        last_printed, last_problem = printed, problem


def _draw(screen: _Screen, most_listed: int = _MOST_LISTED) -> None:
    def section(
        title: str, rows: Sequence[Sequence[object]], command: str, **layout: list[int]
    ) -> None:
        if rows:
            output.heading(title)
            output.table(rows[:most_listed], (), indent="  ", **layout)
            output.say_more(len(rows) - most_listed, f"see `planstore {command}`")

    status, slugs = screen.status, screen.slugs
    output.say(output.text(status.project.name, "bold"), output.text(screen.folder, "dim"))
    plan_rows = [plans.row(*each) for each in status.plans]
    section("Plans", plan_rows, "plan list", right=[3], uncut=[1, 2, 3])
    if not plan_rows:
        output.say("No open plans. Add one with `planstore plan import FILE`.")
    running = [
        (worker.provider, host_and_pid(worker), slugs.get(task.plan_id), task.id, task.description)
        for worker in status.workers
        for task in worker.tasks
        if task.project_id == status.project.id
    ]
    section("Running", running, "worker list")
    stuck = {"Needs a person": status.needs_a_person, "Needs a worker": status.needs_a_worker}
    for title, tasks in stuck.items():
        rows = [(output.status(each.kind), each.plan, each.task, each.about) for each in tasks]
        section(title, rows, "plan show PLAN")
    limits = [
        (name, f"at most {output.count(n, 'task')} at once") for name, n in status.limits.items()
    ]
    section("Limits", limits, "status --json")
    pauses = [(name, f"until {output.local_time(end)}") for name, end in status.pauses.items()]
    section("Paused", pauses, "status --json")
    spend = [(name, output.dollars(cost)) for name, cost in status.spend.items()]
    section("Spend", spend, "spend", right=[1])
    section("Budgets", budgets.table_rows(status.budgets, slugs), "budget list", uncut=[1])
