"""PostgreSQL: many writers at READ COMMITTED, who lock the rows that they change."""

import functools
import json
import math
import runpy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
from sqlalchemy import (
    JSON,
    Connection,
    Dialect,
    Insert,
    LargeBinary,
    Table,
    Text,
    TypeDecorator,
    bindparam,
    cast,
    column,
    func,
    select,
    text,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import SQLAlchemyError

from planstore.db import schema
from planstore.db.backend import Backend, Deadlock, Row, driver_of, summary
from planstore.db.channel import Channel
from planstore.db.postgres import pipeline, settings
from planstore.db.postgres.channels import PipelinedChannel, PostgresChannel
from planstore.db.postgres.pipeline import PipelinedConnection
from planstore.db.sql import EVENT_IDS, EventHorizon
from planstore.errors import (
    InvalidInput,
    InvalidState,
    PlanstoreError,
    SchemaError,
    StoreBusy,
    StoreUnavailable,
)

#: How long a brief transaction may stand idle, and so hold up others, before the server ends it.
IDLE_LIMIT = "20s"

_PLANS_DISCARDED_AT = "planstore_plans_discarded_at"
_NOW = select(func.clock_timestamp())
_HORIZON = select(func.pg_is_in_recovery(), EventHorizon())
_HAS_EVENT_FUNCTIONS = text(
    "SELECT to_regproc('planstore_event_horizon') IS NOT NULL AND EXISTS ("
    "SELECT FROM pg_attrdef WHERE adrelid = CAST('planstore_events' AS regclass) "
    "AND strpos(pg_get_expr(adbin, adrelid), 'planstore_next_event_id') > 0)"
)
_OUTSIDE_REFERENCE = text(
    "SELECT 1 FROM pg_constraint, pg_class AS ours, pg_class AS theirs "
    "WHERE ours.oid = confrelid AND starts_with(ours.relname, 'planstore_') "
    "AND theirs.oid = conrelid AND NOT starts_with(theirs.relname, 'planstore_')"
)
#: Classes of SQLSTATE that only a wrong statement gets.
_WRONG_STATEMENT = ("0A", "21", "42")


class PostgresBackend(Backend):
    """A PostgreSQL database behind an engine that may be set up in any way."""

    errors = (SQLAlchemyError, psycopg.Error, OSError)
    has_row_locks = True
    _clock = (datetime.min.replace(tzinfo=UTC), -math.inf, 0.0)

    @contextmanager
    def begin(self, *, snapshot: bool) -> Iterator[Connection]:
        """Lend a connection in a transaction. The pool puts its isolation level back."""
        isolation = "REPEATABLE READ" if snapshot else "READ COMMITTED"
        with (
            self.engine.connect().execution_options(isolation_level=isolation) as connection,
            connection.begin(),
            settings.unprepared_if_pooled(connection),
        ):
            _discard_old_plans(connection)
            yield connection

    def missing_settings(self, connection: Connection) -> dict[str, str]:
        """What a transaction of ours needs, and the connection does not have."""
        return {name: settings.STYLES[name] for name in settings.unreadable_styles(connection)}

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Connection]:
        with self.begin(snapshot=snapshot) as connection:
            self.configure(connection)
            yield connection

    def writing(self, *, durable: bool = True) -> AbstractContextManager[Connection]:
        return self.reading()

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
            # Any other reader that stands idle is in nobody's way, and is spared the round trip.
            can_block_others = write or snapshot or connection.info[settings.POOLED]
            idle_limit = IDLE_LIMIT if brief and can_block_others else None
            local = self.missing_settings(connection) | ({} if durable else settings.UNSYNCED)
            settings.set_local(connection, local, idle_limit)
            yield PostgresChannel(connection, limits_idling=idle_limit is not None)

    def channel(self, connection: Connection) -> Channel:
        is_ours = isinstance(driver_of(connection), PipelinedConnection)
        return PipelinedChannel(connection) if is_ours else PostgresChannel(connection)

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with self.writing() as connection:
            self.lock(connection, "migration")
            yield connection

    @contextmanager
    def join(self, connection: Connection, *, write: bool) -> Iterator[None]:
        if driver_of(connection).autocommit:
            raise InvalidState(
                "the connection is in autocommit mode: it has no transaction to join"
            )
        if settings.has_failed(connection):
            raise InvalidState("the transaction has failed; roll it back")
        with settings.unprepared_if_pooled(connection), settings.readable_styles(connection):
            # On an older snapshot, a completion would miss an edge, and a reader an event.
            level = connection.exec_driver_sql("SHOW transaction_isolation").scalar()
            if level not in ("read committed", "read uncommitted"):
                raise InvalidState(f"planstore needs a READ COMMITTED transaction, not {level}")
            _discard_old_plans(connection)
            yield

    def configure(self, connection: Connection) -> None:
        settings.set_local(connection, self.missing_settings(connection))

    def has_failed(self, connection: Connection) -> bool:
        return settings.has_failed(connection)

    def now(self, channel: Channel) -> datetime:
        # For a second after a reading, our own clocks say how much has passed, if they agree.
        reading, steady, wall = self._clock
        passed = time.monotonic() - steady
        if passed < 1 and abs(time.time() - wall - passed) < 0.01:
            return reading + timedelta(seconds=passed)
        now: datetime = channel.fetch(_NOW, {}).rows[0][0].astimezone(UTC)
        self._clock = now, time.monotonic(), time.time()
        return now

    def insert_rows(self, channel: Channel, table: Table, rows: Sequence[Row]) -> None:
        if len(rows) == 1:
            super().insert_rows(channel, table, rows)
        else:
            channel.send(_insert_many(table, tuple(rows[0])), {"rows": rows})

    def event_horizon(self, channel: Channel, *, for_cursor: bool) -> int:
        is_standby, horizon = channel.fetch(_HORIZON, {}).rows[0]
        if is_standby and for_cursor:
            raise InvalidState(
                f"{self.name} is a standby, which cannot tell whether an earlier event is still to "
                "come; read events by cursor from the primary"
            )
        if horizon is None:
            raise StoreUnavailable(
                f"cannot read the events of {self.name}; the role needs: "
                f"GRANT SELECT ON SEQUENCE {EVENT_IDS}"
            )
        return int(horizon)

    def schema_faults(self, connection: Connection, *, repair: bool) -> list[str]:
        if connection.scalar(_HAS_EVENT_FUNCTIONS):
            return []
        if repair:
            revision = runpy.run_path(str(schema.SCRIPTS / "versions/0001_core.py"))
            for definition in (revision["NEXT_EVENT_ID"], revision["EVENT_HORIZON"]):
                connection.exec_driver_sql(definition.replace("CREATE", "CREATE OR REPLACE", 1))
            connection.exec_driver_sql(
                "ALTER TABLE planstore_events ALTER id "
                f"SET DEFAULT planstore_next_event_id('{EVENT_IDS}')"
            )
        return [
            "the functions planstore_next_event_id and planstore_event_horizon are missing or "
            "unused, as after `pg_dump --table`"
        ]

    def has_outside_references(self, connection: Connection) -> bool:
        return connection.execute(_OUTSIDE_REFERENCE).first() is not None

    @staticmethod
    @functools.cache
    def insert_if_new(table: Table) -> Insert:
        return postgresql.insert(table).on_conflict_do_nothing().returning(*table.primary_key)

    def last_number(self, connection: Connection, table: Table) -> int:
        return connection.scalar(select(func.pg_sequence_last_value(_sequence(table)))) or 0

    def number_after(self, connection: Connection, table: Table, last: int) -> None:
        if last > self.last_number(connection, table):
            connection.execute(select(func.setval(_sequence(table), last)))

    def classify(self, error: BaseException) -> PlanstoreError:
        match getattr(error, "sqlstate", None) or "":
            case "40P01" | "40001":
                return Deadlock(f"a deadlock in {self.name} rolled the call back; try again")
            case "55P03":
                return self.busy()
            case "57014":
                return StoreBusy(
                    f"{self.name} cancelled the call, on a timeout or on request "
                    f"({summary(error)}); try again, or raise statement_timeout"
                )
            case "42P01" | "42703" | "42883" | "42P07":
                return SchemaError(
                    f"{self.name} is not as planstore left it: {summary(error)}; "
                    "try `planstore db check`"
                )
            case "42501":
                return self.unavailable(error, "grant the role that privilege")
            case "25006":
                return self.unavailable(error, "write to the primary")
            case "26000" | "42P05":
                return self.unavailable(error, "behind a pooler, set prepare_threshold to none")
            case code if code.startswith("54"):
                return InvalidInput(f"the database cannot hold a value: {summary(error)}")
            case code if code.startswith(_WRONG_STATEMENT):
                return self.bug(error)
            case "" if str(error).startswith(("invalid connection option", "bad value for")):
                return InvalidInput(f"the database URL is malformed: {summary(error)}")
            case "" if isinstance(error, psycopg.ProgrammingError):
                return self.bug(error)
        return self.unavailable(error, "check the server and the URL, then try again")


