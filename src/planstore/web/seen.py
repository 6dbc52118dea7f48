"""What a form shows a person, which is all that they approve or answer."""

import json
import operator
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from planstore import InvalidInput, InvalidState, Task
from planstore.display import units, views
from planstore.display.escaping import cleaned

#: How many characters a card in a list shows, and a task's own page.
IN_CARD, IN_PAGE = 3000, 40_000

_MOST_LABELS, _LONGEST_TITLE, _AROUND_A_CHANGE = 30, 140, 200
_LABELS = {
    ("Acceptance", "command"): "Check",
    ("Acceptance", "file_exists"): "Must create",
    ("Input", "detail"): "Detail",
    ("Input", "heading_path"): "Section",
}

#: Texts under their labels, as a form shows them and sends them back.
Shown = dict[str, str]


class Change(NamedTuple):
    """A text that is not as it was shown."""

    label: str
    was: str
    now: str

    def narrowed(self) -> "Change":
        """Without most of the start and of the end that the two texts share."""
        was, now = self.was, self.now
        start = max(_length_of_same_start(was, now) - _AROUND_A_CHANGE, 0)
        end = max(_length_of_same_start(was[start:][::-1], now[start:][::-1]) - _AROUND_A_CHANGE, 0)

        def middle(text: str) -> str:
            return "…" * bool(start) + text[start : len(text) - end] + "…" * bool(end)

        return Change(self.label, middle(was), middle(now))


class Stale(InvalidState):
    """What a person approves or answers has changed since their page showed it."""

    def __init__(self, message: str, changes: list[Change], now: Shown) -> None:
        super().__init__(message)
        self.changes, self.now = changes, now


def of_task(task: Task) -> Shown:
    """All that bears on what a task does, and so all that an approval covers."""
    fields = {
        "Task": task.description,
        **dict(_parts("Acceptance", task.acceptance)),
        **dict(_parts("Input", task.input)),
        "Paths": ", ".join(task.resources),
        "Requires": ", ".join(task.requires),
        "Providers": ", ".join(task.providers),
        "Not by whoever did": ", ".join(task.different_from),
        "Part of": task.parent_task_id,
        "Starts after": units.local_time(task.start_after),
        "Time limit": task.time_limit and units.length_of_time(task.time_limit),
        "Milestone": "yes" if task.milestone else None,
    }
    return {cleaned(label): cleaned(str(text)) for label, text in fields.items() if text}


def of_question(question: str) -> Shown:
    """What an answer is to."""
    return {"Question": cleaned(question)}


def of_evidence(evidence: Any) -> Shown:
    """What an attempt has reported."""
    if not isinstance(evidence, dict):
        evidence = {"evidence": evidence}
    return {
        key.capitalize(): cleaned(views.as_text(v)) for key, v in evidence.items() if v is not None
    }


def beside_title(task: Task, shown: Shown) -> Shown:
    """Without the description, if the title and the check say all of that."""
    title, check = views.title(task), task.check
    forms = (
        f"{title} `accept: {check.get('command')}`",
        f"{title} `accept-file: {check.get('file_exists')}`",
    )
    is_said = task.description in (title, *forms) and len(cleaned(title)) <= _LONGEST_TITLE
    return {label: text for label, text in shown.items() if label != "Task" or not is_said}


def fits(shown: Shown, most: int) -> bool:
    """Whether so many characters show all of it."""
    return len(shown) <= _MOST_LABELS and sum(map(len, [*shown, *shown.values()])) <= most


def clipped(shown: Shown, most: int) -> Shown:
    """As much as about so many characters show."""
    if fits(shown, most):
        return shown
    first = list(shown.items())[:_MOST_LABELS]
    rest = {"And": f"{len(shown) - len(first):,} more fields"} if len(shown) > len(first) else {}
    return {
        views.shortened(label, 60): views.shortened(text, most // len(first))
        for label, text in first
    } | rest


def refuse_if_stale(sent: str, now: Shown, then: str) -> None:
    """Raise unless a form has sent back what would be shown now."""
    try:
        was = {label: str(text) for label, text in json.loads(sent).items()}
    except (ValueError, AttributeError, RecursionError):
        raise InvalidInput("the form does not say what it showed; load the page again") from None
    changes = [Change(label, was.get(label, ""), now.get(label, "")) for label in now | was]
    if changes := [change.narrowed() for change in changes if change.was != change.now]:
        raise Stale(f"Nothing was done. Read what changed before you {then}.", changes, now)


def _length_of_same_start(first: str, second: str) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


def _parts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Prose and commands read badly inside JSON, so each field has a label of its own."""
    if isinstance(value, dict):
        for key, part in value.items():
            is_path = key == "heading_path" and isinstance(part, list)
            text = " > ".join(map(views.as_text, part)) if is_path else views.as_text(part)
            yield _LABELS.get((name, key), f"{name}: {key}"), text
    elif value is not None:
        yield name, views.as_text(value)
