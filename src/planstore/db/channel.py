"""How one call's statements reach the database.

For the engines that planstore makes, each is compiled once for a process. SQLAlchemy would look it
up in its cache, and match up its parameters, every time that it ran. The text and values pass
through it only while its logging or a listener wants them.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from sqlalchemy import ClauseElement, Column, Connection, CursorResult, Dialect, Executable
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.sql.compiler import SQLCompiler

#: The values for one run of a statement, or a list of them for several runs.
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]]


_Processor = Callable[[Any], Any]

_compiled: dict[tuple[Executable, str, tuple[str, ...]], "Precompiled"] = {}


@dataclass(slots=True)
class Reply:
    """The database's answer to a statement. It is empty until it has arrived."""

    rows: Sequence[Sequence[Any]] = ()
    #: How many rows the statement changed.
    count: int = 0
    has_arrived: bool = False


class Channel:
    """Runs each statement at once. A subclass may hold them back, to send several together."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def connection(self) -> Connection:
        """The connection, on which any statement now runs after those that were sent."""
        return self._connection

    def send(self, statement: Executable, parameters: Parameters, *, replan: bool = False) -> Reply:
        """Have a statement run, after those sent before it. Its error may come from a later call.

        With `replan`, a server plans it for the tables as they are now, and keeps no plan.
        """
        return self._read(self._connection.execute(statement, parameters))

    def wait(self, reply: Reply) -> Reply:
        """The reply, once it has arrived."""
        return reply

    def fetch(self, statement: Executable, parameters: Parameters) -> Reply:
        """Send a statement, and wait for its reply."""
        return self.wait(self.send(statement, parameters))

    def flush(self) -> None:
        """Wait until every statement that was sent has run."""

    def expect_rows(self, count: int) -> None:
        """Say how many rows the call handles. With many, it may stand idle for any time."""

    def _read(self, result: CursorResult[Any]) -> Reply:
        if result.returns_rows:
            rows = result.all()
            return Reply(rows, len(rows), has_arrived=True)
        return Reply((), result.rowcount, has_arrived=True)


class _Parameter(NamedTuple):
    name: str
    #: Gives the value if the call does not.
    default: Callable[[], object] | None
    process: _Processor | None


class Precompiled:
    """A statement's text, and how to turn values into the driver's and back."""

    def __init__(self, statement: Executable, keys: tuple[str, ...], dialect: Dialect) -> None:
        clause = cast(ClauseElement, statement)
        compiled = cast(SQLCompiler, clause.compile(dialect=dialect, column_keys=list(keys)))
        _refuse_if_unsupported(compiled)
        self.sql = compiled.string
        self._dialect, self._columns = dialect, list(getattr(statement, "exported_columns", ()))
        self._parameters = _parameters_of(compiled, keys)
        self._positions = compiled.positiontup if compiled.positional else None
        self._result_processors: list[tuple[int, _Processor]] | None = None

    def values(self, given: Mapping[str, Any]) -> Any:
        """What the driver takes with the text."""
        values = {}
        for name, default, process in self._parameters:
            value = given[name] if default is None else default()
            values[name] = value if process is None else process(value)
        return values if self._positions is None else tuple([values[n] for n in self._positions])

    def rows(self, rows: Sequence[Sequence[Any]], types: Sequence[object] = ()) -> list[list[Any]]:
        """The driver's rows, whose columns have these `types`, with the models' values."""
        if self._result_processors is None:
            self._result_processors = self._find_result_processors(types)
        converted = [list(row) for row in rows]
        for index, process in self._result_processors:
            for row in converted:
                row[index] = process(row[index])
        return converted

    def _find_result_processors(self, types: Sequence[object]) -> list[tuple[int, _Processor]]:
        dialect, found = self._dialect, []
        for index, column in enumerate(self._columns):
            driver_type = types[index] if types else None
            if process := column.type.dialect_impl(dialect).result_processor(dialect, driver_type):
                found.append((index, process))
        return found


def precompile(
    statement: Executable, parameters: Parameters, dialect: Dialect
) -> tuple[Precompiled, Any]:
    """The statement for these parameters, and what the driver takes for them."""
    rows = parameters if isinstance(parameters, Sequence) else [parameters]
    key = (statement, dialect.name, tuple(rows[0]))
    if (compiled := _compiled.get(key)) is None:
        compiled = _compiled[key] = Precompiled(statement, tuple(rows[0]), dialect)
    values = [compiled.values(row) for row in rows]
    return compiled, values[0] if len(values) == 1 else values


def is_observed(connection: Connection) -> bool:
    """Whether anything logs the connection's statements, or listens for them or their errors."""
    events, dialect = connection.dispatch, cast(Any, connection.dialect)
    if events.before_cursor_execute or events.after_cursor_execute or dialect.dispatch.handle_error:
        return True
    return connection.engine.logger.isEnabledFor(logging.INFO)


