"""Records as JSON. It imports no engine, so that `planstore --help` is quick."""

import dataclasses
import re
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from planstore.records import Claim, Plan, Progress
from planstore.records.tasks import SUCCEEDED

View = dict[str, Any]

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
    return sum(progress.counts[status] for status in SUCCEEDED)


def shortened(text: str, max_chars: int) -> str:
    """The start of a long text, with a note of how much is left out."""
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]} [… {len(text) - max_chars:,} more characters]"


def problem(error: Exception) -> str:
    """An error's message, without a last hint at a Python call."""
    return _ADVICE_FOR_PYTHON.sub("", str(error))
