"""Checks on callers' arguments. Each returns the value to store, or raises `InvalidInput`."""

import inspect
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from enum import StrEnum
from typing import TypeVar

from planstore.errors import InvalidInput

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
E = TypeVar("E", bound=StrEnum)

Duration = float | timedelta
Amount = Decimal | str | int | float

MAX_ID_LENGTH = 255  # Two ids of four-byte characters still fit a PostgreSQL index entry.
MAX_TEXT_LENGTH = 32 * 2**20
MAX_JSON_LENGTH = 64 * 2**20
#: Parsed, each takes up to a hundred bytes, though it may be written in two.
MAX_JSON_VALUES = 2_000_000
MAX_JSON_DEPTH = 128
MAX_ITEMS = 250_000
MAX_PAGE_SIZE = 1_000_000
MAX_INTEGER = 2**53
MAX_SECONDS = 100 * 365 * 86_400
MAX_USD = 10**9
# Far above any real charge, and low enough that sums stay within 64 bits.
MAX_CHARGE_USD = 10**6
MAX_CHARGE_TOKENS = 10**12

# Money must not depend on the decimal context of the calling thread.
MONEY = Context(prec=38)
_NANO = Decimal("1e-9")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False)
_SORTING_ENCODER = json.JSONEncoder(sort_keys=True)


class EncodedJson(str):
    """JSON that has been checked and serialized, so that no lock is held while that happens."""

    __slots__ = ()


