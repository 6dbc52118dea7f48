"""What every repository has in common."""

import functools
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from planstore import validation
from planstore.db import interrupts
from planstore.db.backend import Deadlock
from planstore.db.database import Database, Transaction

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_RETRIES = 5


class Repository:
    """A group of calls. Any of them can also raise `StoreBusy` and `StoreUnavailable`."""

    def __init__(self, database: Database) -> None:
        self._db = database


def retried(call: F) -> F:
    """Make a writing call `retrying`."""

    @functools.wraps(call)
    def wrapper(self: Repository, /, *given: Any, **named: Any) -> Any:
        arguments = [_repeatable(value) for value in given]
        keywords = {name: _repeatable(value) for name, value in named.items()}
        return retrying(self._db, lambda: call(self, *arguments, **keywords))

    wrapper.writes = True  # type: ignore[attr-defined]
    return cast(F, wrapper)


def retrying(database: Database, write: Callable[[], T]) -> T:
    """Run a write, and run it again if the database rolled it back to end a deadlock."""
    try:
        for retry in range(0 if database.joined else _RETRIES):
            try:
                return write()
            except Deadlock:
                time.sleep(random.uniform(0, 0.01 * 2**retry))
        return write()
    except BaseException as error:
        interrupts.close_abandoned_blocks(error)
        raise


def write_retrying(
    database: Database,
    work: Callable[Concatenate[Transaction, P], T],
    *given: P.args,
    **named: P.kwargs,
) -> T:
    """Call `work` with a transaction of its own, `retrying`."""

    def write() -> T:
        with database.write() as tx:
            return work(tx, *given, **named)

    return retrying(database, write)


def _repeatable(value: object) -> object:
    """A second try would find a generator empty."""
    return list(validation.bounded(value)) if isinstance(value, Iterator) else value
