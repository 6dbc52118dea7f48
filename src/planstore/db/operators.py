"""The operators of our column types, for queries on the public models."""

import functools
import json
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    BindParameter,
    ColumnElement,
    ColumnOperators,
    DateTime,
    Dialect,
    Float,
    Interval,
    Text,
    TypeDecorator,
    cast,
    func,
    literal,
    literal_column,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine

MICROSECOND = timedelta(microseconds=1)
_MILLION = literal_column("1000000", BigInteger)
_UTC = literal_column("'UTC'", Text)

# Escapes that PostgreSQL refuses to read as JSON: NUL, and either half of a surrogate pair alone.
_UNREADABLE = r"\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f].."


class JsonPaths(TypeDecorator.Comparator[Any], Text.Comparator[Any]):
    """`column["key"]`, as on SQLAlchemy's `JSON`."""

    def __getitem__(self, index: Any) -> Any:
        return _AsJson(self.expr)[index]


class _Document(JSON):
    class Comparator(JSON.Comparator[Any]):
        def __getitem__(self, index: Any) -> Any:
            if isinstance(index, tuple | list):
                return functools.reduce(operators.getitem, index, self.expr)
            key = literal(index, _Key()) if isinstance(index, str) else index
            return super().__getitem__(key)  # type: ignore[no-untyped-call]

    comparator_factory = Comparator


class _Key(TypeDecorator[str]):
    """Escaped as we store it, since SQLite before 3.45 compares keys as they are written."""

    impl = JSON.JSONStrIndexType
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return json.dumps(value)[1:-1] if dialect.name == "sqlite" else value


class MoneyOperators(TypeDecorator.Comparator[Any], BigInteger.Comparator[Any]):
    """Dollars plus or minus dollars, and times or divided by a number, are dollars."""

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if op is operators.mul and isinstance(self.expr, BindParameter):  # As in `2 * column`.
            return other[0] * self.expr.value
        if op in (operators.add, operators.sub):
            return type_coerce(super().operate(op, *other, **options), self.type)
        is_scaled = op in (operators.mul, operators.truediv)
        if is_scaled and not isinstance(getattr(other[0], "type", None), type(self.type)):
            return type_coerce(op(type_coerce(self.expr, BigInteger), other[0]), self.type)
        return super().operate(op, *other, **options)

    def reverse_operate(self, op: Any, other: Any, **options: Any) -> Any:
        if op in (operators.add, operators.mul):
            return self.operate(op, other)
        result = super().reverse_operate(op, other, **options)
        return type_coerce(result, self.type) if op is operators.sub else result


class TimeOperators(TypeDecorator.Comparator[Any], DateTime.Comparator[Any]):
    """A time less a time, and a time plus or minus a duration."""

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if op is operators.add and _is_bound_duration(self.expr):
            return other[0] + self.expr.value
        if op is operators.sub and _has_type(other[0], datetime):
            start = literal(other[0], self.type) if isinstance(other[0], datetime) else other[0]
            return _Between(start, self.expr)
        if op in (operators.add, operators.sub) and _has_type(other[0], timedelta):
            shift = _Later if op is operators.add else _Earlier
            return type_coerce(shift(self.expr, _elapsed(other[0])), self.type)
        return super().operate(op, *other, **options)


class MicrosecondsOperators(TypeDecorator.Comparator[Any], BigInteger.Comparator[Any]):
    """Lets a stored duration meet a time, or the difference of two."""

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if (
            op is operators.add
            and isinstance(other[0], ColumnOperators)
            and _has_type(other[0], datetime)
        ):
            return other[0] + self.expr
        if any(isinstance(getattr(each, "type", None), Elapsed) for each in other):
            return op(_elapsed(self.expr), *other, **options)
        return super().operate(op, *other, **options)


class ElapsedOperators(TypeDecorator.Comparator[Any]):
    """A duration with another, or times or divided by a number."""

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if op is operators.truediv and _has_type(other[0], timedelta):
            return _Seconds(self.expr) / _Seconds(_elapsed(other[0]))
        if op in (operators.mul, operators.truediv):
            return type_coerce(op(type_coerce(self.expr, BigInteger), other[0]), self.type)
        operands = (_elapsed(each) if _has_type(each, timedelta) else each for each in other)
        return super().operate(op, *operands, **options)

    def reverse_operate(self, op: Any, other: Any, **options: Any) -> Any:
        if op is operators.mul:
            return self.operate(op, other)
        return super().reverse_operate(op, other, **options)


