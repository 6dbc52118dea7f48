"""`planstore plan export`."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planstore.cli import output
from planstore.cli.selection import Slug, selection_of
from planstore.errors import InvalidInput, InvalidState
from planstore.records import Plan, Task, TaskStatus

if TYPE_CHECKING:
    from planstore import Store


def export_plan(
    context: typer.Context,
    slug: Slug,
    ticks: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Instead, tick the boxes of done tasks in this file."),
    ] = None,
) -> None:
    """Print a plan as JSON that `plan import` reads, or tick its boxes."""
    selection = selection_of(context)
    if ticks is None:
        _print_json(selection.store, selection.plan(slug))
    else:
        _tick(selection.store, selection.plan(slug), ticks)


def _print_json(store: "Store", plan: Plan) -> None:
    from planstore.formats.json_plans import exported
    from planstore.formats.parsed import listed

    with store.snapshot() as view:
        tasks, edges = view.tasks.list(plan.id), view.tasks.dependencies(plan.id)
    output.as_json(exported.write(plan, tasks, edges))
    for statuses, result in exported.CHANGED_STATUSES.items():
        if ids := [task.id for task in tasks if task.status in statuses]:
            output.warn(f"{' or '.join(statuses)} tasks {result}: {listed(ids)}")


def _tick(store: "Store", plan: Plan, file: Path) -> None:
    from planstore.cli.plan_file import PlanFile
    from planstore.formats.markdown import ticks
    from planstore.formats.parsed import listed

    if str(file) == "-" or (file.exists() and not file.is_file()):
        raise InvalidInput(f"{file} is not a file; give the plan's Markdown file")
    plan_file = PlanFile(file)
    markdown = plan_file.markdown
    parsed, as_released = plan_file.as_read_for(plan, store)
    tasks = [task for task in store.tasks.list(plan.id) if task.status != TaskStatus.CANCELLED]
    steps = markdown.steps(parsed.style, [], as_released=as_released)
    result = ticks.tick(plan_file.content, steps, tasks, _finished(tasks))
    if result.ticked:
        _replace(file.resolve(), plan_file.content, result.content)
    output.say(f"Ticked {output.count(len(result.ticked), 'task')} in {file}.")
    if result.without_box:
        output.warn(f"{file} has no box with the text of: {listed(result.without_box)}")


def _finished(tasks: Sequence[Task]) -> list[Task]:
    """Those that are done, or decomposed into parts that all are."""
    by_id = {task.id: task for task in tasks}
    with_open_parts = set()
    for task in tasks:
        if task.status not in (TaskStatus.DONE, TaskStatus.DECOMPOSED):
            parent = task.parent_task_id
            while parent in by_id and parent not in with_open_parts:
                with_open_parts.add(parent)
                parent = by_id[parent].parent_task_id
    return [
        task
        for task in tasks
        if task.status == TaskStatus.DONE
        or (task.status == TaskStatus.DECOMPOSED and task.id not in with_open_parts)
    ]


def _replace(file: Path, before: bytes, after: bytes) -> None:
    """A reader sees the old file or the new one, whatever crashes."""
    from planstore.db import files

    if not os.access(file, os.W_OK):
        raise InvalidState(f"{file} is read-only")
    with files.draft_in(file.parent) as draft:
        with draft.open("wb") as stream:
            stream.write(after)
            stream.flush()
            os.fsync(stream.fileno())
        shutil.copymode(file, draft)
        # Only root may give a file away, and Windows has no such call.
        with suppress(OSError, AttributeError):
            os.chown(draft, file.stat().st_uid, file.stat().st_gid)
        if file.read_bytes() != before:
            raise InvalidState(f"{file} was changed meanwhile, and is left so; try again")
        files.move_durably(draft, file)
