"""The tree of commands, and the order in which it accepts a command line."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import click

from planstore.cli import (
    budgets,
    database,
    events,
    inputs,
    mcp,
    output,
    plans,
    report,
    run_command,
    spend,
    status,
    tasks,
    ui,
    workers,
)
from planstore.cli.selection import Selection
from planstore.display import views

_GLOBAL_OPTIONS = ("--db", "--project")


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


app.add_command(run_command.run_plan, "run")
app.add_command(status.show, "status")
app.add_command(report.show, "report")
app.add_command(ui.serve, "ui")
app.add_command(events.show, "events")
app.add_command(mcp.serve, "mcp")
for group in (spend.app, plans.app, tasks.app, budgets.app, workers.app, projects, database.app):
    app.add_command(group)


def rearranged(arguments: list[str]) -> list[str]:
    """Let the global options come after the command, and a text begin with a bullet."""
    items = list(_with_values(arguments, set(_options_with_values(app))))
    end = items.index(["--"]) if ["--"] in items else len(items)
    first: list[str] = []
    rest: list[str] = []
    literal = [word for item in items[end:] for word in item]
    for word, *value in items[:end]:
        if word in _GLOBAL_OPTIONS:
            first += [word, *(value or [""])]  # With no value, it would take the command for one.
        elif word.partition("=")[0] in _GLOBAL_OPTIONS:
            first.append(word)
        elif re.match(r"-+\s", word) and not literal:
            literal = ["--", word]  # Or "- one" would be an option. A command's text comes last.
        else:
            rest += [word, *value]
    return first + ([*rest, *literal] or ["--help"])


def _options_with_values(command: Any) -> Iterator[str]:
    for parameter in command.params:
        if parameter.param_type_name == "option" and not parameter.is_flag:
            yield from parameter.opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from _options_with_values(subcommand)


def _with_values(arguments: list[str], options: Collection[str]) -> Iterator[list[str]]:
    """Each argument in a list of its own, except that an option's value stays with it."""
    remaining = iter(arguments)
    for argument in remaining:
        value = next(remaining, None) if argument in options else None
        yield [argument] if value is None else [argument, value]
