"""`planstore plan import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import planstore
from planstore.cli import output
from planstore.cli.plan_source import Source
from planstore.cli.selection import actor, selection_of
from planstore.errors import DuplicateSlug, InvalidInput, PlanNotFound
from planstore.records import Plan, PlanChanges, Progress

if TYPE_CHECKING:
    from planstore import Store
    from planstore.markdown import ParsedPlan


def import_plan(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A Markdown plan or checklist; - reads stdin.")],
    slug: Annotated[
        str | None, typer.Option(help="Its name. By default, from its title or its folder.")
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Sync the plan if it exists.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
) -> None:
    """Add an active plan from a Markdown file."""
    selection, parsed = selection_of(context), _parse(file)
    project = selection.project_if_known
    has_path = str(file) != "-" and file.is_file()
    source = Source(parsed, selection.path_in_project(file) if has_path else None)
    name = source.default_slug(selection.project_name()) if slug is None else slug
    content: dict[str, Any] = {
        "source_markdown": parsed.source,
        "source_path": source.path,
        "actor": actor(),
    }

    def create(store: "Store", project_id: str) -> Progress:
        plan = store.plans.create(
            project_id, name, parsed.title, tasks=parsed.tasks, status="active", **content
        )
        return store.plans.progress(plan.id)

    if project is not None:
        plans = selection.store.plans
        plan = (
            source.find_plan(selection.store, project.id, name, update=update)
            if slug is None
            else plans.find(project.id, slug)
        )
        if plan is not None:
            if not update:
                raise DuplicateSlug(
                    f"there is a plan {plan.slug!r}; give --update, or another --slug"
                )
            changes = plans.sync(plan.id, parsed.tasks, dry_run=dry_run, **content)
            _report(plan.slug, changes, dry_run)
            return
        if update and slug is None:
            _refuse_to_add(plans.list(project.id), source, name)
    if dry_run or project is None:  # A plan that is refused must leave no store or project behind.
        with planstore.Store.open(":memory:") as trial:
            progress = create(trial, trial.projects.create("trial").id)
    if not dry_run:
        project_id = selection.create_project().id
        progress = create(selection.store, project_id)
    counts = f"{output.count(progress.total, 'task')}, {progress.done:,} done"
    verb = "Would import" if dry_run else "Imported"
    output.say(f"{verb} {name}: {counts}, {progress.ready:,} ready.")


def _refuse_to_add(plans: list[Plan], source: Source, name: str) -> None:
    """If an update finds no plan, the title may have changed. Adding one would double the work."""
    advice = "give --slug, or drop --update"
    for plan in plans:
        if source.path is not None and plan.source_path == source.path:
            advice = f"this file was imported as {plan.slug!r}, so give --slug {plan.slug}"
    if plans:
        raise PlanNotFound(f"there is no plan {name!r} to update; {advice}")


def _parse(file: Path) -> "ParsedPlan":
    from planstore.markdown import parse_plan

    try:
        source = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        parsed = parse_plan(source, fallback_title=file.stem.strip("- ") or "Plan")
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}; check the path") from None
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None
    for warning in parsed.warnings:
        output.warn(f"{file}: {warning}")
    return parsed


def _report(slug: str, changes: PlanChanges, dry_run: bool) -> None:
    verb = "Would update" if dry_run else "Updated"
    output.say(f"{verb} {slug}." if changes else f"{slug} is up to date.")
    labels = {"regated": "needs approval again", "kept": "kept, as running or finished"}
    lists = output.jsonable(changes).items()
    rows = [(labels.get(name, name), len(ids), ", ".join(ids)) for name, ids in lists if ids]
    output.table(rows, indent="  ", right=[1], uncut=[0])