def _discard_old_plans(connection: Connection) -> None:
    """As a `PipelinedConnection` does by itself. It changes nothing else on a lent connection."""
    now = time.monotonic()
    if now > connection.info.setdefault(_PLANS_DISCARDED_AT, now) + pipeline.PLAN_LIFETIME:
        connection.info[_PLANS_DISCARDED_AT] = now
        with settings.unprepared(connection):
            connection.exec_driver_sql("DISCARD PLANS")


class _Rows(TypeDecorator[Sequence[Row]]):
    """Rows of a table as one JSON array, which takes a fraction of the time of psycopg's arrays."""

    impl = Text
    cache_ok = True

    def __init__(self, table: Table) -> None:
        super().__init__()
        self.table = table

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        of_key = {
            each.key: _as_bytea
            if isinstance(each.type, LargeBinary)
            else each.type.dialect_impl(dialect).bind_processor(dialect)
            for each in self.table.c
        }

        def process(rows: Sequence[Row]) -> str:
            stored = list(map(dict, rows))
            for key in rows[0]:
                if convert := of_key[key]:
                    for row in stored:
                        row[key] = convert(row[key])
            return json.dumps(stored, ensure_ascii=False, default=datetime.isoformat)

        return process


def _as_bytea(value: bytes | None) -> str | None:
    return None if value is None else rf"\x{value.hex()}"


@functools.cache
def _insert_many(table: Table, keys: tuple[str, ...]) -> Insert:
    """One statement for any number of rows."""
    given = func.json_to_recordset(cast(bindparam("rows", type_=_Rows(table)), JSON))
    rows = given.table_valued(*(column(key, table.c[key].type) for key in keys))
    return table.insert().from_select(keys, select(rows.render_derived(with_types=True)))


def _sequence(table: Table) -> Any:
    (key,) = table.primary_key
    return func.pg_get_serial_sequence(table.name, key.name).cast(postgresql.REGCLASS)
