"""Records as JSON, and what else the programs show in the same way."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from planstore import Claim, Plan, PlanStatus, Progress, StoreBusy, StoreUnavailable, Task

if TYPE_CHECKING:
    from planstore import Store

View = dict[str, Any]

#: A plan that is `failed_partial` is over too, but stays listed, since it needs a person.
OPEN_PLANS = (PlanStatus.DRAFT, PlanStatus.ACTIVE, PlanStatus.PAUSED, PlanStatus.FAILED_PARTIAL)
#: The errors after which the same call may succeed.
OUTAGES = (StoreBusy, StoreUnavailable)

_PAGE_SIZE = 200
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
