"""Chooses the backend for a target."""

from sqlalchemy import Engine
from sqlalchemy.exc import ArgumentError

from planstore import validation
from planstore.db import targets
from planstore.db.backend import Backend
from planstore.db.sqlite import OwnSqliteBackend, SqliteBackend
from planstore.errors import InvalidInput

DEFAULT_BUSY_TIMEOUT = 30
_LONGEST_BUSY_TIMEOUT = 24 * 86_400  # Both databases count milliseconds in 32 bits.


def open_backend(
    target: targets.Target,
    *,
    synchronous: str = "NORMAL",
    busy_timeout: validation.Duration = DEFAULT_BUSY_TIMEOUT,
) -> Backend:
    """A backend for the target. Nothing is connected or created yet."""
    synchronous = validation.instance(synchronous, str, "synchronous").upper()
    if synchronous not in ("NORMAL", "FULL"):
        raise InvalidInput("synchronous must be 'NORMAL' or 'FULL'")
    timeout = min(validation.seconds(busy_timeout, "busy_timeout"), _LONGEST_BUSY_TIMEOUT)

    if isinstance(target, Engine):
        if target.dialect.name == "sqlite" and not target.dialect.is_async:
            return SqliteBackend(target)
        url = target.url
    else:
        url = targets.resolve(target)
        try:
            if url.drivername in ("sqlite", "sqlite+pysqlite"):
                return OwnSqliteBackend(url, synchronous=synchronous, busy_timeout=timeout)
        except (ArgumentError, ValueError):
            raise InvalidInput(
                "the database URL is malformed; a SQLite file is sqlite:///relative.db or "
                "sqlite:////absolute.db"
            ) from None
    raise InvalidInput(f"planstore runs on sqlite, not on {url.drivername}")
