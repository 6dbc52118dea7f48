"""Writes a stored plan out: as JSON, or as ticks in its Markdown file."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from planstore.core.arguments import PlanRef
from planstore.db.files import draft_in, move_durably
from planstore.errors import InvalidInput, InvalidState
from planstore.formats import files
from planstore.formats.json_plans import exported, tools
from planstore.formats.parsed import PlanStyle, listed
from planstore.records import Task, TaskStatus
from planstore.store import Store


def export_plan(store: Store, plan_id: PlanRef) -> tuple[dict[str, Any], list[str]]:
    """A plan as JSON that `read_plan` reads, and warnings of the statuses that it cannot keep.

    Raises:
        PlanNotFound: The id is unknown.
    """
    with store.snapshot() as moment:
        plan, tasks = moment.plans.get(plan_id), moment.tasks.list(plan_id)
        edges = moment.tasks.dependencies(plan_id)
    warnings = [
        f"{' or '.join(statuses)} tasks {result}: {listed(ids)}"
        for statuses, result in exported.CHANGED_STATUSES.items()
        if (ids := [task.id for task in tasks if task.status in statuses])
    ]
    return exported.write(plan, tasks, edges), warnings


def tick_plan(
    store: Store, plan_id: PlanRef, path: str | os.PathLike[str]
) -> tuple[list[str], list[str]]:
    """Tick the boxes of done tasks in a Markdown file, and change no other byte.

    Returns the ids of the tasks that it has ticked, and warnings of those that it could not.

    Raises:
        PlanNotFound: The id is unknown.
        InvalidInput: The path is no Markdown file, or the file cannot be read as a plan.
        InvalidState: The file is read-only, or was changed meanwhile.
    """
    from planstore.formats.markdown import styles, ticks  # They need an extra.

    file, stored_style = files.checked_path(path), store.plans.get(plan_id).source_style
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a file; give the plan's Markdown file")
    content = files.content_of(file)
    if tools.is_json(source := files.decode(content)):
        raise InvalidInput(f"{file} is JSON, and has no boxes")
    markdown = styles.MarkdownPlan(source, "Plan")
    style = next((each for each in PlanStyle if each == stored_style and each.is_markdown), None)
    tasks = [task for task in store.tasks.list(plan_id) if task.status != TaskStatus.CANCELLED]
    steps = markdown.steps(style or markdown.style(), [])
    after, ticked, without_box = ticks.tick(content, steps, tasks, _finished(tasks))
    if ticked:
        _replace(file.resolve(), content, after)
    warning = f"{file} has no box with the text of: {listed(without_box)}"
    return ticked, [warning] if without_box else []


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

    if not os.access(file, os.W_OK):
        raise InvalidState(f"{file} is read-only")
    with draft_in(file.parent) as draft:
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
        move_durably(draft, file)
