"""All that an agent needs to know of its task, and the same as the text of a prompt."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from planstore.records import prompt_text, validation
from planstore.records.claims import Attempt
from planstore.records.events import Message
from planstore.records.plans import Plan
from planstore.records.prompt_text import Passage, Section, name
from planstore.records.tasks import Task, TaskStatus

#: About 25,000 tokens.
_USUAL_LENGTH = 100_000
_SPACE = re.compile(r"\s")
_INTERRUPTIONS = re.compile(
    r"\n\n## Earlier attempts$|\n\n### Attempt \d+, by .*: "
    r"(reaped|reclaimed|released|timed_out|provider_unavailable|over_budget)$(\n(\n>.*)+)?",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class TaskContext:
    """A claimed task with what bears on it, all from one moment.

    `dependencies` has the tasks behind a milestone or a decomposed task in place of that one.
    `attempts` and `messages` are oldest first, so the last attempt is the claim's own. `filed`
    has the tasks that were added under this one with `tasks.add`.
    """

    task: Task
    plan: Plan
    dependencies: tuple[Task, ...]
    attempts: tuple[Attempt, ...]
    messages: tuple[Message, ...]
    filed: tuple[Task, ...]

    def as_markdown(self, max_chars: int | None = _USUAL_LENGTH) -> str:
        """The text for a prompt. All that people or agents wrote is quoted.

        To stay within `max_chars`, it shortens the longest texts, and then leaves out the oldest
        messages and attempts and the last dependencies. The task's details, and notes,
        questions and answers, are cut last. The last line says what was cut. With None, nothing is.

        Raises:
            InvalidInput: `max_chars` is not a whole number of at least 20.
        """
        max_chars = validation.optional_integer(max_chars, "max_chars", prompt_text.FEWEST_CHARS)
        most = max_chars or sys.maxsize
        heading = f"# Task {name(self.task.id)}, in {name(self.plan.title)}"
        earlier = [each for each in self.attempts if each.outcome is not None]
        sections = [
            Section("Details", list(self._details(most))),
            Section("Dependencies", list(map(_dependency, self.dependencies))),
            Section("Tasks already filed", list(map(_filed, self.filed)), keeps_last=True),
            Section("Earlier attempts", list(map(_attempt, earlier)), keeps_last=True),
            Section("Messages", list(map(_message, self.messages)), keeps_last=True),
        ]
        first = Passage(heading, self.task.description)
        return prompt_text.render(first, sections, most)

    def _details(self, max_chars: int) -> Iterator[Passage]:
        task = self.task
        told = [*(each.reason for each in self.attempts), *(each.content for each in self.messages)]
        details = {
            **_parts("Acceptance", task.acceptance),
            **_parts("Input", task.input),
            "Paths": "\n".join(task.resources) or None,
            "Why it was last queued": None if task.reason in told else task.reason,
        }
        for kind, value in details.items():
            if value is not None:
                text = _as_text(value)  # A huge one must not crowd out the other sections.
                yield Passage(f"### {kind}", text, is_cut_last=len(text) <= max_chars // 2)


def without_interruptions(prompt: str) -> str:
    """A text that quotes `as_markdown`, less the attempts that were only cut short."""
    return _INTERRUPTIONS.sub("", prompt)


def _parts(kind: str, value: Any) -> dict[str, Any]:
    """Prose and commands read badly as JSON strings, so each gets a heading of its own."""
    fields = value if isinstance(value, dict) else {}
    texts = {k: each for k, each in fields.items() if isinstance(each, str) and _SPACE.search(each)}
    if not texts:
        return {kind: value}
    rest = {key: each for key, each in fields.items() if key not in texts}
    return {kind: rest or None} | {f"{kind} {name(key)}": text for key, text in texts.items()}


def _dependency(task: Task) -> Passage:
    reason = None if task.status == TaskStatus.DONE else task.reason
    text = _joined(task.description, Reason=reason, Evidence=task.evidence)
    return Passage(f"### {name(task.id)}: {task.status}", text)


def _filed(task: Task) -> Passage:
    return Passage(f"### {name(task.id)}: {task.status}", task.description)


def _attempt(attempt: Attempt) -> Passage:
    heading = f"### Attempt {attempt.attempt}, by {name(attempt.provider)}: {attempt.outcome}"
    if attempt.checked is False:
        heading += ", and its check failed"
    return Passage(heading, _joined(attempt.reason, Evidence=attempt.evidence))


def _message(message: Message) -> Passage:
    is_persons = message.worker_id is None and message.role != "agent"
    is_cut_last = is_persons or message.role in ("question", "reviewer")
    return Passage(f"### Message: {name(message.role)}", _as_text(message.content), is_cut_last)


def _joined(first: str | None, **named: Any) -> str:
    further = (f"{kind}: {_as_text(value)}" for kind, value in named.items() if value is not None)
    return "\n".join(filter(None, (first, *further)))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
