"""Ticks boxes in a Markdown file, and changes no other byte."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from planstore.formats import encoding
from planstore.formats.markdown.steps import Step

_AFTER_LINE_END = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")
_MARK = re.compile(r"(?<=\[)(?:\s+|[^][\\]\ufe0f?)(?=\\?\])")


class Ticked(NamedTuple):
    """The file's new bytes, the tasks that it ticks, and the finished ones that it cannot."""

    content: bytes
    ticked: list[str]
    without_box: list[str]


def tick(
    content: bytes,
    steps: Sequence[Step],
    descriptions: Mapping[str, str],
    finished: Collection[str],
) -> Ticked:
    """Tick the steps of the `finished` tasks. `descriptions` has every stored task's, by id."""
    codec = encoding.codec_of(content)
    lines = _AFTER_LINE_END.split(content.decode(codec))
    step_of = _steps_of_tasks(steps, descriptions)
    ticked, without_box = [], []
    for id in finished:
        step = step_of.get(id)
        if step and (open_boxes := [box for box in step.boxes if not box.is_ticked]):
            for box in open_boxes:
                lines[box.line - 1] = _MARK.sub("x", lines[box.line - 1], count=1)
            ticked.append(id)
        elif step is None or not (step.done or step.milestone):
            without_box.append(id)
    return Ticked("".join(lines).encode(codec), ticked, without_box)


def _steps_of_tasks(steps: Sequence[Step], descriptions: Mapping[str, str]) -> dict[str, Step]:
    """The file may have been edited, so an id alone could now be another step's.

    A step is a task's if it has its text, and either its id or a text that no other has.
    """
    in_file = Counter(step.description for step in steps)
    stored = Counter(descriptions.values())
    id_by_text = {text: id for id, text in descriptions.items() if stored[text] == 1}
    found = {}
    for step in steps:
        text = step.description
        if in_file[text] == 1 and text in id_by_text:
            found[id_by_text[text]] = step
        elif descriptions.get(step.id) == text and in_file[text] == stored[text]:
            found[step.id] = step
    return found
