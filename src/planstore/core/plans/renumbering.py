"""Notices when an edit has moved steps under ids that come from their position."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from difflib import SequenceMatcher
from typing import Any

from planstore import validation
from planstore.db.sql import AnyRow
from planstore.errors import InvalidState
from planstore.models.tasks import SUCCEEDED
from planstore.records import TaskSpec, TaskStatus

_NUMBERED = re.compile(r"(T|step-)?\d+(\.\d+)*")
_COMPARED_LENGTH = 200
_REWORDED, _RETOUCHED = 0.6, 0.95
_COMPARE_ALL_UP_TO = 16
_SHINGLE_LENGTH = 6
_RAREST_SHINGLES, _STEPS_FOR_A_SHINGLE, _CANDIDATES = 48, 32, 3


def refuse_if_shifted(
    stored: Mapping[str, AnyRow], specs: Mapping[str, TaskSpec], with_history: Collection[AnyRow]
) -> None:
    """Raise if what has happened to a task would be put down to another step."""
    guarded = [task for task in with_history if _NUMBERED.fullmatch(task.id)]
    if not guarded:
        return
    looks: tuple[Callable[[Any], Hashable], ...] = (_text, _text_and_context)
    for look in looks:
        known = {look(task) for task in stored.values()}
        arrivals = {
            look(spec): id
            for id, spec in specs.items()
            if not spec.done and (id not in stored or look(stored[id]) != look(spec))
        }
        for task in guarded:
            now = specs.get(task.id)
            if now and look(now) == look(task):
                continue
            if home := arrivals.get(look(task)):
                raise _shifted(task, f"is now step {home!r}")
            if now and not now.done and look(now) in known:
                raise _shifted(task, f"would be taken for {now.description[:60]!r}")
    new_texts = _TextIndex(
        [
            spec
            for id, spec in specs.items()
            if not spec.done and (id not in stored or _text(stored[id]) != _text(spec))
        ]
    )
    for task in guarded:
        now = specs.get(task.id)
        if now is None or _text(now) != _text(task):
            _refuse_if_moved_and_reworded(task, now, new_texts.closest(task))


class _TextIndex:
    """Finds the few steps that are worth comparing with a task, at a bounded cost for each task."""

    def __init__(self, specs: list[TaskSpec]) -> None:
        self._specs = specs
        self._having: defaultdict[str, list[int]] = defaultdict(list)
        for number, spec in enumerate(specs):
            for shingle in _shingles(spec):
                self._having[shingle].append(number)

    def closest(self, task: AnyRow) -> list[TaskSpec]:
        """The steps that share most of the task's rarest shingles."""
        if len(self._specs) <= _COMPARE_ALL_UP_TO:
            return self._specs
        shared = (self._having[each] for each in _shingles(task) if each in self._having)
        votes: Counter[int] = Counter()
        for numbers in heapq.nsmallest(_RAREST_SHINGLES, shared, key=len):
            votes.update(numbers[:_STEPS_FOR_A_SHINGLE])
        return [self._specs[number] for number, _ in votes.most_common(_CANDIDATES)]


def _refuse_if_moved_and_reworded(task: AnyRow, now: TaskSpec | None, new: list[TaskSpec]) -> None:
    own = _likeness(task, now) if now else _RETOUCHED
    for other in new:
        if other is not now and _likeness(task, other, at_least=own) > max(own, _REWORDED):
            raise _shifted(task, f"seems to be step {other.id!r} now")
    # An author who keeps an id such as T012 says that it is the same step. A position says nothing.
    is_credited = task.status in SUCCEEDED or task.status == TaskStatus.RUNNING
    if now and is_credited and not now.done and not task.id.startswith("T"):  # noqa: SIM102
        if own < _REWORDED and not now.description.startswith(task.description):
            raise _shifted(task, f"would be taken for {now.description[:60]!r}")


def _text(task: AnyRow | TaskSpec) -> str:
    return task.description


def _text_and_context(task: AnyRow | TaskSpec) -> tuple[str, ...]:
    """Tells apart steps of one wording by their headings and detail."""
    input = validation.decoded(task.input)
    context = input if isinstance(input, dict) else {}
    return task.description, str(context.get("heading_path")), str(context.get("detail"))


def _compared_text(task: AnyRow | TaskSpec) -> str:
    return task.description[:_COMPARED_LENGTH].casefold()


def _shingles(task: AnyRow | TaskSpec) -> Collection[str]:
    """Every run of a few characters in the text. Words would not do for scripts with no spaces."""
    text = _compared_text(task)
    starts = range(max(len(text) - _SHINGLE_LENGTH, 0) + 1)
    return dict.fromkeys(text[start : start + _SHINGLE_LENGTH] for start in starts)


def _likeness(task: AnyRow, spec: TaskSpec, at_least: float = 0) -> float:
    matcher = SequenceMatcher(None, _compared_text(task), _compared_text(spec), autojunk=False)
    return matcher.ratio() if matcher.quick_ratio() >= at_least else 0


def _shifted(task: AnyRow, fault: str) -> InvalidState:
    first_word = f"{task.id}." if task.id.isdigit() else task.id
    return InvalidState(
        f"the ids have shifted: task {task.id!r} ({task.description[:60]!r}) is {task.status}, and "
        f'{fault}. Pin ids: keep that step\'s wording, and give it {{"id": "{task.id}"}} in a '
        f"ralph-task block, or {first_word} after its checkbox; give new steps new ids"
    )
