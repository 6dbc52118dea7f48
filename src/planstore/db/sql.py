"""SQL expressions that the two databases spell differently, or must see as constants."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import (
    BigInteger,
    BindParameter,
    Boolean,
    ColumnElement,
    Date,
    Dialect,
    Index,
    Select,
    SelectBase,
    SQLColumnExpression,
    Text,
    TypeDecorator,
    bindparam,
    func,
    literal_column,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.elements import Grouping
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType, TypeEngine

if TYPE_CHECKING:
    AnySelect = Select[*tuple[Any, ...]]
else:  # SQLAlchemy 2.0 and 2.1 give this class different type parameters.
    AnySelect = Any

#: On PostgreSQL, the sequence that numbers events.
EVENT_IDS = "planstore_events_id_seq"


def constant(value: str | date | int) -> ColumnElement[Any]:
    """A value of ours, written into the statement: a parameter would not match a partial index."""
    return literal_column(str(value) if isinstance(value, int) else f"'{value}'")


def one_of(column: SQLColumnExpression[Any], values: Iterable[StrEnum]) -> ColumnElement[bool]:
    """`column IN (...)`, with constants."""
    return column.in_([constant(value) for value in values])


def sealed(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """The condition as one term, which only a partial index on that very term can serve.

    Given its parts, a planner may prefer an index on one of them, and then read every row there.
    """
    return Grouping(condition).op("IS", is_comparison=True)(literal_column("TRUE"))


class PartialIndex(Index):
    """An index over the rows that meet a condition.

    `postgresql_where=` would import that dialect with the models, and slow down every command.
    """

    def __init__(self, name: str, *columns: Any, where: Any, unique: bool = False) -> None:
        super().__init__(name, *columns, unique=unique)
        self._where = where

    @property
    def dialect_options(self) -> Any:
        options = super().dialect_options
        options["sqlite"]["where"] = options["postgresql"]["where"] = self._where
        return options


@dataclass
class OneItem:
    """In place of a statement's list argument, the one item that it holds."""

    item: BindParameter[Any]


def among(
    column: SQLColumnExpression[Any], values: "Collection[object] | SelectBase"
) -> ColumnElement[bool]:
    """The column is in a statement's list argument, or in the result of a query.

    The statement is the same for a list of any length, so it is compiled once and meets no limit
    on parameters. A query is run exactly once, which matters if it has a limit and skips locks.
    """
    if isinstance(values, SelectBase):
        return _AmongRows(column, values.scalar_subquery()).as_comparison(1, 2)
    if isinstance(only := cast(object, values), OneItem):
        return column == only.item
    key = cast(BindParameter[Any], values).key
    return _AmongList(column, bindparam(key, type_=_List())).as_comparison(1, 2)


def is_true(flag: bool) -> ColumnElement[bool]:
    """A statement's boolean argument, as a condition."""
    return type_coerce(flag, Boolean)


def is_any_or(column: SQLColumnExpression[Any], wanted: str | None) -> ColumnElement[bool]:
    """The column equals a statement's text argument, or that is None."""
    given = type_coerce(wanted, Text)
    return (func.coalesce(given, constant("")) == constant("")) | (column == given)


class _List(TypeDecorator[Any]):
    impl = NullType
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Text() if dialect.name == "sqlite" else NullType()

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        values = list(value)
        return json.dumps(values, ensure_ascii=False) if dialect.name == "sqlite" else values


class _AmongList(FunctionElement[bool]):
    inherit_cache = True


class _AmongRows(FunctionElement[bool]):
    inherit_cache = True


@compiles(_AmongList)
def _among_list(element: _AmongList, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({values}))"
    item_type = next(iter(element.clauses)).type.compile(compiler.dialect)
    return f"{column} = ANY ({values}::{item_type}[])"


@compiles(_AmongRows)
def _among_rows(element: _AmongRows, compiler: SQLCompiler, **options: Any) -> str:
    column, rows = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN {rows}"
    return f"{column} = ANY (ARRAY{rows})"


class UtcDay(FunctionElement[date]):
    """The date of a time, in UTC whatever the session's time zone is."""

    type = Date()
    inherit_cache = True


@compiles(UtcDay)
def _utc_day(element: UtcDay, compiler: SQLCompiler, **options: Any) -> str:
    time = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"substr({time}, 1, 10)"  # date() would round the last half millisecond up.
    return f"CAST({time} AT TIME ZONE 'UTC' AS DATE)"


def advisory_lock(name: Any, *, shared: bool = False) -> ColumnElement[Any]:
    """Lock a name until the transaction ends. It is for a database with row locks only."""
    lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    return lock(_LockKey(name))


class TrySharedLock(FunctionElement[bool]):
    """Lock a name until the transaction ends. False if it is, or is about to be, locked alone."""

    type = Boolean()
    inherit_cache = True


class _LockKey(FunctionElement[int]):
    inherit_cache = True


@compiles(TrySharedLock)
def _try_shared_lock(element: TrySharedLock, compiler: SQLCompiler, **options: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "1"
    return f"pg_try_advisory_xact_lock_shared({_lock_key(element, compiler, **options)})"


@compiles(_LockKey)
def _lock_key(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> str:
    """The first 64 bits of a hash. Every release must find the same key for a name."""
    name = compiler.process(element.clauses, **options)
    digest = f"encode(sha256(convert_to('planstore ' || ({name}), 'UTF8')), 'hex')"
    return f"CAST(CAST('x' || left({digest}, 16) AS bit(64)) AS bigint)"


class EventHorizon(FunctionElement[int]):
    """The id up to which no event can still appear.

    It is NULL on SQLite, where events commit in order, and for a role that may not know.
    """

    type = BigInteger()
    inherit_cache = True


@compiles(EventHorizon)
def _event_horizon(element: EventHorizon, compiler: SQLCompiler, **options: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "NULL"
    # The first revision defines the function, and says how it works. The privilege is checked
    # here because on PostgreSQL 18 the function gives 0, and no error, to a role without it.
    return (
        f"CASE WHEN has_sequence_privilege('{EVENT_IDS}', 'SELECT, USAGE') "
        f"THEN planstore_event_horizon('{EVENT_IDS}') END"
    )
