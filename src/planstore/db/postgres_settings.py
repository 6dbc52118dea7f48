"""Settings that last for one transaction, so that they reach no other client of a pooler."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import Connection

from planstore.db.backend import driver_of

#: The key in a connection's `info` that says whether it goes through a pooler.
POOLED = "planstore_pooled"
#: psycopg reads times and intervals in these styles only.
STYLES = {"DateStyle": "ISO", "IntervalStyle": "postgres"}
IDLE_TIMEOUT = "idle_in_transaction_session_timeout"

# A stricter limit of the server's own stays. 0 means none.
_LIMIT_IDLING = (
    f"CASE WHEN CAST(current_setting('{IDLE_TIMEOUT}') AS interval) "
    "NOT BETWEEN '1 ms' AND CAST(CAST(%(limit)s AS text) AS interval) "
    f"THEN set_config('{IDLE_TIMEOUT}', CAST(%(limit)s AS text), true) END"
)


def is_pooler(driver: psycopg.Connection[Any], server_pid: int) -> bool:
    """Whether a pooler answered when we connected. It makes up the process id that it gives."""
    return driver.info.backend_pid != server_pid


def set_local(
    connection: Connection, settings: Mapping[str, str], idle_limit: str | None = None
) -> None:
    """Apply settings until the transaction ends, in one round trip."""
    calls = [f"set_config('{name}', %({name})s, true)" for name in settings]
    if idle_limit is not None:
        calls.append(_LIMIT_IDLING)
    if calls:
        values = {**settings, "limit": idle_limit}
        connection.exec_driver_sql(f"SELECT {', '.join(calls)}", values).close()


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
def unprepared_if_pooled(connection: Connection) -> Iterator[None]:
    """Prepare no statement behind a pooler, whose clients would share the statements' names."""
    driver = driver_of(connection)
    threshold = driver.prepare_threshold
    try:
        driver.prepare_threshold = None
        if POOLED not in connection.info:
            server_pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one()
            connection.info[POOLED] = is_pooler(driver, server_pid)
        if not connection.info[POOLED]:
            driver.prepare_threshold = threshold
        yield
    finally:
        driver.prepare_threshold = threshold


def has_failed(connection: Connection) -> bool:
    """Whether the transaction takes nothing but a rollback."""
    status = driver_of(connection).info.transaction_status
    return bool(status == psycopg.pq.TransactionStatus.INERROR)
