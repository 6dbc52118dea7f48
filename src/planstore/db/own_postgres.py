"""A PostgreSQL database behind an engine that planstore makes and sets up."""

import selectors
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

from planstore.db import forking
from planstore.db.postgres import PostgresBackend
from planstore.db.postgres_settings import POOLED, STYLES, is_pooler
from planstore.errors import InvalidInput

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
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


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
            pool_size=8,
            max_overflow=24,
            pool_timeout=busy_timeout,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args=chosen,
        )
        super().__init__(engine, owned=True)
        self._settings = {"lock_timeout": str(max(1, round(busy_timeout * 1000)))}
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

        event.listen(engine, "checkout", _drop_if_closed_by_server)
        forking.watch(self)

    @contextmanager
    def begin(self, isolation: str) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            if isolation != "READ COMMITTED":
                connection.execution_options(isolation_level=isolation)
            with connection.begin():
                yield connection

    def missing_settings(self, connection: Connection) -> dict[str, str]:
        if not connection.info[POOLED]:
            return {}
        return super().missing_settings(connection) | self._settings

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self.engine.dispose(close=False)  # The sockets are the parent's.


def _prepare_threshold(given: object) -> dict[str, int | None]:
    """psycopg's argument of that name, if the URL has one."""
    if given is None:
        return {}
    if str(given).lower() == "none":
        return {"prepare_threshold": None}
    if not str(given).isdecimal():
        raise InvalidInput("prepare_threshold in the URL must be a whole number, or none")
    return {"prepare_threshold": int(str(given))}


def _drop_if_closed_by_server(driver: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only if the server has said goodbye."""
    with _Selector() as selector:
        selector.register(driver.fileno(), selectors.EVENT_READ)
        if selector.select(0):
            raise DisconnectionError
