"""The tree of commands."""

from typing import Annotated

import typer

from planstore.cli import (
    budgets,
    database,
    events,
    mcp,
    output,
    plans,
    spend,
    status,
    tasks,
    workers,
)
from planstore.cli.selection import Json, Selection, group, selection_of
from planstore.display import views

app = group("See and steer the work of coding agents. The current folder picks the project.")
projects = group("List the store's projects.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"planstore {version('planstore')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def select(
    context: typer.Context,
    db: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL", help="The store. By default $PLANSTORE_URL, else your own file."
        ),
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME|ID", help="A project other than this folder's.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Note which store and project the command is for."""
    context.obj = Selection(context, db, project)


@projects.command("list")
def list_projects(context: typer.Context, json: Json = False) -> None:
    """List the projects, with the folder in which each was seen last."""
    repository = selection_of(context).store.projects
    found = [(project, repository.path(project.id)) for project in repository.list()]
    if json:
        output.as_json([views.jsonable(project) | {"path": path} for project, path in found])
    elif found:
        rows = [(project.name, project.id, path) for project, path in found]
        output.table(rows, ("NAME", "ID", "FOLDER"), uncut=[1])
    else:
        output.say("No projects. Start one with `planstore plan import FILE`.")


app.command("status")(status.show)
app.command("events")(events.show)
app.command("mcp")(mcp.serve)
app.add_typer(spend.app, name="spend")
app.add_typer(plans.app, name="plan")
app.add_typer(tasks.app, name="task")
app.add_typer(budgets.app, name="budget")
app.add_typer(workers.app, name="worker")
app.add_typer(projects, name="project")
app.add_typer(database.app, name="db")
