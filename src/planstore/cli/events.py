"""`planstore events`."""

from itertools import chain

import click
from rich.text import Text

from planstore import Event
from planstore.cli import inputs, output
from planstore.cli.selection import Selection
from planstore.display import views

_WIDEST_KIND = len("task.context_requested")


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on printing new ones.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=20, help="How many past ones.", metavar="N"
)
@click.option(
    "--after", type=click.IntRange(0), help="Print all past this id instead.", metavar="N"
)
@click.option("--all", is_flag=True, help="Of all projects, and of workers.")
@inputs.json_option
@click.pass_obj
def show(
    selection: Selection, follow: bool, limit: int, after: int | None, all: bool, json: bool
) -> None:
    """Print the log, oldest first. With --follow, --json prints one event on each line."""
    log = selection.store.events
    project_id = None if all else selection.project.id
    if after is None:
        past = log.recent(project_id, limit)[::-1]
    else:
        past = list(log.follow(project_id, after, timeout=0))
    if json and not follow:
        output.as_json(past)
        return
    if not past and not follow:
        output.say("No events.")
    cursor = past[-1].id if past else (after or 0)
    slugs = selection.slugs()
    last_day = None
    for event in chain(past, log.follow(project_id, cursor) if follow else ()):
        if json:
            output.as_json(event, indent=None)
            continue
        if event.plan_id and event.plan_id not in slugs:
            slugs |= selection.slugs()  # The plan may be newer than this command.
            slugs.setdefault(event.plan_id, "(deleted)")
        day = event.occurred_at.astimezone().date()
        if day != last_day:
            output.say(output.text(day, "bold"))
            last_day = day
        output.say_cut(_line(event, slugs.get(event.plan_id)))


def _line(event: Event, slug: str | None) -> Text:
    payload = event.payload
    if isinstance(payload, dict):
        gist = payload.get("reason") or payload.get("summary")
        payload = gist or " ".join(
            f"{key}={views.as_text(value)}" for key, value in payload.items()
        )
    by_person = event.actor and event.stream == "orch" and event.kind != "task.released"
    parts = [
        output.text(f"{event.occurred_at.astimezone():%H:%M:%S}", "dim"),
        output.text(event.kind.ljust(_WIDEST_KIND)),
        output.text(" ".join(filter(None, (slug, event.task_id)))),
        output.text(f"by {event.actor}" if by_person else None),
        output.text(views.headline(views.as_text(payload)), "dim"),
    ]
    line = Text(" ").join(part for part in parts if part)
    line.rstrip()
    return line
