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
    Claim,
    ClaimOutcome,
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
_DETAIL_OF_FAILURE = re.compile(r"\n\nTraceback \(most recent call last\):\n|\. Its output ends:\n")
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


def headline(reason: str) -> str:
    """A failure's reason, without its traceback or its program's output."""
    return _DETAIL_OF_FAILURE.split(reason, maxsplit=1)[0]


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