class PrecompiledChannel(Channel):
    """Runs each statement at once, on SQLite."""

    def send(self, statement: Executable, parameters: Parameters, *, replan: bool = False) -> Reply:
        compiled, values = precompile(statement, parameters, self._connection.dialect)
        if is_observed(self._connection):
            reply = self._read(self._connection.exec_driver_sql(compiled.sql, values))
        else:
            reply = self._run_on_driver(compiled.sql, values)
        if reply.rows:
            reply.rows = compiled.rows(reply.rows)
        return reply

    def _run_on_driver(self, sql: str, values: Any) -> Reply:
        driver: Any = self._connection.connection.driver_connection
        run = driver.executemany if isinstance(values, list) else driver.execute
        try:
            with closing(run(sql, values)) as cursor:
                rows = cursor.fetchall()
                return Reply(rows, len(rows) or max(cursor.rowcount, 0), has_arrived=True)
        except driver.Error as error:
            raise DBAPIError.instance(sql, None, error, driver.Error) from error


def _refuse_if_unsupported(compiled: SQLCompiler) -> None:
    """Raise for what SQLAlchemy works out each time a statement runs. It would be wrong here."""
    unsupported = {
        "a column with onupdate=": compiled.update_prefetch,
        "in_() with a list; use among()": compiled.post_compile_params,
        "literal_execute": compiled.literal_execute_params,
        "a parameter whose name must be escaped": compiled.escaped_bind_names,
        "a parameter with callable_=": any(bind.callable for bind in compiled.bind_names),
        "a default that is no constant, and no function without arguments": not all(
            _is_plain(column.default) for column in compiled.insert_prefetch
        ),
    }
    for what, is_used in unsupported.items():
        if is_used:
            raise InvalidRequestError(f"a precompiled statement cannot have {what}")


def _is_plain(default: Any) -> bool:
    # SQLAlchemy wraps a function that takes no context, and leaves one that does as it is.
    return bool(default.is_scalar or (default.is_callable and hasattr(default.arg, "__wrapped__")))


def _parameters_of(compiled: SQLCompiler, keys: tuple[str, ...]) -> list[_Parameter]:
    dialect = compiled.dialect
    column_defaults = {column.key: _default_of(column) for column in compiled.insert_prefetch}
    found: dict[str, _Parameter] = {}
    for bind, name in compiled.bind_names.items():
        default = None if name in keys else column_defaults.get(name) or _constant(bind.value)
        if bind.required and name not in keys and name not in column_defaults:
            raise InvalidRequestError(f"a value is required for the parameter {name!r}")
        # Where a name is used several times, any use may be the one that knows its type.
        process = bind.type.dialect_impl(dialect).bind_processor(dialect)
        if process is not None or name not in found:
            found[name] = _Parameter(name, default, process)
    return list(found.values())


def _default_of(column: Column[Any]) -> Callable[[], object]:
    default: Any = column.default
    return (lambda: default.arg(None)) if default.is_callable else _constant(default.arg)


def _constant(value: object) -> Callable[[], object]:
    return lambda: value
