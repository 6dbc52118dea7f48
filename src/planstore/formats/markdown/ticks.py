"""Ticks boxes in a Markdown file, and changes no other byte."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from planstore.formats.markdown.boxes import Box
from planstore.formats.markdown.steps import Step
from planstore.records import Task

_AFTER_LINE_END = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")
_MARK = re.compile(r"(?<=\[)(?:\s+|[^][\\]\ufe0f?)(?=\\?\])")


class Ticked(NamedTuple):
    """The file's new bytes, the tasks that it ticks, and the finished ones that it cannot."""

    content: bytes
    ticked: list[str]
    without_box: list[str]


def tick(
    content: bytes, steps: Sequence[Step], tasks: Sequence[Task], finished: Iterable[Task]
) -> Ticked:
    """Tick the steps of those of the plan's `tasks` that are `finished`."""
    codec: str = json.detect_encoding(content)
    if content.decode(codec).encode(codec) != content:  # Python writes its own byte order.
        codec += "-be" if sys.byteorder == "little" else "-le"
    lines = _AFTER_LINE_END.split(content.decode(codec))
    step_of = _steps_of_tasks(steps, tasks)
    ticked, without_box = [], []
    for task in finished:
        step = step_of.get(task.id)
        if step and (open_boxes := _open_boxes(step, task)):
            for box in open_boxes:
                lines[box.line - 1] = _MARK.sub("x", lines[box.line - 1], count=1)
            ticked.append(task.id)
        elif step is None or not (step.done or step.milestone):
            without_box.append(task.id)
    return Ticked("".join(lines).encode(codec), ticked, without_box)


def _open_boxes(step: Step, task: Task) -> list[Box]:
    """A step's open boxes, but not those added after the import, since nobody has done them."""
    now, then = (" ".join(str(_input(each, "detail")).split()) for each in (step, task))
    open_boxes = [box for box in step.boxes if not box.is_ticked]
    if now == then:
        return open_boxes
    texts = ((box, " ".join(box.text.split())) for box in open_boxes)
    return [box for box, text in texts if text in then or text not in now]


def _steps_of_tasks(steps: Sequence[Step], tasks: Sequence[Task]) -> dict[str, Step]:
    """Each task's step. The file may have been edited, so an id alone could be another step's."""
    found: dict[str, Step] = {}
    for name in (_text, _text_and_headings, _text_headings_and_id):
        in_file, stored = Counter(map(name, steps)), Counter(map(name, tasks))
        step_named = {name(step): step for step in steps}
        for task in tasks:
            if in_file[name(task)] == stored[name(task)] == 1:
                found.setdefault(task.id, step_named[name(task)])
    return found


def _text(each: Step | Task) -> str:
    return each.description


def _text_and_headings(each: Step | Task) -> str:
    return repr((each.description, _input(each, "heading_path")))


def _text_headings_and_id(each: Step | Task) -> str:
    return repr((_text_and_headings(each), each.id))


def _input(each: Step | Task, key: str) -> object:
    return each.input.get(key) if isinstance(each.input, dict) else None