class Elapsed(TypeDecorator[timedelta]):
    """The time between two times: an interval on PostgreSQL, and microseconds on SQLite."""

    impl = BigInteger
    cache_ok = True
    comparator_factory = ElapsedOperators

    @property
    def python_type(self) -> type:
        return timedelta

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return BigInteger() if dialect.name == "sqlite" else dialect.type_descriptor(Interval())

    def process_bind_param(self, value: timedelta | None, dialect: Dialect) -> Any:
        return value // MICROSECOND if value is not None and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: Dialect) -> timedelta | None:
        return value if value is None or isinstance(value, timedelta) else value * MICROSECOND


def _has_type(operand: Any, kind: type) -> bool:
    """Whether the operand is a Python value of this kind, or an expression that gives one."""
    try:
        return isinstance(operand, kind) or operand.type.python_type is kind
    except (AttributeError, NotImplementedError):
        return False


def _is_bound_duration(expression: Any) -> bool:
    """In `timedelta(...) + Model.column`, SQLAlchemy binds the value with the column's type."""
    return isinstance(expression, BindParameter) and isinstance(expression.value, timedelta)


def _elapsed(duration: Any) -> Any:
    if isinstance(duration, timedelta):
        return literal(duration, Elapsed())
    if isinstance(duration.type, Elapsed | Interval):
        return type_coerce(duration, Elapsed()) if _is_bound_duration(duration) else duration
    return _FromMicroseconds(duration)


class _AsJson(FunctionElement[Any]):
    inherit_cache = True

    def __init__(self, text: Any) -> None:
        from sqlalchemy.dialects.postgresql import JSONB  # A command on SQLite has no use for it.

        self.type = _Document().with_variant(JSONB(), "postgresql")
        super().__init__(text)


class _Between(FunctionElement[timedelta]):
    type = Elapsed()
    inherit_cache = True


class _FromMicroseconds(FunctionElement[timedelta]):
    type = Elapsed()
    inherit_cache = True


class _Seconds(FunctionElement[float]):
    type = Float()
    inherit_cache = True


class _Later(FunctionElement[datetime]):
    sign = "+"
    inherit_cache = True


class _Earlier(_Later):
    sign = "-"
    inherit_cache = True


@compiles(_AsJson)
def _as_json(element: _AsJson, compiler: SQLCompiler, **options: Any) -> str:
    text = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return text
    # One such escape in any row would fail the query. An escaped backslash must not pass for one.
    readable = rf"regexp_replace(replace({text}, '\\', '\u005c'), '{_UNREADABLE}', '\\ufffd', 'g')"
    return f"(CAST({readable} AS jsonb))"


@compiles(_Between)
def _between(element: _Between, compiler: SQLCompiler, **options: Any) -> str:
    start, end = element.clauses
    if compiler.dialect.name == "sqlite":
        start, end = _microseconds(start), _microseconds(end)
    return f"({compiler.process(end.op('-')(start), **options)})"


@compiles(_FromMicroseconds)
def _from_microseconds(element: _FromMicroseconds, compiler: SQLCompiler, **options: Any) -> str:
    count = f"({compiler.process(element.clauses, **options)})"
    return count if compiler.dialect.name == "sqlite" else f"({count} * interval '1 microsecond')"


@compiles(_Seconds)
def _seconds(element: _Seconds, compiler: SQLCompiler, **options: Any) -> str:
    duration = f"({compiler.process(element.clauses, **options)})"
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"({duration} / 1e6)" if is_sqlite else f"date_part('epoch', {duration})"


@compiles(_Later)
def _shifted(element: _Later, compiler: SQLCompiler, **options: Any) -> str:
    time, duration = element.clauses
    if compiler.dialect.name != "sqlite":
        # In UTC, since in the server's own zone a day may have 23 or 25 hours.
        shifted = func.timezone(_UTC, time).op(element.sign)(duration)
        return compiler.process(func.timezone(_UTC, shifted), **options)
    total = cast(_microseconds(time).op(element.sign)(duration), BigInteger)
    seconds = func.datetime(total.op("/")(_MILLION), literal_column("'unixepoch'"))
    fraction = func.printf(literal_column("'.%06d'"), total.op("%")(_MILLION))
    return f"({compiler.process(seconds.op('||')(fraction), **options)})"


def _microseconds(time: ColumnElement[Any]) -> ColumnElement[Any]:
    """Since 1970, from SQLite's text. Its own functions would round to milliseconds."""
    seconds = func.strftime(literal_column("'%s'"), func.substr(time, 1, 19))
    return (
        cast(seconds, BigInteger) * _MILLION + cast(func.substr(time, 21), BigInteger)
    ).self_group()
