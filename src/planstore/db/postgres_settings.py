"""Settings that last for one transaction, so that they reach no other client of a pooler."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import Connection

#: The key in a connection's `info` that says whether it goes through a pooler.
POOLED = "planstore_pooled"
#: psycopg reads times and intervals in these styles only.
STYLES = {"DateStyle": "ISO", "IntervalStyle": "postgres"}


def is_pooler(driver: psycopg.Connection[Any], server_pid: int) -> bool:
    """Whether a pooler answered when we connected. It makes up the process id that it gives."""
    return driver.info.backend_pid != server_pid


def set_local(connection: Connection, settings: Mapping[str, str]) -> None:
    """Apply settings until the transaction ends, in one round trip."""
    if settings:
        calls = ", ".join(f"set_config('{name}', %s, true)" for name in settings)
        connection.exec_driver_sql(f"SELECT {calls}", tuple(settings.values())).close()


def unreadable_styles(connection: Connection) -> dict[str, str]:
    """The present value of each style that psycopg cannot read. The server has told it these."""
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
    """Prepare no statement, where the next transaction may get another client's of that name."""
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


def driver_of(connection: Connection) -> Any:
    """psycopg's own connection, which is an async one under an async host."""
    return connection.connection.driver_connection
