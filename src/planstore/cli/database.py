"""`planstore db`."""

from pathlib import Path

import click

import planstore
from planstore import InvalidInput, InvalidState, Pruned
from planstore.cli import inputs, output
from planstore.cli.inputs import duration
from planstore.cli.selection import Selection, confirm
from planstore.display import units, views

app = click.Group(
    "db", help="Upgrade, check, back up, restore, move and prune the store.", no_args_is_help=False
)


@app.command()
@click.pass_obj
def upgrade(selection: Selection) -> None:
    """Create the store, or bring it to the latest revision."""
    with output.progress("Upgrading"):
        planstore.migrate(selection.target)
    found = planstore.describe(selection.target)
    output.say(f"{found.name} is at revision {found.revision}.")


@app.command()
@inputs.json_option
@click.pass_obj
def current(selection: Selection, json: bool) -> None:
    """Print where the store is, and its revision."""
    found = planstore.describe(selection.target)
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
@click.option("--repair", is_flag=True, help="Mend what can be mended.")
@inputs.json_option
@click.pass_obj
def check(selection: Selection, repair: bool, json: bool) -> None:
    """Look for damage, and for derived state that is out of step."""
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
        raise InvalidState(f"found {units.count(unrepaired, 'problem')}; {advice}")


@app.command()
@click.argument("folder", type=inputs.PATH, default=".", help="Where to put it.")
@click.pass_obj
def backup(selection: Selection, folder: Path) -> None:
    """Write a consistent copy as a SQLite file, and print its path."""
    with output.progress("Backing up"):
        path = selection.store.backup(folder)
    output.say(path)


@app.command()
@click.argument("file", type=inputs.PATH, help="A file from `planstore db backup`.")
@click.pass_obj
def restore(selection: Selection, file: Path) -> None:
    """Put a backup in the store's place, and keep what was there. Stop the workers first."""
    with output.progress("Restoring"):
        kept = planstore.restore(file, selection.target)
    output.say(f"Restored {file}.")
    if kept is not None:
        output.say(f"The store that it replaced is now {kept}.")


@app.command()
@click.argument("target", help="The path or URL of an empty database.")
@click.pass_obj
def copy(selection: Selection, target: str) -> None:
    """Copy the whole store to another database. Stop the workers first."""
    with output.progress("Copying") as on_progress:
        rows = selection.store.copy_to(target, on_progress=on_progress)
    output.say(f"Copied {units.count(rows, 'row')}.")


@app.command()
@click.option("--older-than", default="30d", help="An age, such as 12h or 30d.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@inputs.yes_option
@inputs.json_option
@click.pass_obj
def prune(selection: Selection, older_than: str, dry_run: bool, yes: bool, json: bool) -> None:
    """Remove old plans that are over, and old workers, in all projects. Spend stays."""
    store, age = selection.store, duration(older_than)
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
@click.argument("file", type=inputs.PATH, help="A database of radioactive-ralph; it is only read.")
@inputs.json_option
@click.pass_obj
def import_ralph(selection: Selection, file: Path, json: bool) -> None:
    """Copy a Ralph database into the store."""
    from planstore.ralph import import_database

    if not file.is_file():
        raise InvalidInput(f"{file} is not a file; give the path of Ralph's database")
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
        units.count(number, plural.removesuffix("s"))
        for plural, number in views.jsonable(pruned).items()
        if isinstance(number, int) and number
    ]
    return ", ".join(counts) or "nothing"
