"""`planstore task ready` and `planstore task find`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from planstore.cli import output
from planstore.cli.selection import Json, selection_of
from planstore.display import views
from planstore.records import Task, TaskStatus

Limit = Annotated[
    int | None,
    typer.Option(min=0, max=10**9, metavar="N", help="0 lists all. By default 50, or all in JSON."),
]

_DEFAULT_ON_SCREEN = 50


def ready(
    context: typer.Context,
    slug: Annotated[
        str | None, typer.Argument(metavar="PLAN", help="By default, every active plan.")
    ] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """List the tasks that can be claimed now, best first."""
    from planstore.operations import listing

    selection = selection_of(context)
    plan_id = None if slug is None else selection.plan(slug).id
    tasks = listing.ready(selection.store, selection.project.id, plan_id, _to_read(limit, json))
    _print(context, tasks, limit, json, "No task is ready; see `planstore status`.")


def find(
    context: typer.Context,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="Part of a description or an id.")
    ] = None,
    slug: Annotated[
        str | None, typer.Option("--plan", metavar="PLAN", help="Only in this plan.")
    ] = None,
    statuses: Annotated[
        list[TaskStatus] | None,
        typer.Option("--status", metavar="STATUS", help="Such as pending. May be repeated."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="LABEL", help="One that it must have. May be repeated."),
    ] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Search the project's tasks."""
    from planstore.operations import listing

    selection = selection_of(context)
    store = selection.store
    plans = store.plans.list(selection.project.id) if slug is None else [selection.plan(slug)]
    filters = listing.Filters(text, statuses or (), labels or ())
    tasks = listing.find(store, plans, filters, _to_read(limit, json))
    _print(context, tasks, limit, json, "No task matches.")


def _to_read(limit: int | None, json: bool) -> int | None:
    """One more than is shown, to know whether there are more."""
    shown = _to_show(limit, json)
    return None if shown is None else shown + 1


def _to_show(limit: int | None, json: bool) -> int | None:
    if limit is None:
        return None if json else _DEFAULT_ON_SCREEN
    return limit or None


def _print(
    context: typer.Context, tasks: Sequence[Task], limit: int | None, json: bool, if_none: str
) -> None:
    slugs, shown = selection_of(context).slugs(), tasks[: _to_show(limit, json)]
    if json:
        output.as_json([views.jsonable(t) | {"plan": slugs.get(t.plan_id)} for t in shown])
    elif shown:
        rows = [(slugs.get(t.plan_id), t.id, output.status(t.status), t.description) for t in shown]
        output.table(rows, ("PLAN", "TASK", "STATUS", "DESCRIPTION"), uncut=[1, 2])
        if len(tasks) > len(shown):
            output.say(output.text("  and more; --limit 0 lists all", "dim"))
    else:
        output.say(if_none)
