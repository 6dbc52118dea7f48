"""Writes a stored plan out: as JSON, or as ticks in its file."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from planstore.core.arguments import PlanRef
from planstore.core.plans import text_matching
from planstore.core.plans.text_matching import lines_of
from planstore.db.files import draft_in, move_durably
from planstore.errors import InvalidInput, InvalidState
from planstore.formats import files
from planstore.formats.limits import refuse_long_markdown
from planstore.formats.parsed import PlanStyle, listed
from planstore.formats.tools import exported, json_files, prd
from planstore.records import Plan, Task, TaskSpec, TaskStatus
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
    """Mark done tasks in the plan's file, and change no other byte.

    It ticks boxes in Markdown, and sets `passes` in a prd.json or a feature_list.json. Returns the
    ids of the tasks that it has marked, and warnings of those that it could not.

    It replaces the file atomically, and never unticks. A box that was added to a task's section
    after the import stays open.

    Raises:
        PlanNotFound: The id is unknown.
        InvalidInput: The path is no such file, or the file cannot be read as a plan.
        InvalidState: The file is read-only, or was changed meanwhile.
    """
    file, plan = files.checked_path(path), store.plans.get(plan_id)
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a file with boxes or `passes`")
    content = files.content_of(file)
    source, codec = files.decode(content), str(json.detect_encoding(content))
    if content.decode(codec).encode(codec) != content:  # Python writes its own byte order.
        codec += "-be" if sys.byteorder == "little" else "-le"
    tasks = [task for task in store.tasks.list(plan_id) if task.status != TaskStatus.CANCELLED]
    mark = _with_passes if json_files.is_json(source) else _with_ticks
    finished = _finished(tasks)
    text, ticked, were_done = mark(content.decode(codec), plan, tasks, finished)
    if ticked:
        _replace(file.resolve(), content, text.encode(codec))
    missed = [task.id for task in finished if task.id not in ticked and task.id not in were_done]
    warnings = [f"{file} has no box or `passes` for: {listed(missed)}"] if missed else []
    return [task.id for task in finished if task.id in ticked], warnings


#: The file's new text, the ids of the tasks that it marks, and of those that need no mark.
_Marked = tuple[str, set[str], set[str]]


def _with_ticks(text: str, plan: Plan, tasks: Sequence[Task], finished: Sequence[Task]) -> _Marked:
    from planstore.formats.markdown import task_specs, ticks  # They need an extra.
    from planstore.formats.markdown.plan import MarkdownPlan

    refuse_long_markdown(source := files.decode(text))
    markdown = MarkdownPlan(source, plan.source_section or "")
    is_stored = plan.source_style in list(PlanStyle) and PlanStyle(plan.source_style).is_markdown
    style = PlanStyle(plan.source_style or "") if is_stored else markdown.style()
    if style not in (PlanStyle.CHECKLIST, PlanStyle.HEADINGS, PlanStyle.OUTLINE):
        raise InvalidInput(f"a plan in the style {style} has no boxes to tick")
    steps = markdown.steps(style, [])
    places = _places(task_specs.of_steps(steps, len(text)), tasks, finished)
    found = {steps[at]: task for at, task in places.items()}
    were_done = {task.id for step, task in found.items() if step.done or step.milestone}
    return *ticks.tick(text, found), were_done


def _with_passes(text: str, plan: Plan, tasks: Sequence[Task], finished: Sequence[Task]) -> _Marked:
    parsed = files.read_source(files.decode(text), plan.title)
    if parsed.style not in (PlanStyle.PRD, PlanStyle.FEATURES):
        raise InvalidInput(f"a plan in the style {parsed.style} has no `passes` to set")
    found = _places(parsed.tasks, tasks, finished)
    text, marked = prd.with_passes(text, found)
    were_done = {task.id for at, task in found.items() if parsed.tasks[at].done}
    return text, {found[at].id for at in marked}, were_done


def _places(
    in_file: Sequence[TaskSpec], tasks: Sequence[Task], finished: Sequence[Task]
) -> dict[int, Task]:
    """Where the finished tasks are in the file. After an edit, a number could be another's."""
    by_id = {task.id: task for task in finished}
    before = lines_of(sorted(tasks, key=lambda task: task.sequence_ordinal or 0), by_id)
    after = lines_of(in_file, {spec.id for spec in in_file if spec.done})
    places = {spec.id: at for at, spec in enumerate(in_file)}
    named = {spec.id for spec in in_file if not (spec.positional or spec.id[0].isdigit())}
    return {
        places[line.id]: by_id[earlier.id]
        for line, earlier in text_matching.pairs(before, after).items()
        if earlier.is_done and text_matching.is_same_work(earlier, line)
        if line.id == earlier.id or line.id not in named
    }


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
