"""`planstore task log`."""

import time

import click

from planstore import Attempt, Task
from planstore.cli import inputs, output
from planstore.cli.selection import Selection
from planstore.display import units, views
from planstore.display.work import LostWorkers, Work, outcome_of

_SECONDS_BETWEEN_LOOKS = 0.5
#: So many of the last characters printed show where a log goes on, once its middle is dropped.
_ANCHOR = 4000
#: An agent that has lost its claim may log for this many seconds more, as it is ended.
_SECONDS_TO_STOP = 3
_LOSSES = ("cancelled", "reopened", "reclaimed", "timed_out")


@click.command()
@inputs.plan_argument
@inputs.task_argument
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="By default, the last.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the attempt has ended.")
@click.pass_obj
def log(selection: Selection, slug: str, id: str, attempt: int | None, follow: bool) -> None:
    """Print what an attempt's agent and its check have done."""
    tasks, task = selection.store.tasks, selection.task(slug, id)
    if follow:
        while (task := tasks.get(task.plan_id, id)).attempts < (attempt or 1):
            if task.finished_at:
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    if (number := attempt or task.attempts) == 0:
        output.say(f"{slug} {id} has had no attempt.")
        return
    attempts, shown = tasks.attempts(task.plan_id, id), tasks.log(task.plan_id, id, attempt=number)
    _print_heading(slug, task, LostWorkers(selection.store).cut_short(attempts), number)
    output.as_text(shown, end="")
    this = attempts[number - 1]
    while follow and this.outcome is None:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        this = tasks.attempts(task.plan_id, id)[number - 1]
        if this.outcome in _LOSSES:
            time.sleep(_SECONDS_TO_STOP)
        text = tasks.log(task.plan_id, id, attempt=number)
        output.as_text(_continuation(shown, text), end="")
        shown = text
    if not shown.endswith("\n"):
        output.as_text("" if shown else "Nothing is logged.")
    output.say()
    output.say(*_summary(task, *LostWorkers(selection.store).cut_short([this])))


def _print_heading(slug: str, task: Task, attempts: list[Attempt], number: int) -> None:
    this = attempts[number - 1]
    title = f"{slug} {task.id}, attempt {number} of {len(attempts)}"
    output.say(
        output.text(title, "bold"), f"by {this.provider},", units.local_time(this.claimed_at)
    )
    output.say_cut(output.text(task.description.partition("\n")[0]))
    if number > 1:
        output.say(
            *_summary(task, attempts[number - 2]),
            output.text(f"(see --attempt {number - 1})", "dim"),
        )
    output.say()


def _summary(task: Task, attempt: Attempt) -> list[object]:
    """How an attempt has ended. The log itself has the rest of its reason."""
    why = views.shortened(views.headline(attempt.reason or ""), 200) or views.verdict(task, attempt)
    work = Work.of([attempt])
    facts = "; ".join(filter(None, (why, units.duration(work.time), work.cost)))
    return [
        f"Attempt {attempt.attempt}:",
        output.status(attempt.outcome or outcome_of(attempt)),
        f"({facts})",
    ]


def _continuation(shown: str, text: str) -> str:
    """What a log has gained."""
    if text.startswith(shown):
        return text[len(shown) :]
    _, found, rest = text.rpartition(shown[-_ANCHOR:])
    return rest if found else f"\n[… it logs faster than this follows …]\n{text[-_ANCHOR:]}"
