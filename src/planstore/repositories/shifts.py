"""Notices when an edit has moved steps under ids that come from their position."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from difflib import SequenceMatcher
from typing import Any

from planstore import validation
from planstore.db.sql import AnyRow
from planstore.errors import InvalidState
from planstore.models.tasks import SUCCEEDED
from planstore.records import TaskSpec, TaskStatus

_NUMBERED = re.compile(r"(T|step-)?\d+(\.\d+)*")
_COMPARED_LENGTH = 500
_SAME_STEP_REWORDED = 0.6


def refuse_if_shifted(stored: Mapping[str, AnyRow], specs: Mapping[str, TaskSpec]) -> None:
    """Raise if work that is done or under way would be credited to another step, or done again."""
    started = [
        task
        for task in stored.values()
        if (task.status in SUCCEEDED or task.status == TaskStatus.RUNNING)
        and _NUMBERED.fullmatch(task.id)
    ]
    looks: tuple[Callable[[Any], Hashable], ...] = (_text, _text_and_place)
    for look in looks if started else ():
        known = {look(task) for task in stored.values()}
        moved_to = defaultdict(list)
        for id, spec in specs.items():
            if not spec.done and (id not in stored or look(stored[id]) != look(spec)):
                moved_to[look(spec)].append(id)
        for task in started:
            now = specs.get(task.id)
            if now and look(now) == look(task):
                continue
            if homes := moved_to.get(look(task)):
                raise _shifted(task, f"is now step {homes[0]!r}")
            if now and not now.done and (look(now) in known or not _is_reworded(task, now)):
                raise _shifted(task, f"would be taken for {now.description[:60]!r}")


def _text(task: AnyRow | TaskSpec) -> str:
    return task.description


def _text_and_place(task: AnyRow | TaskSpec) -> tuple[str, str]:
    """Tells apart steps of one wording under different headings."""
    input = validation.decoded(task.input)
    return task.description, str(input.get("heading_path") if isinstance(input, dict) else None)


def _is_reworded(task: AnyRow, spec: TaskSpec) -> bool:
    old, new = (each.description[:_COMPARED_LENGTH].casefold() for each in (task, spec))
    if task.id.startswith("T") or new.startswith(old):  # Such an id is written by its author.
        return True
    return SequenceMatcher(None, old, new, autojunk=False).ratio() >= _SAME_STEP_REWORDED


def _shifted(task: AnyRow, fault: str) -> InvalidState:
    return InvalidState(
        f"the ids have shifted: task {task.id!r} ({task.description[:60]!r}) is {task.status}, and "
        f'{fault}. Pin ids: give that step a ralph-task block with {{"id": "{task.id}"}}, or '
        "that id after its checkbox, and give new steps new ids"
    )
