"""Column types that store and return the same values on both databases."""

import functools
import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, DateTime, Dialect, Enum, Integer, Text, TypeDecorator

from planstore.db.operators import (
    MICROSECOND,
    JsonPaths,
    MicrosecondsOperators,
    MoneyOperators,
    TimeOperators,
)
from planstore.errors import SchemaError
from planstore.records import validation

# SQLite numbers rows by itself only in a column that is spelled INTEGER.
RowNumber = BigInteger().with_variant(Integer(), "sqlite")

#: The earliest and the latest time that can be stored, whatever a server's time zone.
ALL_TIME = (datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


def by_value(enum: type[StrEnum]) -> Enum:
    """An enum stored as its value in a plain string column."""
    return Enum(
        enum,
        native_enum=False,
        length=32,
        validate_strings=True,
        values_callable=lambda members: [member.value for member in members],
    )


class UtcDateTime(TypeDecorator[datetime]):
    """An aware datetime in UTC. SQLite keeps it as text of fixed width, which sorts."""

    impl = DateTime(timezone=True)
    cache_ok = True
    comparator_factory = TimeOperators

    @property
    def python_type(self) -> type:
        return datetime

    def bind_processor(self, dialect: Dialect) -> Callable[[datetime | None], Any]:
        as_text = dialect.name == "sqlite"

        def process(value: datetime | None) -> datetime | str | None:
            if value is None:
                return None
            if value.tzinfo is not UTC:
                value = validation.moment(value, "a time")
            return _time_as_text(value) if as_text else value

        return process

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[Any], datetime | None]:
        if dialect.name == "sqlite":
            return _parse_time
        return lambda value: None if value is None else value.astimezone(UTC)


class Microseconds(TypeDecorator[timedelta]):
    """A duration, stored as whole microseconds."""

    impl = BigInteger
    cache_ok = True
    comparator_factory = MicrosecondsOperators

    @property
    def python_type(self) -> type:
        return timedelta

    def process_bind_param(self, value: timedelta | None, dialect: Dialect) -> int | None:
        return None if value is None else value // MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> timedelta | None:
        return None if value is None else timedelta(microseconds=round(value))


class WholeSum(TypeDecorator[int]):
    """A sum of integers, which PostgreSQL would give as a `Decimal`."""

    impl = BigInteger
    cache_ok = True

    def process_result_value(self, value: Decimal | int | None, dialect: Dialect) -> int:
        return int(value or 0)


class NanoDollars(TypeDecorator[Decimal]):
    """Dollars as a whole number of billionths, so that sums are exact on SQLite too."""

    impl = BigInteger
    cache_ok = True
    comparator_factory = MoneyOperators

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        if value is None:
            return None
        return int(validation.money(value, "an amount").scaleb(9, validation.MONEY))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        if value is None:
            return None
        dollars, nanos = divmod(abs(round(value)), 10**9)
        fraction = f"{nanos:09}".rstrip("0").ljust(2, "0")  # Cents, and further digits if any.
        return Decimal(f"{'-' * (value < 0)}{dollars}.{fraction}")


class Json(TypeDecorator[Any]):
    """JSON as escaped text. PostgreSQL's `jsonb` would refuse NUL and reorder keys."""

    impl = Text
    cache_ok = True
    comparator_factory = JsonPaths

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        if value is None:
            return None
        if not isinstance(value, validation.EncodedJson):
            value = validation.document(value, "a JSON column")
        return str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else _parse_json(value)


class Strings(TypeDecorator[tuple[str, ...]]):
    """A tuple of strings as a JSON array. The empty tuple is NULL, which an index can leave out."""

    impl = Text
    cache_ok = True
    comparator_factory = JsonPaths

    def process_bind_param(self, value: Sequence[str] | None, dialect: Dialect) -> str | None:
        return json.dumps(list(value)) if value else None

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...]:
        return tuple(_parse_json(value)) if value else ()


@functools.lru_cache(maxsize=8)  # A call writes its one time into many columns.
def _time_as_text(time: datetime) -> str:
    return time.isoformat(" ", "microseconds").removesuffix("+00:00")


def _parse_time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text + "+00:00")
    except (TypeError, ValueError):
        raise _unreadable("a time") from None


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise _unreadable("a JSON value") from None


def _unreadable(what: str) -> SchemaError:
    return SchemaError(
        f"the store holds {what} that cannot be read: damage, or raw SQL, changed it"
    )
