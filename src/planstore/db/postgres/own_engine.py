"""A PostgreSQL database behind an engine and a pool that planstore makes and sets up."""

import selectors
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc
from sqlalchemy.pool import ConnectionPoolEntry

from planstore.db import forking
from planstore.db.channel import Channel
from planstore.db.postgres import backend
from planstore.db.postgres.backend import PostgresBackend
from planstore.db.postgres.channels import PipelinedChannel, listen_for_held_back_statements
from planstore.db.postgres.pipeline import PipelinedConnection, is_ready
from planstore.db.postgres.settings import POOLED, STYLES, UNSYNCED, is_pooler
from planstore.errors import InvalidInput

MAX_IDLE = 8
#: So that six processes fit in PostgreSQL's default of 100.
MAX_CONNECTIONS = 16

# Without these, a call waits for hours on a server that has vanished from the network. Keepalives
# watch a connection that waits for an answer, and `tcp_user_timeout` one that is sending.
_CONNECTION_DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# And without these, the server keeps a vanished worker's locks for hours.
_SERVER_KEEPALIVES = {
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "60000",
}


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


class OwnPostgresBackend(PostgresBackend):
    """Sets up a direct connection once, and one through a pooler in each transaction."""

    def __init__(self, url: URL, *, busy_timeout: float) -> None:
        if "@" in (url.host or ""):  # The driver's error would print the rest of the password.
            raise InvalidInput("the database URL is malformed; write @ in a password as %40")
        query = {**_CONNECTION_DEFAULTS, **url.query}
        query.pop("pgbouncer", None)  # Some hosts add it for other clients, and libpq refuses it.
        chosen = _prepare_threshold(query.pop("prepare_threshold", None))
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            isolation_level="READ COMMITTED",
            pool_size=MAX_IDLE,
            max_overflow=MAX_CONNECTIONS - MAX_IDLE,
            pool_timeout=busy_timeout,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args=chosen,
        )
        super().__init__(engine, owned=True)
        self._settings = {"lock_timeout": str(max(1, round(busy_timeout * 1000)))}
        # The planner overrates our recursive queries, and compiling one takes far longer than it.
        self._settings["jit"] = "off"
        # As for pages in memory. By default it reads all of a thousand rows to find ten by key.
        self._settings["random_page_cost"] = "1.1"
        if "application_name" not in query:  # Given on connecting, PgBouncer would pass it on.
            self._settings["application_name"] = "planstore"
        session_settings = self._settings | STYLES | _SERVER_KEEPALIVES

        @event.listens_for(engine, "connect")
        def configure(driver: psycopg.Connection[Any], entry: ConnectionPoolEntry) -> None:
            ((server_pid,),) = driver.execute("SELECT pg_backend_pid()", prepare=False)
            entry.info[POOLED] = is_pooler(driver, server_pid)
            if not entry.info[POOLED]:
                statements = (f"SET {name} = {value}" for name, value in session_settings.items())
                driver.execute("; ".join(statements), prepare=False)
            elif not chosen:
                driver.prepare_threshold = None
            driver.commit()

        listen_for_held_back_statements(engine)
        self._pool = ConnectionPool(engine)
        forking.watch(self)

    @contextmanager
    def begin(self, *, snapshot: bool) -> Iterator[Connection]:
        with self._pool.check_out() as connection:
            if snapshot:
                connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    @contextmanager
    def call(
        self,
        *,
        write: bool = False,
        snapshot: bool = False,
        brief: bool = True,
        durable: bool = True,
    ) -> Iterator[Channel]:
        with self.begin(snapshot=snapshot) as connection:
            atomic = write or snapshot
            channel = PipelinedChannel(
                connection,
                atomic=atomic,
                local_settings=self.missing_settings(connection) | ({} if durable else UNSYNCED),
                idle_limit=backend.IDLE_LIMIT if brief and atomic else None,
            )
            yield channel
            channel.prepare_commit()
        channel.note_commit()

    def missing_settings(self, connection: Connection) -> dict[str, str]:
        if not connection.info[POOLED]:
            return {}
        return super().missing_settings(connection) | self._settings

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._pool.forget()  # The sockets are the parent's.


def _prepare_threshold(given: object) -> dict[str, int | None]:
    """psycopg's argument of that name, if the URL has one."""
    if given is None:
        return {}
    if str(given).lower() == "none":
        return {"prepare_threshold": None}
    if not str(given).isdecimal():
        raise InvalidInput("prepare_threshold in the URL must be a whole number, or none")
    return {"prepare_threshold": int(str(given))}
