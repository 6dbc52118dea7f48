"""All that an agent needs to know of its task, and the same as the text of a prompt."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from planstore.records import prompt_text, validation
from planstore.records.claims import Attempt
from planstore.records.events import Message
from planstore.records.plans import Plan
from planstore.records.prompt_text import Passage, Section, name
from planstore.records.tasks import Task, TaskStatus


@dataclass(frozen=True, slots=True)
class TaskContext:
    """A claimed task with what bears on it, all from one moment.

    `dependencies` has the tasks behind a milestone or a decomposed task in place of that one.
    `attempts` and `messages` are oldest first, so the last attempt is the claim's own.
    """

    task: Task
    plan: Plan
    dependencies: tuple[Task, ...]
    attempts: tuple[Attempt, ...]
    messages: tuple[Message, ...]

    def as_markdown(self, max_chars: int | None = None) -> str:
        """The text for a prompt. All that people or agents wrote is quoted.

        To stay within `max_chars`, it shortens the longest texts, and then leaves out the oldest
        messages and attempts and the last dependencies. Its last line then says what was cut.

        Raises:
            InvalidInput: `max_chars` is not a whole number of at least 20.
        """
        max_chars = validation.optional_integer(max_chars, "max_chars", prompt_text.FEWEST_CHARS)
        heading = f"# Task {name(self.task.id)}, in {name(self.plan.title)}"
        earlier = [each for each in self.attempts if each.outcome is not None]
        sections = [
            Section("Details", list(self._details())),
            Section("Dependencies", list(map(_dependency, self.dependencies))),
            Section("Earlier attempts", list(map(_attempt, earlier)), keeps_last=True),
            Section("Messages", list(map(_message, self.messages)), keeps_last=True),
        ]
        return prompt_text.render(Passage(heading, self.task.description), sections, max_chars)

    def _details(self) -> Iterator[Passage]:
        task = self.task
        told = [*(each.reason for each in self.attempts), *(each.content for each in self.messages)]
        details = {
            "Acceptance": task.acceptance,
            **_parts_of_input(task.input),
            "Paths": "\n".join(task.resources) or None,
            "Why it was last queued": None if task.reason in told else task.reason,
        }
        for kind, value in details.items():
            if value is not None:
                yield Passage(f"### {kind}", _as_text(value))


def _parts_of_input(input: Any) -> dict[str, Any]:
    """A text of several lines, such as a task's body in Markdown, reads badly as a JSON string."""
    fields = input if isinstance(input, dict) else {}
    texts = {key: each for key, each in fields.items() if isinstance(each, str) and "\n" in each}
    if not texts:
        return {"Input": input}
    rest = {key: value for key, value in fields.items() if key not in texts}
    return {"Input": rest or None} | {f"Input {name(key)}": text for key, text in texts.items()}


def _dependency(task: Task) -> Passage:
    reason = None if task.status == TaskStatus.DONE else task.reason
    text = _joined(task.description, Reason=reason, Evidence=task.evidence)
    return Passage(f"### {name(task.id)}: {task.status}", text)


def _attempt(attempt: Attempt) -> Passage:
    heading = f"### Attempt {attempt.attempt}, by {name(attempt.provider)}: {attempt.outcome}"
    return Passage(heading, _joined(attempt.reason, Evidence=attempt.evidence))


def _message(message: Message) -> Passage:
    return Passage(f"### Message: {name(message.role)}", _as_text(message.content))


def _joined(first: str | None, **named: Any) -> str:
    further = (f"{kind}: {_as_text(value)}" for kind, value in named.items() if value is not None)
    return "\n".join(filter(None, (first, *further)))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
