"""How one call's statements reach PostgreSQL: one by one, or in flights on our own connections."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, CursorResult, Engine, Executable, event
from sqlalchemy.engine import ExecutionContext

from planstore.db.backend import driver_of
from planstore.db.channel import Channel, Parameters, Precompiled, Reply, is_observed, precompile
from planstore.db.postgres import settings
from planstore.db.postgres.pipeline import PipelinedConnection, Request

#: A call that handles this many rows is bulk work, and may think for long between statements.
_BULK_ROWS = 1000
_LISTS = (list, set, dict)
#: The execution option that has a statement join a flight.
_HELD_BACK = "planstore_held_back"
_DEALLOCATES = re.compile(r"\s*(DEALLOCATE|DISCARD\s+ALL)", re.IGNORECASE)


class PostgresChannel(Channel):
    """Runs each statement at once, on a connection that is not ours."""

    def __init__(self, connection: Connection, *, limits_idling: bool = False) -> None:
        super().__init__(connection)
        self._limits_idling = limits_idling

    def send(self, statement: Executable, parameters: Parameters, *, replan: bool = False) -> Reply:
        if not replan and not _has_long_list(parameters):
            return super().send(statement, parameters)
        with settings.unprepared(self._connection):
            return super().send(statement, parameters)

    def expect_rows(self, count: int) -> None:
        if count >= _BULK_ROWS and self._limits_idling:
            self._limits_idling = False
            self.fetch(settings.ALLOW_IDLING, {})

    def _read(self, result: CursorResult[Any]) -> Reply:
        self.expect_rows(result.rowcount)
        return super()._read(result)


@dataclass(slots=True)
class _HeldBack:
    """A statement that waits for its flight."""

    compiled: Precompiled
    values: Any
    may_prepare: bool
    reply: Reply = field(default_factory=Reply)
    #: One for each set of parameters, once it is in the flight.
    requests: list[Request] = field(default_factory=list)
    #: Set on the last of a flight, so that errors pass through SQLAlchemy's handling.
    send_flight: Callable[[], None] | None = None

    def join_flight(self, driver: PipelinedConnection, sql: str, values: Iterable[Any]) -> None:
        """A listener may have changed the text or the values."""
        self.requests = [Request(sql, each, self.may_prepare) for each in values]
        driver.flight += self.requests


class PipelinedChannel(PostgresChannel):
    """Holds statements back until a reply is needed, or until the commit.

    Unless it is `atomic`, each flight is a transaction of its own, which spares a read its COMMIT.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        atomic: bool = True,
        local_settings: Mapping[str, str] | None = None,
        idle_limit: str | None = None,
    ) -> None:
        super().__init__(connection, limits_idling=idle_limit is not None)
        self._driver: PipelinedConnection = driver_of(connection)
        self._is_atomic = atomic
        self._set_up = settings.setting(local_settings or {}, idle_limit)
        self._is_first_flight = True
        self._unsent: list[_HeldBack] = []
        self._unanswered: list[_HeldBack] = []

    @property
    def connection(self) -> Connection:
        self._is_atomic = True
        self._add_set_up()
        self._send_flight()
        return self._connection

    def send(self, statement: Executable, parameters: Parameters, *, replan: bool = False) -> Reply:
        held_back = self._hold_back(statement, parameters, replan)
        self._unsent.append(held_back)
        return held_back.reply

    def wait(self, reply: Reply) -> Reply:
        if not reply.has_arrived:
            self.flush()
        return reply

    def flush(self) -> None:
        if self._unsent:
            self._add_set_up()
        self._send_flight()

    def prepare_commit(self) -> None:
        """Have the statements that are left go with the COMMIT."""
        if not self._is_atomic:
            self.flush()
        elif self._unsent:
            self._add_set_up()
            self._fill_flight()

    def note_commit(self) -> None:
        """Take the replies that have come with the COMMIT."""
        self._fill_replies(self._unanswered)

    def _hold_back(
        self, statement: Executable, parameters: Parameters, replan: bool = False
    ) -> _HeldBack:
        compiled, values = precompile(statement, parameters, self._connection.dialect)
        return _HeldBack(compiled, values, not replan and not _has_long_list(parameters))

    def _add_set_up(self) -> None:
        """Put the call's settings first, unless this transaction already has them."""
        if self._set_up and (self._is_first_flight or self._driver.is_idle):
            self._unsent.insert(0, self._hold_back(*self._set_up))
        self._is_first_flight = False

    def _send_flight(self) -> None:
        send_flight = functools.partial(self._driver.send_flight, in_transaction=self._is_atomic)
        if self._unsent:
            self._unsent[-1].send_flight = send_flight
            self._fill_flight()
        else:
            send_flight()
        answered, self._unanswered = self._unanswered, []
        self.expect_rows(max((len(each.requests[-1].rows) for each in answered), default=0))
        self._fill_replies(answered)

    def _fill_flight(self) -> None:
        """Those that pass through SQLAlchemy are added to the flight by its listener."""
        unsent, self._unsent = self._unsent, []
        has_observer = is_observed(self._connection)
        for each in unsent:
            sql, values = each.compiled.sql, each.values
            if each.send_flight or has_observer:
                self._connection.exec_driver_sql(sql, values, {_HELD_BACK: each})
            else:
                each.join_flight(
                    self._driver, sql, values if isinstance(values, list) else [values]
                )
        self._unanswered += unsent

    def _fill_replies(self, answered: list[_HeldBack]) -> None:
        for each in answered:
            last = each.requests[-1]
            if last.rows:
                each.reply.rows = each.compiled.rows(last.rows, last.column_types)
            each.reply.count = last.count
            each.reply.has_arrived = True


def listen_for_held_back_statements(engine: Engine) -> None:
    """Have the engine put them in their flight. Any other statement runs after that flight."""

    def execute_many(cursor: Any, sql: str, values: Any, context: ExecutionContext | None) -> bool:
        driver: PipelinedConnection = cursor.connection
        held_back: _HeldBack | None = context.execution_options.get(_HELD_BACK) if context else None
        if held_back is None:
            driver.send_flight()
            if _DEALLOCATES.match(sql):
                driver.forget_prepared_statements()
            return False
        held_back.join_flight(driver, sql, values)
        if held_back.send_flight:
            held_back.send_flight()
        return True

    def execute(cursor: Any, sql: str, values: Any, context: ExecutionContext | None) -> bool:
        return execute_many(cursor, sql, [values], context)

    def execute_no_params(cursor: Any, sql: str, context: ExecutionContext | None) -> bool:
        return execute_many(cursor, sql, [{}], context)

    event.listen(engine, "do_execute", execute)
    event.listen(engine, "do_executemany", execute_many)
    event.listen(engine, "do_execute_no_params", execute_no_params)


def _has_long_list(parameters: Parameters) -> bool:
    """A plan that was made for a short list can take quadratic time on a long one."""
    values = parameters.values() if isinstance(parameters, dict) else ()
    return any(len(each) >= _BULK_ROWS for each in values if isinstance(each, _LISTS))
