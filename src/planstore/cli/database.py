"""`planstore db`."""

from pathlib import Path
from typing import Annotated

import typer

import planstore
from planstore import InvalidInput, InvalidState, Pruned
from planstore.cli import output
from planstore.cli.inputs import duration
from planstore.cli.selection import Json, Yes, confirm, group, selection_of
from planstore.display import views

app = group("Upgrade, check, back up, restore, move and prune the store.")


@app.command()
def upgrade(context: typer.Context) -> None:
    """Create the store, or bring it to the latest revision."""
    selection = selection_of(context)
    with output.progress("Upgrading"):
        planstore.migrate(selection.target)
    found = planstore.describe(selection.target)
    output.say(f"{found.name} is at revision {found.revision}.")


@app.command()
def current(context: typer.Context, json: Json = False) -> None:
    """Print where the store is, and its revision."""
    found = planstore.describe(selection_of(context).target)
    name, revision, latest = found.name, found.revision, found.latest
    if json:
        output.as_json({"database": name, "revision": revision, "latest": latest})
    elif revision == latest:
        output.say(f"{name} is at revision {revision}, the latest.")
    elif revision is None or revision < latest:
        state = f"is at revision {revision}, not {latest}" if revision else "holds no store"
        output.say(f"{name} {state}; run `planstore db upgrade`.")
    else:
        output.say(f"{name} is at revision {revision}; upgrade the planstore package.")


@app.command()
def check(
    context: typer.Context,
    repair: Annotated[bool, typer.Option("--repair", help="Mend what can be mended.")] = False,
    json: Json = False,
) -> None:
    """Look for damage, and for derived state that is out of step."""
    selection = selection_of(context)
    store, notes = selection.store, planstore.describe(selection.target).notes
    with output.progress("Checking"):
        problems = store.check(repair=repair)
    if json:
        output.as_json({"problems": problems, "notes": notes})
    else:
        for problem in problems:
            output.say("Repaired:" if problem.repaired else "Problem:", problem)
        if not problems:
            output.say("The store is sound.")
        for note in notes:
            output.heading("Note")
            output.block(note)
    if unrepaired := sum(not problem.repaired for problem in problems):
        advice = "mend by hand, or use `planstore db restore`" if repair else "try --repair"
        raise InvalidState(f"found {output.count(unrepaired, 'problem')}; {advice}")


@app.command()
def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path(),
) -> None:
    """Write a consistent copy as a SQLite file, and print its path."""
    with output.progress("Backing up"):
        path = selection_of(context).store.backup(folder)
    output.say(path)


@app.command()
def restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A file from `planstore db backup`.")],
) -> None:
    """Put a backup in the store's place, and keep what was there. Stop the workers first."""
    with output.progress("Restoring"):
        kept = planstore.restore(file, selection_of(context).target)
    output.say(f"Restored {file}.")
    if kept is not None:
        output.say(f"The store that it replaced is now {kept}.")


@app.command()
def copy(
    context: typer.Context,
    target: Annotated[str, typer.Argument(help="The path or URL of an empty database.")],
) -> None:
    """Copy the whole store to another database. Stop the workers first."""
    with output.progress("Copying") as on_progress:
        rows = selection_of(context).store.copy_to(target, on_progress=on_progress)
    output.say(f"Copied {output.count(rows, 'row')}.")


@app.command()
def prune(
    context: typer.Context,
    older_than: Annotated[str, typer.Option(help="An age, such as 12h or 30d.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Remove old plans that are over, and old workers, in all projects. Spend stays."""
    store, age = selection_of(context).store, duration(older_than)
    pruned = store.prune(age, dry_run=True)
    if not dry_run and any(views.jsonable(pruned).values()):
        confirm(f"Remove {_counts(pruned)}?", yes)
        with output.progress("Pruning") as on_progress:
            pruned = store.prune(age, on_progress=on_progress)
    if json:
        output.as_json(pruned)
    else:
        output.say("Would remove" if dry_run else "Removed", f"{_counts(pruned)}.")


@app.command("import-ralph")
def import_ralph(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A database of radioactive-ralph; it is only read.")],
    json: Json = False,
) -> None:
    """Copy a Ralph database into the store."""
    from planstore.ralph import import_database

    if not file.is_file():
        raise InvalidInput(f"{file} is not a file; give the path of Ralph's database")
    selection = selection_of(context)
    if not selection.has_store():  # A file that is refused must leave no store behind.
        with planstore.Store.open(":memory:") as trial, output.progress("Checking") as on_progress:
            import_database(trial, file, on_progress=on_progress)
    store = selection.create_store()
    with output.progress("Importing") as on_progress:
        report = import_database(store, file, on_progress=on_progress)
    if json:
        output.as_json(report)
        return
    for warning in report.warnings:
        output.warn(warning)
    if not report.imported:
        output.say("Nothing new to import.")
        return
    output.say(f"Imported a version {report.version} database. See `planstore project list`.")
    for title, counts in (("Imported", report.imported), ("Left behind", report.left_behind)):
        if counts:
            output.heading(title)
            output.table(
                [(f"{rows:,}", name) for name, rows in counts.items()], indent="  ", right=[0]
            )


def _counts(pruned: Pruned) -> str:
    """Such as "2 plans, 1 task". The record's fields are plural nouns."""
    counts = [
        output.count(number, plural.removesuffix("s"))
        for plural, number in views.jsonable(pruned).items()
        if isinstance(number, int) and number
    ]
    return ", ".join(counts) or "nothing"
