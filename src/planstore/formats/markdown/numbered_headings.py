"""Headings such as "Task 1: Write the greeter", "Phase B" and "2.1 Add the form"."""

import re
from typing import NamedTuple

from planstore.formats.markdown import vocabulary
from planstore.formats.markdown.vocabulary import NEVER_WORK

TASK, STEP = "task", "step"
#: The labels of headings with no word before their number: "T3: Add it", and "3. Add it".
TASK_ID, BARE = "id", ""

_WORDS_FOR = {
    TASK: "task tarea tarefa tâche aufgabe задача 任务 任務 タスク",
    STEP: "step paso passo étape schritt шаг 步骤 步驟 ステップ",
    "phase": "phase fase этап 阶段 階段 フェーズ",
}
_OTHER_LABELS = """
    stage milestone checkpoint story part chunk slice batch sprint iteration wave unit commit pr
    fix change file item
"""
_LABELS = {word: label for label, words in _WORDS_FOR.items() for word in words.split()}
_LABELS |= {label: label for label in _OTHER_LABELS.split()}

_MORE_PARTS = r"(?:[.-]\d{1,4}[a-zA-Z]?){0,5}"
_NUMBERED = re.compile(
    rf"""
    (?:\[[^][]{{1,12}}\]|[^\w`]|_){{0,16}}?
    (?: (?P<word>(?i:{"|".join(_LABELS)})) [ #-]{{0,3}}
        (?P<labelled>(?:[A-Z]?\d{{1,4}}[a-zA-Z]?|(?<=\ )(?:[IVX]{{2,4}}|[A-Z])){_MORE_PARTS})
      | (?P<id>(?:T-?|US-?)\d{{1,4}}[a-z]?{_MORE_PARTS})
      | (?P<bare>\d{{1,3}}[a-z]?(?:(?:\.\d{{1,3}}[a-z]?){{1,5}}|(?=\\?[.):]|\ [-\u2013\u2014]\ ))) )
    (?![A-Za-z0-9])
    (?P<separator>(?:[\s\\.:)\]\uff1a\u2013\u2014-]|\*\*(?=[\s:]|$))*)
    """,
    re.VERBOSE,
)


class NumberedHeading(NamedTuple):
    """`label` is the English word before the number, if there is one."""

    label: str
    number: str
    text: str
    #: Whether a mark such as a colon follows the number.
    is_set_off: bool = True

    def is_part_of(self, other: "NumberedHeading") -> bool:
        """Whether its number goes on from the other's, as 2.1 and 2a do from 2."""
        rest = self.number.removeprefix(other.number)
        return rest not in ("", self.number) and not rest[0].isdigit()


def parse(heading: str) -> NumberedHeading | None:
    """The parts of a heading, if it has a number."""
    found = _NUMBERED.match(heading)
    if found is None:
        return None
    text = heading[found.end() :]
    for emphasis in ("**", "~~"):
        if found[0].count(emphasis) % 2:
            text = text.replace(emphasis, "", 1)
    if found["bare"]:
        has_words = any(character.isalpha() for character in text)
        return NumberedHeading(BARE, found["bare"], text) if has_words else None
    is_set_off = bool(found["separator"].strip()) or not text
    if not is_set_off and vocabulary.topic(text) in NEVER_WORK:
        return None  # "Phase 1 summary"
    if id := found["id"]:
        return NumberedHeading(TASK_ID if id.startswith("T") else "story", id, text, is_set_off)
    label = _LABELS.get(found["word"].lower(), TASK)  # Some letters match in more than two cases.
    return NumberedHeading(label, found["labelled"], text, is_set_off)
