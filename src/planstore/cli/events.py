"""`planstore events`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from planstore import ClaimOutcome, Event, EventKind, NotFound
from planstore.cli import inputs, output
from planstore.cli.selection import Selection
from planstore.display import units, views
from planstore.display.work import time_of

if TYPE_CHECKING:
    from planstore import Store

_LARGEST_PAGE = 1_000_000
_WIDEST_KIND = len(EventKind.TASK_CONTEXT_REQUESTED)
_OF_CLAIMS = (
    EventKind.TASK_CLAIMED,
    EventKind.WORKER_COMPLETED,
    EventKind.TASK_FAILED,
    EventKind.TASK_FAILED_TERMINAL,
    EventKind.TASK_BLOCKED,
    EventKind.TASK_RELEASED,
    EventKind.TASK_RECLAIMED,
    EventKind.TASK_TIMED_OUT,
)


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on printing new ones.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    default=20,
    metavar="N",
    help="How many past ones. With --since, the default is all.",
)
@click.option(
    "--after", type=click.IntRange(0), help="Print all past this id instead.", metavar="N"
)
@click.option("--since", metavar="TIME", help="Only the last 12h, 7d and so on.")
@click.option("--plan", "slug", metavar="PLAN", help="Only of this plan.")
@click.option("--task", metavar="TASK", help="Only of the task with this id.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="KIND",
    help="Such as worker.completed or 'task.failed*'. May be repeated.",
)
@click.option("--all", is_flag=True, help="Of all projects, and of workers.")
@inputs.json_option
@click.pass_obj
def show(
    selection: Selection,
    follow: bool,
    limit: int,
    after: int | None,
    since: str | None,
    slug: str | None,
    task: str | None,
    kinds: Sequence[str],
    all: bool,
    json: bool,
) -> None:
    """Print the log, oldest first. With --follow, --json prints one event on each line."""
    log = selection.store.events
    project_id = None if all else selection.project.id
    plan_id = None if slug is None else selection.plan(slug).id
    start = None if since is None else inputs.ago(since)
    beginnings = tuple(kind[:-1] for kind in kinds or "*" if kind.endswith("*"))

    def is_wanted(event: Event) -> bool:
        is_recent = start is None or event.occurred_at >= start
        is_ours = plan_id in (None, event.plan_id) and task in (None, event.task_id)
        return is_recent and is_ours and (event.kind in kinds or event.kind.startswith(beginnings))

    # The filters may pass over the latest events, and following must not read those again.
    cursor = log.last_id(project_id) if follow and after is None else after or 0
    if after is None:
        source = click.get_current_context().get_parameter_source("limit")
        most = _LARGEST_PAGE if start and source == click.ParameterSource.DEFAULT else limit
        latest = partial(log.recent, project_id, most, plan_id=plan_id, task_id=task, since=start)
        by_id = {event.id: event for kind in kinds or "*" for event in latest(kind=kind)}
        past = [by_id[id] for id in sorted(by_id)[-most:]]
    else:
        past = list(filter(is_wanted, log.follow(project_id, after, timeout=0)))
    cursor = max(cursor, past[-1].id) if past else cursor
    events = chain(past, filter(is_wanted, log.follow(project_id, cursor)) if follow else ())
    if json and follow:
        for event in events:
            output.as_json(event, indent=None)
    elif json:
        output.as_json(past)
    elif past or follow:
        _print(selection, events)
    else:
        like = [each for each in EventKind if any(kind in each for kind in kinds)]
        hint = f" Try the kinds {', '.join(like)}." if like and not set(like) & set(kinds) else ""
        output.say(f"No events match.{hint}" if plan_id or task or kinds or start else "No events.")


def _print(selection: Selection, events: Iterable[Event]) -> None:
    slugs, last_day = selection.slugs(), None
    for event in events:
        if event.plan_id and event.plan_id not in slugs:
            slugs |= selection.slugs()  # The plan may be newer than this command.
            slugs.setdefault(event.plan_id, "(deleted)")
        day = event.occurred_at.astimezone().date()
        if day != last_day:
            output.say(output.text(day, "bold"))
            last_day = day
        parts = [
            output.text(f"{event.occurred_at.astimezone():%H:%M:%S}", "dim"),
            output.text(event.kind.ljust(_WIDEST_KIND)),
            output.text(" ".join(filter(None, (slugs.get(event.plan_id), event.task_id)))),
            output.text(_by_whom(selection.store, event)),
            output.text(views.gist(_in_words(event.payload)), "dim"),
        ]
        line = Text(" ").join(part for part in parts if part)
        line.rstrip()
        output.say_cut(line)


def _by_whom(store: "Store", event: Event) -> str | None:
    """The person, or else the provider of the attempt that began or ended with the event."""
    if event.actor and event.stream == "orch" and event.kind != EventKind.TASK_RELEASED:
        return f"by {event.actor}"
    if not (event.kind in _OF_CLAIMS and event.plan_id and event.task_id):
        return None
    with suppress(NotFound):
        for attempt in store.tasks.attempts(event.plan_id, event.task_id):
            if event.kind == EventKind.TASK_CLAIMED:
                if attempt.claimed_at == event.occurred_at:
                    return f"({attempt.provider})"
            elif attempt.ended_at == event.occurred_at:
                is_timed = attempt.outcome != ClaimOutcome.REAPED  # Its worker had stopped earlier.
                time = f", {units.duration(time_of(attempt))}" if is_timed else ""
                return f"({attempt.provider}{time})"
    return None


def _in_words(payload: Any) -> str:
    if isinstance(payload, dict):
        fields = " ".join(f"{k}={views.as_text(v)}" for k, v in payload.items() if v != "")
        payload = payload.get("reason") or payload.get("summary") or fields
    return views.as_text(payload)
