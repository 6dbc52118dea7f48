"""PostgreSQL: many writers at READ COMMITTED, who lock the rows that they change."""

import functools
import hashlib
import math
import selectors
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
from sqlalchemy import (
    URL,
    Connection,
    Insert,
    Table,
    bindparam,
    create_engine,
    event,
    func,
    select,
    text,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import DisconnectionError, SQLAlchemyError

from planstore.db import forking
from planstore.db.backend import Backend, Deadlock, Row, summary
from planstore.errors import InvalidInput, InvalidState, PlanstoreError, SchemaError

_NOW = select(func.clock_timestamp())
_LOCK = text("SELECT pg_advisory_xact_lock(:key)")
# The first revision defines this function, and says how it works.
_HORIZON = text("SELECT planstore_event_horizon('planstore_events_id_seq')")

# Without these, a call waits for hours on a server that has vanished from the network.
_CONNECTION_DEFAULTS = {
    "application_name": "planstore",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
# And without these, the server keeps a vanished worker's locks for hours.
_SERVER_KEEPALIVES = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class PostgresBackend(Backend):
    """A PostgreSQL database behind an engine that may be set up in any way."""

    errors = (SQLAlchemyError, psycopg.Error, OSError)
    _clock = (datetime.min.replace(tzinfo=UTC), -math.inf, 0.0)

    def connect(self, isolation: str) -> Connection:
        """Lend a connection. The pool puts its isolation level back."""
        return self.engine.connect().execution_options(isolation_level=isolation)

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Connection]:
        isolation = "REPEATABLE READ" if snapshot else "READ COMMITTED"
        with self.connect(isolation) as connection, connection.begin():
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.connect("READ COMMITTED") as connection, connection.begin():
            yield connection

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self.writing() as connection:
            self.lock(connection, "migration")
            yield connection

    def join(self, connection: Connection, *, write: bool) -> None:
        driver: Any = connection.connection.driver_connection
        if driver.autocommit:
            raise InvalidState(
                "the connection is in autocommit mode: it has no transaction to join"
            )
        if driver.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            raise InvalidState("the transaction has failed; roll it back")
        # On an older snapshot, a completion would miss an edge, and a reader an event.
        level = connection.exec_driver_sql("SHOW transaction_isolation").scalar()
        if level not in ("read committed", "read uncommitted"):
            raise InvalidState(f"planstore needs a READ COMMITTED transaction, not {level}")

    def now(self, connection: Connection) -> datetime:
        # For a second after a reading, our own clocks say how much has passed, if they agree.
        reading, steady, wall = self._clock
        passed = time.monotonic() - steady
        if passed < 1 and abs(time.time() - wall - passed) < 0.01:
            return reading + timedelta(seconds=passed)
        now: datetime = connection.execute(_NOW).scalar_one().astimezone(UTC)
        self._clock = now, time.monotonic(), time.time()
        return now

    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Row]) -> None:
        if len(rows) == 1:
            super().insert_rows(connection, table, rows)
        else:
            columns = {f"all_{key}": [row[key] for row in rows] for key in rows[0]}
            connection.execute(_insert_arrays(table, tuple(rows[0])), columns)

    def lock(self, connection: Connection, name: str) -> None:
        digest = hashlib.sha256(f"planstore {name}".encode()).digest()
        connection.execute(_LOCK, {"key": int.from_bytes(digest[:8], signed=True)})

    def event_horizon(self, connection: Connection) -> int:
        return int(connection.execute(_HORIZON).scalar_one())

    def insert_if_new(self, table: Table) -> Insert:
        return postgresql.insert(table).on_conflict_do_nothing()

    def last_number(self, connection: Connection, table: Table) -> int:
        return connection.scalar(select(func.pg_sequence_last_value(_sequence(table)))) or 0

    def number_after(self, connection: Connection, table: Table, last: int) -> None:
        if last > self.last_number(connection, table):
            connection.execute(select(func.setval(_sequence(table), last)))

    def classify(self, error: BaseException) -> PlanstoreError:
        match getattr(error, "sqlstate", None) or "":
            case "40P01" | "40001":
                return Deadlock(f"a deadlock in {self.name} rolled the call back; try again")
            case "55P03" | "57014":
                return self.busy()
            case "42P01" | "42703" | "42883" | "42P07":
                return SchemaError(f"{self.name} is not as planstore left it: {summary(error)}")
            case "42501":
                return self.unavailable(error, "check the role's privileges")
            case code if code.startswith("54"):
                return InvalidInput(f"the database cannot hold a value: {summary(error)}")
        return self.unavailable(error, "check the server and the URL, then try again")


class OwnPostgresBackend(PostgresBackend):
    """A PostgreSQL database behind an engine of our own."""

    def __init__(self, url: URL, *, busy_timeout: float) -> None:
        if "@" in (url.host or ""):  # The driver's error would print the rest of the password.
            raise InvalidInput("the database URL is malformed; write @ in a password as %40")
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query}),
            isolation_level="READ COMMITTED",
            pool_size=8,
            max_overflow=24,
            pool_timeout=busy_timeout,
            pool_use_lifo=True,
            hide_parameters=True,
        )

        @event.listens_for(engine, "connect")
        def configure(driver: psycopg.Connection[Any], _: object) -> None:
            driver.execute(f"SET lock_timeout = {max(1, round(busy_timeout * 1000))}")
            driver.execute(_SERVER_KEEPALIVES)
            driver.commit()

        event.listen(engine, "checkout", _drop_if_closed_by_server)
        super().__init__(engine, owned=True)
        forking.watch(self)

    def connect(self, isolation: str) -> Connection:
        if isolation == "READ COMMITTED":
            return self.engine.connect()
        return super().connect(isolation)

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self.engine.dispose(close=False)  # The sockets are the parent's.


def _drop_if_closed_by_server(driver: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only if the server has said goodbye."""
    with _Selector() as selector:
        selector.register(driver.fileno(), selectors.EVENT_READ)
        if selector.select(0):
            raise DisconnectionError


@functools.cache
def _insert_arrays(table: Table, keys: tuple[str, ...]) -> Insert:
    """One statement for many rows, which takes an array for each column."""
    arrays = (
        bindparam(f"all_{key}", type_=postgresql.ARRAY(table.c[key].type, dimensions=1))
        for key in keys
    )
    rows = func.unnest(*arrays).table_valued(*keys).render_derived()
    return table.insert().from_select(keys, select(rows))


def _sequence(table: Table) -> Any:
    (column,) = table.primary_key
    return func.pg_get_serial_sequence(table.name, column.name).cast(postgresql.REGCLASS)
