"""The tree of commands."""

import click

from planstore.cli import (
    budgets,
    database,
    events,
    inputs,
    mcp,
    output,
    plans,
    spend,
    status,
    tasks,
    workers,
)
from planstore.cli.selection import Selection
from planstore.display import views


@click.group(
    "planstore",
    no_args_is_help=False,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option(
    "--db", metavar="PATH|URL", help="The store. By default $PLANSTORE_URL, else your own file."
)
@click.option("--project", metavar="NAME|ID", help="A project other than this folder's.")
@click.version_option(package_name="planstore", message="planstore %(version)s")
@click.pass_context
def app(context: click.Context, db: str | None, project: str | None) -> None:
    """See and steer the work of coding agents. The current folder picks the project."""
    context.obj = Selection(context, db, project)


projects = click.Group("project", help="List the store's projects.", no_args_is_help=False)


@projects.command("list")
@inputs.json_option
@click.pass_obj
def list_projects(selection: Selection, json: bool) -> None:
    """List the projects, with the folder in which each was seen last."""
    repository = selection.store.projects
    found = [(project, repository.path(project.id)) for project in repository.list()]
    if json:
        output.as_json([views.jsonable(project) | {"path": path} for project, path in found])
    elif found:
        rows = [(project.name, project.id, path) for project, path in found]
        output.table(rows, ("NAME", "ID", "FOLDER"), uncut=[1])
    else:
        output.say("No projects. Start one with `planstore plan import FILE`.")


app.add_command(status.show, "status")
app.add_command(events.show, "events")
app.add_command(mcp.serve, "mcp")
for group in (spend.app, plans.app, tasks.app, budgets.app, workers.app, projects, database.app):
    app.add_command(group)
