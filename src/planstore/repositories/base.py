"""What every repository has in common."""

import functools
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from planstore.db.backend import Deadlock
from planstore.db.database import Database

F = TypeVar("F", bound=Callable[..., Any])

_RETRIES = 5


class Repository:
    """A group of calls. Any of them can also raise `StoreBusy` and `StoreUnavailable`."""

    def __init__(self, database: Database) -> None:
        self._db = database


def retried(call: F) -> F:
    """Run a writing call again if the database rolled it back to end a deadlock."""

    @functools.wraps(call)
    def retrying(self: Repository, /, *given: Any, **named: Any) -> Any:
        arguments = [_repeatable(value) for value in given]
        keywords = {name: _repeatable(value) for name, value in named.items()}
        for retry in range(0 if self._db.joined else _RETRIES):
            try:
                return call(self, *arguments, **keywords)
            except Deadlock:
                time.sleep(random.uniform(0, 0.01 * 2**retry))
        return call(self, *arguments, **keywords)

    retrying.writes = True  # type: ignore[attr-defined]
    return cast(F, retrying)


def _repeatable(value: object) -> object:
    """A second try would find a generator empty."""
    return list(value) if isinstance(value, Iterator) else value
