"""Settings that last for one transaction, so that they reach no other client of a pooler."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from sqlalchemy import Connection, Executable, text

from planstore.db.backend import driver_of

#: The key in a connection's `info` that says whether it goes through a pooler.
POOLED = "planstore_pooled"
#: psycopg reads times and intervals in these styles only.
STYLES = {"DateStyle": "ISO", "IntervalStyle": "postgres"}
#: For a commit that need not wait for the disk, or for a standby.
UNSYNCED = {"synchronous_commit": "off"}
IDLE_TIMEOUT = "idle_in_transaction_session_timeout"

ALLOW_IDLING = text(f"SET LOCAL {IDLE_TIMEOUT} TO DEFAULT")

# A stricter limit of the server's own stays. 0 means none.
_LIMIT_IDLING = (
    f"CASE WHEN CAST(current_setting('{IDLE_TIMEOUT}') AS interval) "
    "NOT BETWEEN '1 ms' AND CAST(CAST(:limit AS text) AS interval) "
    f"THEN set_config('{IDLE_TIMEOUT}', CAST(:limit AS text), true) END"
)


def is_pooler(driver: psycopg.Connection[Any], server_pid: int) -> bool:
    """Whether a pooler answered when we connected. It makes up the process id that it gives."""
    return driver.info.backend_pid != server_pid


def setting(
    settings: Mapping[str, str], idle_limit: str | None = None
) -> tuple[Executable, dict[str, str]] | None:
    """The statement, with its parameters, that applies settings until the transaction ends."""
    values = dict(settings) if idle_limit is None else {**settings, "limit": idle_limit}
    return (_set_config(tuple(values)), values) if values else None


def set_local(
    connection: Connection, settings: Mapping[str, str], idle_limit: str | None = None
) -> None:
    """Apply settings until the transaction ends, in one round trip."""
    if statement := setting(settings, idle_limit):
        connection.execute(*statement).close()


@functools.cache
def _set_config(names: tuple[str, ...]) -> Executable:
    calls = (
        _LIMIT_IDLING if name == "limit" else f"set_config('{name}', :{name}, true)"
        for name in names
    )
    return text(f"SELECT {', '.join(calls)}")


def unreadable_styles(connection: Connection) -> dict[str, str]:
    """The present value of each style that psycopg cannot read. This takes no round trip."""
    present = {name: driver_of(connection).info.parameter_status(name) for name in STYLES}
    return {n: style for n, style in present.items() if style and style.split(",")[0] != STYLES[n]}


@contextmanager
def readable_styles(connection: Connection) -> Iterator[None]:
    """Use styles that psycopg can read, for a part of somebody else's transaction."""
    before = unreadable_styles(connection)
    set_local(connection, {name: STYLES[name] for name in before})
    try:
        yield
    finally:
        if before and not connection.invalidated and not has_failed(connection):
            set_local(connection, before)


@contextmanager
def unprepared(connection: Connection) -> Iterator[None]:
    """Prepare no statement, and use none that is prepared."""
    driver = driver_of(connection)
    threshold = driver.prepare_threshold
    try:
        driver.prepare_threshold = None
        yield
    finally:
        driver.prepare_threshold = threshold


def unprepared_if_pooled(connection: Connection) -> AbstractContextManager[None]:
    """Prepare no statement behind a pooler, whose clients would share the statements' names."""
    if POOLED not in connection.info:
        with unprepared(connection):
            server_pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one()
        connection.info[POOLED] = is_pooler(driver_of(connection), server_pid)
    return unprepared(connection) if connection.info[POOLED] else nullcontext()


def has_failed(connection: Connection) -> bool:
    """Whether the transaction takes nothing but a rollback."""
    status = driver_of(connection).info.transaction_status
    return bool(status == psycopg.pq.TransactionStatus.INERROR)