def instance(value: object, kind: type[T], name: str) -> T:
    """A value of the given class."""
    if not isinstance(value, kind):
        raise InvalidInput(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def flag(value: object, name: str) -> bool:
    """True or False. Text such as "no" would count as true."""
    if not isinstance(value, bool):
        raise InvalidInput(f"{name} must be True or False, not this {type(value).__name__}")
    return value


def function(value: F, name: str) -> F:
    """Something to call."""
    if not callable(value):
        raise InvalidInput(f"{name} must be a function, not {type(value).__name__}")
    return value


def optional_function(value: F | None, name: str) -> F | None:
    """Something to call and not to await, or None."""
    if inspect.iscoroutinefunction(value):
        raise InvalidInput(f"{name} must be a plain function, as it is never awaited")
    return None if value is None else function(value, name)


def identifier(value: object, name: str, max_length: int = MAX_ID_LENGTH) -> str:
    """A short string that is stored exactly, because it will be looked up."""
    checked = instance(value, str, name)
    if not 0 < len(checked) <= max_length:
        raise InvalidInput(f"{name} must have 1 to {max_length} characters, not {len(checked)}")
    if _UNSTORABLE.search(checked):
        raise InvalidInput(f"{name} must not hold NUL or a lone surrogate: {checked!r}")
    return checked


def optional_identifier(value: object, name: str) -> str | None:
    """An identifier, or None."""
    return None if value is None else identifier(value, name)


def text(value: object, name: str) -> str:
    """Free text that is not blank. What a database cannot store becomes U+FFFD."""
    checked = optional_text(instance(value, str, name), name)
    if checked is None or checked.isspace():
        raise InvalidInput(f"{name} must not be blank")
    return checked


def optional_text(value: object, name: str) -> str | None:
    """Free text, or None if there is none."""
    if value is None:
        return None
    checked = instance(value, str, name)
    if len(checked) > MAX_TEXT_LENGTH:
        raise InvalidInput(f"{name} is longer than {MAX_TEXT_LENGTH:,} characters")
    return storable(checked) or None


def storable(value: str) -> str:
    """The string with U+FFFD in place of NUL and lone surrogates."""
    return _UNSTORABLE.sub("\ufffd", value)


def integer(value: object, name: str, minimum: int = 0, maximum: int = MAX_INTEGER) -> int:
    """A whole number in a range."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise InvalidInput(f"{name} must be an int, not {type(value).__name__}")
    if not minimum <= value <= maximum:
        raise InvalidInput(f"{name} must be from {minimum:,} to {maximum:,}")
    return value


def optional_integer(value: object, name: str, minimum: int = 0) -> int | None:
    """A whole number, or None."""
    return None if value is None else integer(value, name, minimum)


def page_size(value: object) -> int:
    """How many records to return at the most."""
    return integer(value, "limit", 1, MAX_PAGE_SIZE)


def seconds(value: object, name: str, *, endless: bool = False) -> float:
    """A duration that is not negative. With `endless`, infinity is one."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidInput(f"{name} must be seconds or a timedelta, not {type(value).__name__}")
    if not (0 <= value <= MAX_SECONDS or (endless and value == float("inf"))):
        raise InvalidInput(f"{name} must be from 0 seconds to 100 years")
    return float(value)


def positive_seconds(value: object, name: str) -> float:
    """A duration that is more than zero."""
    checked = seconds(value, name)
    if not checked:
        raise InvalidInput(f"{name} must be more than 0 seconds")
    return checked


def optional_time_limit(value: object, name: str) -> timedelta | None:
    """A duration that is more than zero, or None."""
    if value is None:
        return None
    if not (limit := timedelta(seconds=positive_seconds(value, name))):
        raise InvalidInput(f"{name} must be at least a microsecond")
    return limit


def moment(value: object, name: str) -> datetime:
    """An aware datetime, in UTC."""
    checked = instance(value, datetime, name)
    if checked.utcoffset() is None:
        raise InvalidInput(f"{name} must have a time zone, as datetime.now(UTC) has")
    try:
        return checked.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(f"{name} is out of range") from None


def optional_start(value: object, name: str) -> datetime | None:
    """A time to wait for, or None."""
    checked = None if value is None else moment(value, name)
    # PostgreSQL answers in its own time zone, where the first and last days may be out of range.
    if checked and checked.year in (MINYEAR, MAXYEAR):
        raise InvalidInput(f"{name} must be in the years {MINYEAR + 1} to {MAXYEAR - 1}")
    return checked


def when(value: object, name: str) -> datetime | timedelta:
    """A time, or a duration from now."""
    if isinstance(value, datetime):
        # PostgreSQL answers in its own time zone, where the very last day may be out of range.
        return min(moment(value, name), datetime(9999, 1, 1, tzinfo=UTC))
    return timedelta(seconds=seconds(value, name))


def money(value: object, name: str, maximum: int = MAX_USD) -> Decimal:
    """Dollars, rounded to the nano-dollar. A float counts as it prints."""
    if isinstance(value, bool) or not isinstance(value, Decimal | str | int | float):
        raise InvalidInput(f"{name} must be a Decimal, str, int or float")
    try:
        amount = Decimal(str(value) if isinstance(value, float) else value, MONEY)
    except InvalidOperation:
        raise InvalidInput(f"{name} must be a number, such as '0.42'") from None
    if not amount.is_finite() or not 0 <= amount <= maximum:
        raise InvalidInput(f"{name} must be from 0 to {maximum:,} dollars")
    return amount.quantize(_NANO, context=MONEY)


def optional_money(value: object, name: str, maximum: int = MAX_USD) -> Decimal | None:
    """Dollars, or None."""
    return None if value is None else money(value, name, maximum)


def optional_cost(value: object, name: str) -> Decimal | None:
    """The dollars of one charge, or None."""
    return optional_money(value, name, MAX_CHARGE_USD)


def tokens(value: object, name: str) -> int:
    """A count of tokens in one charge."""
    return integer(value, name, 0, MAX_CHARGE_TOKENS)


def member(value: object, enum: type[E], name: str) -> E:
    """A member of the enum, given as one or by its value."""
    try:
        return enum(instance(value, str, name))
    except ValueError:
        raise InvalidInput(f"{name} must be one of: {', '.join(enum)}") from None


def members(values: Iterable[object] | None, enum: type[E], name: str) -> list[E]:
    """Members of the enum. None means all of them."""
    return list(enum) if values is None else [member(v, enum, name) for v in items(values, name)]


def items(values: Iterable[T], name: str) -> list[T]:
    """A collection as a list. A lone string is refused, not split into letters."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"{name} must be a list, not {type(values).__name__}")
    listed = list(bounded(values))
    if len(listed) > MAX_ITEMS:
        raise InvalidInput(f"one call takes up to {MAX_ITEMS:,} {name}")
    return listed


def bounded(values: Iterable[T]) -> Iterable[T]:
    """The values, cut off just past the limit, since a generator may have no end."""
    return itertools.islice(values, MAX_ITEMS + 1)


def identifiers(values: Iterable[object], name: str) -> list[str]:
    """Identifiers in their order, each once."""
    checked = (identifier(value, f"each of {name}") for value in items(values, name))
    return list(dict.fromkeys(checked))


def document(value: object, name: str) -> EncodedJson:
    """A JSON value that will come back equal, except that tuples come back as lists."""
    _check_structure(value, name)
    try:
        encoded = _ENCODER.encode(value)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} is not JSON: {error}") from None
    if len(encoded) > MAX_JSON_LENGTH:
        raise InvalidInput(f"{name} is longer than {MAX_JSON_LENGTH:,} characters as JSON")
    return EncodedJson(encoded)


def optional_document(value: object, name: str) -> EncodedJson | None:
    """A JSON value, or None."""
    return None if value is None else document(value, name)


def json_text(source: str, name: str) -> str:
    """Text that is safe to parse as JSON, since it has not too many values. It may be malformed."""

    def is_too_much(text: str) -> bool:
        return sum(map(text.count, ",[{")) > MAX_JSON_VALUES

    if is_too_much(source) and is_too_much(_JSON_STRING.sub("", source)):
        raise _too_many_values(name)
    return source


def encoded(value: object) -> EncodedJson:
    """JSON that we have made of checked values. It may be larger or deeper than a caller's."""
    return EncodedJson(_ENCODER.encode(value))


def decoded(value: object) -> object:
    """A checked value as it will be read back."""
    return json.loads(value) if isinstance(value, EncodedJson) else value


def same_json(first: object, second: object) -> bool:
    """Whether two values are the same JSON. To `==`, `1`, `1.0` and `True` are all alike."""
    first, second = decoded(first), decoded(second)
    has_items = isinstance(first, dict | list | tuple) and len(first) > 0
    if type(first) is type(second) and not has_items:
        return first == second
    return _SORTING_ENCODER.encode(first) == _SORTING_ENCODER.encode(second)


def _too_many_values(name: str) -> InvalidInput:
    return InvalidInput(f"{name} has more than {MAX_JSON_VALUES:,} values as JSON")


def _check_structure(value: object, name: str) -> None:
    """Refuse what `json` would change in silence (keys) or could not finish (depth, size)."""
    # By identity, each container at one depth, and how often it occurs there.
    top = [value]
    layer: dict[int, tuple[Collection[object], int]] = {id(top): (top, 1)}
    length = values = 0
    for _ in range(MAX_JSON_DEPTH + 1):
        below: dict[int, tuple[Collection[object], int]] = {}
        for container, times in layer.values():
            values += len(container) * times
            if values > MAX_JSON_VALUES:
                raise _too_many_values(name)
            if isinstance(container, dict):
                if not all(isinstance(key, str) for key in container):
                    raise InvalidInput(f"{name} is not JSON: keys must be strings")
                length += sum(map(len, container)) * times
                container = container.values()
            for item in container:
                if isinstance(item, str):
                    length += len(item) * times
                elif isinstance(item, dict | list | tuple) and item:
                    _, earlier = below.get(id(item), (item, 0))
                    below[id(item)] = item, earlier + times
        if length > MAX_JSON_LENGTH:
            raise InvalidInput(f"{name} is longer than {MAX_JSON_LENGTH:,} characters as JSON")
        if not below:
            return
        layer = below
    raise InvalidInput(f"{name} is nested more than {MAX_JSON_DEPTH} deep, or contains itself")
