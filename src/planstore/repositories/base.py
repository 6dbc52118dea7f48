"""What every repository has in common."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from planstore.core import arguments
from planstore.core.arguments import ClaimRef
from planstore.core.shared_state import SharedState
from planstore.core.workers import leases
from planstore.db.database import Database
from planstore.db.retrying import retrying
from planstore.records import validation

F = TypeVar("F", bound=Callable[..., Any])


class Repository:
    """A group of calls. Any of them can also raise `StoreBusy` and `StoreUnavailable`."""

    def __init__(self, database: Database, shared: SharedState) -> None:
        self._db = database
        self._shared = shared

    def _token(self, claim: ClaimRef) -> str:
        """The token for a write under a claim, which renews its lease."""
        return leases.renewed(self._db, arguments.token(claim))


def writes(call: F) -> F:
    """Mark a call that writes. It runs again if a deadlock rolls it back."""

    @functools.wraps(call)
    def wrapper(self: Repository, /, *given: Any, **named: Any) -> Any:
        arguments = [_repeatable(value) for value in given]
        keywords = {name: _repeatable(value) for name, value in named.items()}
        return retrying(self._db, lambda: call(self, *arguments, **keywords))

    wrapper.writes = True  # type: ignore[attr-defined]
    return cast(F, wrapper)


def _repeatable(value: object) -> object:
    """A second try would find a generator empty."""
    return list(validation.bounded(value)) if isinstance(value, Iterator) else value
