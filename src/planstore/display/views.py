"""Records as JSON, and what else the programs show in the same way."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from planstore import (
    Attempt,
    AttentionItem,
    AttentionKind,
    Claim,
    ClaimOutcome,
    Explanation,
    Plan,
    PlanStatus,
    Progress,
    StoreBusy,
    StoreUnavailable,
    Task,
    TaskStatus,
)

if TYPE_CHECKING:
    from planstore import Store

View = dict[str, Any]

#: A plan that is `failed_partial` is over too, but stays listed, since it needs a person.
OPEN_PLANS = (PlanStatus.DRAFT, PlanStatus.ACTIVE, PlanStatus.PAUSED, PlanStatus.FAILED_PARTIAL)
#: The errors after which the same call may succeed.
OUTAGES = (StoreBusy, StoreUnavailable)

_PAGE_SIZE = 200
_BEFORE_TRACEBACK, _BEFORE_OUTPUT = (
    "\n\nTraceback (most recent call last):\n",
    ". Its output ends:\n",
)
_CHECK_IN_TEXT = re.compile(r"\s*`accept(-file)?:[^`]*`")
_ADVICE_FOR_PYTHON = re.compile(r"; see \w+\.\w+\(\)$")


def jsonable(value: object) -> Any:
    """The value in JSON's types. A claim's token is a credential, and is left out."""
    if dataclasses.is_dataclass(value):
        hidden = ("token", "task") if isinstance(value, Claim) else ()
        names = [field.name for field in dataclasses.fields(value) if field.name not in hidden]
        return {name: jsonable(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return f"{value:f}" if isinstance(value, Decimal) else value


def plan_summary(plan: Plan, progress: Progress) -> View:
    """A plan with its progress, and without its source."""
    fields: View = jsonable(plan)
    del fields["source_markdown"]
    return fields | {"progress": progress}


def done_count(progress: Progress) -> int:
    """How many of a plan's tasks need no more work."""
    return sum(count for status, count in progress.counts.items() if status.has_succeeded)


def shortened(text: str, max_chars: int) -> str:
    """The start of a long text, with a note of how much is left out."""
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]} [… {len(text) - max_chars:,} more characters]"


def short_id(id: str) -> str:
    """A UUIDv7 begins with the time, so it is its end that tells workers apart."""
    return id[-8:]


def without_traceback(reason: str) -> str:
    """A failure's reason, up to its traceback."""
    return reason.partition(_BEFORE_TRACEBACK)[0]


def headline(reason: str) -> str:
    """A failure's reason, without its traceback or its program's output."""
    return without_traceback(reason).partition(_BEFORE_OUTPUT)[0]


def gist(reason: str) -> str:
    """A failure's headline, with the last line of its program's output."""
    words, _, printed = without_traceback(reason).partition(_BEFORE_OUTPUT)
    last_line = printed.strip().rpartition("\n")[2]
    return shortened(f"{words}: {last_line}" if last_line else words.strip(), 500)


def start_and_end(reason: str) -> str:
    """Enough of a failure's reason to decide on. Of a long output, the last lines say most."""
    lines = without_traceback(reason).strip().split("\n")
    lines = [*lines[:3], "…", *lines[-5:]] if len(lines) > 10 else lines
    return "\n".join(shortened(line, 1000) for line in lines)


def why(explanation: Explanation, slug: str) -> str:
    """Why a task of this plan waits, in words that can stand without its name."""
    words = explanation.message
    if budget := explanation.budget:
        words = words.replace(f"in plan {budget.plan_id}", f"in plan {slug}")
    return words.removeprefix("is ").removeprefix("has ")


def needs_a_person(item: AttentionItem, plan: Plan | None = None) -> bool:
    """Whether it is more than a queue for a busy provider, and bears on the plan, if given."""
    is_ours = plan is None or item.plan_id in (None, plan.id)
    return is_ours and item.kind != AttentionKind.PROVIDER_FULL


def title(task: Task) -> str:
    """The first line of a task's description, without its check."""
    return _CHECK_IN_TEXT.sub("", task.description.strip().partition("\n")[0]) or task.id


def as_text(value: object) -> str:
    """Text as it is, and other JSON as its source."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def verdict(task: Task, attempt: Attempt | None) -> str | None:
    """What became of the task's check in an attempt, or with None, in a task that was ticked."""
    if attempt and attempt.checked is not None:
        return "check passed" if attempt.checked else "check failed"
    has_completed = attempt is None or attempt.outcome == ClaimOutcome.COMPLETED
    return "unchecked" if task.check and has_completed else None


def verdict_if_done(task: Task, read_attempts: Callable[[], Sequence[Attempt]]) -> str | None:
    """For a task that is done and has a check: whether it has passed that."""
    if task.status != TaskStatus.DONE or not task.check:
        return None
    attempts = read_attempts()[-1:]
    completed = (each for each in attempts if each.outcome == ClaimOutcome.COMPLETED)
    # A task that was reopened and then ticked still has its old attempt.
    return verdict(task, next((a for a in completed if a.ended_at == task.finished_at), None))


def problem(error: Exception) -> str:
    """An error's message, without a last hint at a Python call."""
    return _ADVICE_FOR_PYTHON.sub("", str(error))


def tasks_found(
    store: "Store", plans: Iterable[Plan], most: int | None, **filters: Any
) -> list[Task]:
    """The first tasks that `tasks.find` gives for these plans, in the order of the plans."""

    def pages() -> Iterator[list[Task]]:
        for plan in plans:
            last = None
            while page := store.tasks.find(plan_id=plan, after=last, limit=_PAGE_SIZE, **filters):
                yield page
                last = page[-1]

    return list(islice(chain.from_iterable(pages()), most))
