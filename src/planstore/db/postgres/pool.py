"""Keeps the pool of planstore's own PostgreSQL engine usable after interrupts and outages."""

import selectors
import weakref
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, event, exc
from sqlalchemy.pool import ConnectionPoolEntry

from planstore.db.postgres.pipeline import PipelinedConnection, is_ready

MAX_IDLE = 8
MAX_CONNECTIONS = 32


class ConnectionPool:
    """An engine's pool, which is replaced if interrupts have used it up.

    An interrupt inside SQLAlchemy's pool leaves a connection counted as in use for ever. So this
    keeps its own count, of the connections that are really open or being opened.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: weakref.WeakSet[ConnectionPoolEntry] = weakref.WeakSet()
        event.listen(engine, "do_connect", self._connect)
        event.listen(engine, "close", lambda _, entry: self._open.discard(entry))
        event.listen(engine, "reset", _drop_if_abandoned)
        event.listen(engine, "checkout", _drop_if_closed_by_server)

    def check_out(self) -> Connection:
        """A connection, after waiting up to the pool's timeout for one to come free."""
        pool = self._engine.pool
        try:
            return self._engine.connect()
        except exc.TimeoutError:
            if self._engine.pool is pool:  # Or else another thread has replaced it.
                # Half, since even a busy pool has some connections that are just being renewed.
                if len(self._open) > MAX_CONNECTIONS // 2:
                    raise
                self.forget()
        return self._engine.connect()

    def forget(self) -> None:
        """Start an empty pool, and close none of the old one's connections."""
        self._open.clear()
        self._engine.dispose(close=False)

    def _connect(
        self, _: object, entry: ConnectionPoolEntry, given: list[Any], named: dict[str, Any]
    ) -> object:
        try:
            self._open.add(entry)
            return PipelinedConnection.connect(*given, **named)
        except BaseException:
            self._open.discard(entry)
            raise


def _drop_if_abandoned(
    driver: psycopg.Connection[Any], entry: ConnectionPoolEntry | None, _: object
) -> None:
    """SQLAlchemy does not know that an interrupted flight has closed its connection."""
    if driver.closed and entry is not None:
        entry.invalidate()


def _drop_if_closed_by_server(driver: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only if the server has said goodbye."""
    if is_ready(driver.fileno(), selectors.EVENT_READ, timeout=0):
        raise exc.DisconnectionError
