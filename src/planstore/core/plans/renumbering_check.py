"""Notices when an edit has put a step under the id of another."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from difflib import SequenceMatcher

from planstore.core.plans.sync_tasks import StoredTask
from planstore.errors import InvalidState
from planstore.models.tasks import Listing
from planstore.records import Task, TaskSpec, TaskStatus, validation
from planstore.records.tasks import SUCCEEDED

_Step = Task | TaskSpec

#: An insertion above a step may give such an id to another: 3, 2.1, step-4 or T012.
_NUMBERED = re.compile(r"(T|step-|phase-)?\d+(\.\d+)*(-\d+)?")
_COMPARED_LENGTH = 200
#: How alike two texts are, from 0 to 1, if one is a rewording of the other, or barely differs.
_REWORDED, _NEARLY_THE_SAME = 0.6, 0.95
_COMPARE_ALL_UP_TO = 16
_SHINGLE_LENGTH = 6
_RAREST_SHINGLES, _STEPS_FOR_A_SHINGLE, _CANDIDATES = 48, 32, 3


def refuse_if_renumbered(stored: Iterable[StoredTask], specs: Mapping[str, TaskSpec]) -> None:
    """Raise if what has happened to a task would be put down to another step."""
    tasks, at_risk = {}, []
    for each in stored:
        task = tasks[each.task.id] = each.as_listed()
        if each.has_history and _NUMBERED.fullmatch(task.id):
            at_risk.append(task)
    if not at_risk:
        return

    def text_and_context(step: _Step) -> Hashable:
        return step.description, _headings_and_detail(validation.decoded(step.input))

    for identity in (_text, text_and_context):
        new_steps = {identity(spec): spec for spec in _new_steps(tasks, specs, identity)}
        known = {identity(task) for task in tasks.values()}
        for task in at_risk:
            successor = specs.get(task.id)
            if successor and identity(successor) == identity(task):
                continue
            if moved := new_steps.get(identity(task)):
                raise _renumbered(task, f"is now step {moved.id!r}")
            if successor and not successor.done and identity(successor) in known:
                raise _renumbered(task, _taken_for(successor))
    index = _TextIndex(_new_steps(tasks, specs, _text))
    for task in at_risk:
        successor = specs.get(task.id)
        if successor is None or _text(successor) != _text(task):
            _refuse_if_moved_and_reworded(task, successor, index.closest(task))


def refuse_if_id_is_reused(stored: Iterable[StoredTask], specs: Mapping[str, TaskSpec]) -> None:
    """Raise if, of a task's text and another under its id, one would never run."""
    for each in stored:
        spec, task = specs.get(each.task.id), each.as_listed()
        if spec is None or spec.done or task.milestone:
            continue
        has_succeeded = task.status in SUCCEEDED
        if (has_succeeded or each.listing == Listing.UNLISTED) and not _is_rewording(task, spec):
            if has_succeeded:
                state, advice = f"is {task.status}", "reopen it first"
            else:
                state, advice = "was not made from this list", "edit it to say the same"
            raise InvalidState(
                f"task {task.id!r} ({task.description[:60]!r}) {state}, and {_taken_for(spec)}; "
                f"give the new text a new id, or {advice}"
            )


def _is_rewording(task: Task, spec: TaskSpec) -> bool:
    return spec.description.startswith(task.description) or _likeness(task, spec) >= _REWORDED


def _new_steps(
    tasks: Mapping[str, Task], specs: Mapping[str, TaskSpec], identity: Callable[[_Step], Hashable]
) -> list[TaskSpec]:
    """The open steps that are not what their ids have named until now."""
    return [
        spec
        for id, spec in specs.items()
        if not spec.done and (id not in tasks or identity(tasks[id]) != identity(spec))
    ]


class _TextIndex:
    """Finds the few steps that are worth comparing with a task, at a bounded cost for each task."""

    def __init__(self, specs: list[TaskSpec]) -> None:
        self._specs = specs
        self._having: defaultdict[str, list[int]] = defaultdict(list)
        for number, spec in enumerate(specs):
            for shingle in _shingles(spec):
                self._having[shingle].append(number)

    def closest(self, task: Task) -> list[TaskSpec]:
        """The steps that share most of the task's rarest shingles."""
        if len(self._specs) <= _COMPARE_ALL_UP_TO:
            return self._specs
        shared = (self._having[each] for each in _shingles(task) if each in self._having)
        votes: Counter[int] = Counter()
        for numbers in heapq.nsmallest(_RAREST_SHINGLES, shared, key=len):
            votes.update(numbers[:_STEPS_FOR_A_SHINGLE])
        return [self._specs[number] for number, _ in votes.most_common(_CANDIDATES)]


def _refuse_if_moved_and_reworded(
    task: Task, successor: TaskSpec | None, candidates: list[TaskSpec]
) -> None:
    """`successor` is the step that has the task's id now."""
    to_beat = _likeness(task, successor) if successor else _NEARLY_THE_SAME
    for other in candidates:
        if other is not successor and _likeness(task, other, to_beat) > max(to_beat, _REWORDED):
            raise _renumbered(task, f"seems to be step {other.id!r} now")
    is_written_by_author = task.id.startswith("T")  # The others may only be positions.
    if successor is None or successor.done or is_written_by_author:
        return
    would_never_run = task.status in (TaskStatus.RUNNING, *SUCCEEDED)
    if would_never_run and not _is_rewording(task, successor):
        raise _renumbered(task, _taken_for(successor))


def _text(step: _Step) -> str:
    return step.description


def _compared_text(step: _Step) -> str:
    return step.description[:_COMPARED_LENGTH].casefold()


def _shingles(step: _Step) -> Collection[str]:
    """Every run of a few characters in the text. Words would not do for scripts with no spaces."""
    text = _compared_text(step)
    starts = range(max(len(text) - _SHINGLE_LENGTH, 0) + 1)
    return dict.fromkeys(text[start : start + _SHINGLE_LENGTH] for start in starts)


def _likeness(task: Task, spec: TaskSpec, at_least: float = 0) -> float:
    """From 0 to 1. To save time, it is 0 if it is plainly below `at_least`."""
    matcher = SequenceMatcher(None, _compared_text(task), _compared_text(spec), autojunk=False)
    return matcher.ratio() if matcher.quick_ratio() >= at_least else 0


def _taken_for(spec: TaskSpec) -> str:
    return f"would be taken for {spec.description[:60]!r}"


def _renumbered(task: Task, fault: str) -> InvalidState:
    return InvalidState(
        f"the ids have shifted: task {task.id!r} ({task.description[:60]!r}) is {task.status}, and "
        f"{fault}. Pin ids: {_how_to_pin(task.id)}; give new steps new ids"
    )


def _how_to_pin(id: str) -> str:
    first_word = f"{id}." if id.isdigit() else id
    return (
        f'keep that step\'s wording, and give it {{"id": "{id}"}} in a ralph-task block, '
        f"or {first_word} after its checkbox"
    )


def _headings_and_detail(input: object) -> tuple[str, str]:
    """What tells apart steps of one wording."""
    found = input if isinstance(input, dict) else {}
    return str(found.get("heading_path")), str(found.get("detail"))
