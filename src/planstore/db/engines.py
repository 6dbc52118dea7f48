"""Chooses the backend for a target."""

from sqlalchemy import Engine
from sqlalchemy.exc import ArgumentError

from planstore.db import targets
from planstore.db.backend import Backend
from planstore.db.sqlite.backend import SqliteBackend
from planstore.db.sqlite.own_engine import OwnSqliteBackend
from planstore.errors import InvalidInput, StoreUnavailable
from planstore.records import validation

DEFAULT_BUSY_TIMEOUT = 30
_LONGEST_BUSY_TIMEOUT = 24 * 86_400  # Both databases count milliseconds in 32 bits.


def open_backend(
    target: targets.Target,
    *,
    synchronous: str = "FULL",
    busy_timeout: validation.Duration = DEFAULT_BUSY_TIMEOUT,
) -> Backend:
    """A backend for the target. Nothing is connected or created yet."""
    synchronous = validation.instance(synchronous, str, "synchronous").upper()
    if synchronous not in ("NORMAL", "FULL"):
        raise InvalidInput("synchronous must be 'NORMAL' or 'FULL'")
    timeout = min(validation.seconds(busy_timeout, "busy_timeout"), _LONGEST_BUSY_TIMEOUT)

    if isinstance(target, Engine):
        return _for_engine(target)
    url = targets.resolve(target)
    try:  # An application's URL may name its own driver. We use ours.
        if url.drivername in ("sqlite", "sqlite+pysqlite", "sqlite+aiosqlite"):
            url = url.set(drivername="sqlite")
            return OwnSqliteBackend(url, synchronous=synchronous, busy_timeout=timeout)
        if url.get_backend_name() in ("postgres", "postgresql"):
            _require_psycopg()
            from planstore.db.postgres.own_engine import OwnPostgresBackend

            return OwnPostgresBackend(url, busy_timeout=timeout)
    except InvalidInput:
        raise
    except (ArgumentError, ValueError):
        raise InvalidInput(
            "the database URL is malformed; write sqlite:///relative.db, sqlite:////absolute.db "
            "or postgresql://user@host/database"
        ) from None
    raise InvalidInput(
        f"the URL begins with {url.drivername}://, and planstore runs on sqlite and postgresql"
    )


def _for_engine(engine: Engine) -> Backend:
    dialect = engine.dialect
    if dialect.name == "sqlite" and not dialect.is_async:
        return SqliteBackend(engine)
    if dialect.driver == "psycopg" and not dialect.is_async:
        from planstore.db.postgres.backend import PostgresBackend

        return PostgresBackend(engine, owned=False)
    driver = engine.url.drivername
    raise InvalidInput(f"the engine must be sync, on sqlite or postgresql+psycopg, not {driver}")


def _require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise StoreUnavailable("PostgreSQL needs: pip install 'planstore[postgres]'") from None
