"""SQL expressions that the two databases spell differently, or must see as constants."""

import json
from collections.abc import Iterable
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    ColumnElement,
    Date,
    Dialect,
    Index,
    Select,
    SQLColumnExpression,
    Text,
    TypeDecorator,
    bindparam,
    literal_column,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.elements import Grouping
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType, TypeEngine

if TYPE_CHECKING:
    from sqlalchemy import Row

    AnyRow = Row[*tuple[Any, ...]]
    AnySelect = Select[*tuple[Any, ...]]
else:  # SQLAlchemy 2.0 and 2.1 give these classes different type parameters.
    AnyRow = AnySelect = Any


def constant(value: StrEnum | date | int) -> ColumnElement[Any]:
    """A value written into the statement: a parameter would not match a partial index."""
    return literal_column(str(value) if isinstance(value, int) else f"'{value}'")


def one_of(column: SQLColumnExpression[Any], values: Iterable[StrEnum]) -> ColumnElement[bool]:
    """`column IN (...)`, with constants."""
    return column.in_([constant(value) for value in values])


def sealed(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """The condition as one term, which only a partial index on that very term can serve.

    Given its parts, a planner may prefer an index on one of them, and then read every row there.
    """
    return Grouping(condition).op("IS", is_comparison=True)(literal_column("TRUE"))


def partial_index(name: str, *columns: Any, where: Any, unique: bool = False) -> Index:
    """An index over the rows that meet a condition."""
    return Index(name, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


def among(column: SQLColumnExpression[Any], values: "str | AnySelect") -> ColumnElement[bool]:
    """The column is in a list parameter of the given name, or in the result of a query.

    The statement is the same for a list of any length, so it is compiled once and meets no limit
    on parameters. A query is run exactly once, which matters if it has a limit and skips locks.
    """
    if isinstance(values, str):
        return _AmongList(column, bindparam(values, type_=_List())).as_comparison(1, 2)
    return _AmongRows(column, values.scalar_subquery()).as_comparison(1, 2)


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
