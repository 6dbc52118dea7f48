"""Statements as typed functions.

    @query(PlanRow)
    def _find_plan(slug: str) -> Executable:
        return select(*columns_of(PlanRow, Plan)).where(Plan.slug == slug)

    plan = _find_plan.first(tx, "auth")  # To mypy, a `PlanRow | None`.

The function runs once and not for each call, with a bind parameter in place of each argument, so it
cannot branch on one. If it takes `**values: Unpack[SomeTypedDict]`, those that a call gives are the
columns that an INSERT or UPDATE sets.
"""

import dataclasses
import functools
import inspect
import operator
import typing
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_origin

import sqlalchemy
from sqlalchemy import Executable, bindparam
from sqlalchemy.exc import NoResultFound

from planstore.db.channel import Reply
from planstore.db.sql import OneItem, constant
from planstore.db.transaction import Transaction

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

#: An argument for a LIMIT that is often 1.
Limit = Annotated[int, "limit"]

_Reader = Callable[[Sequence[Any]], R]


class Pending(Generic[R]):
    """The rows of a query that has been sent. Asking for them waits, unless they have come."""

    __slots__ = ("_read", "_reply", "_tx")

    def __init__(self, tx: Transaction, reply: Reply, read: _Reader[R]) -> None:
        self._tx, self._reply, self._read = tx, reply, read

    def all(self) -> list[R]:
        """Every row."""
        return list(map(self._read, self._tx.channel.wait(self._reply).rows))

    def into(self, convert: Callable[[list[R]], T]) -> Callable[[], T]:
        """A function that gives the converted rows. Only its first call waits and converts."""
        return functools.cache(lambda: convert(self.all()))

    def first(self) -> R | None:
        """The first row, or None."""
        rows = self._tx.channel.wait(self._reply).rows
        return self._read(rows[0]) if rows else None


class _Statement(Generic[P]):
    """A statement, with a further form for each list that holds one item, and a `Limit` of 1.

    PostgreSQL keeps the plan of such a form, where it would plan the general one anew each time.
    """

    def __init__(self, build: Callable[P, Executable]) -> None:
        self.__doc__ = build.__doc__
        self._build: Callable[..., Executable] = build
        named = inspect.signature(build).parameters.values()
        # SQLAlchemy keeps a column's own name for the value that it is set to.
        self._keys = {p.name: f"given_{p.name}" for p in named if p.kind != p.VAR_KEYWORD}
        self._lists = [self._keys[p.name] for p in named if get_origin(p.annotation) is Collection]
        self._limits = [self._keys[p.name] for p in named if p.annotation is Limit]
        self._forms: dict[tuple[str, ...], Executable] = {}

    def form(self, *keys_of_ones: str) -> Executable:
        """The statement, for calls in which these lists have one item and these limits are 1."""
        if keys_of_ones not in self._forms:
            given = {name: self._stand_in(key, keys_of_ones) for name, key in self._keys.items()}
            self._forms[keys_of_ones] = self._build(**given)
        return self._forms[keys_of_ones]

    def _stand_in(self, key: str, keys_of_ones: tuple[str, ...]) -> object:
        if key not in keys_of_ones:
            return bindparam(key)
        return constant(1) if key in self._limits else OneItem(bindparam(key))

    def _parameters(self, given: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        parameters = dict(zip(self._keys.values(), given, strict=False))
        for name, value in named.items():
            parameters[self._keys.get(name, name)] = value
        return parameters

    def _send(
        self, tx: Transaction, given: tuple[Any, ...], named: dict[str, Any], replan: bool = False
    ) -> Reply:
        parameters = self._parameters(given, named)
        ones = [key for key in self._lists if len(parameters[key]) == 1]
        for key in ones:
            (parameters[key],) = parameters[key]
        for key in self._limits:
            if parameters[key] == 1:
                del parameters[key]
                ones.append(key)
        return tx.channel.send(self.form(*ones), parameters, replan=replan)


class Query(_Statement[P], Generic[P, R]):
    """A statement that returns rows."""

    def __init__(self, build: Callable[P, Executable], row_type: type[R], replan: bool) -> None:
        super().__init__(build)
        self.row_type, self._replan = row_type, replan
        self._read: _Reader[R] = _reader(row_type)

    def send(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> Pending[R]:
        """Send it without waiting, so that the next statement can share its round trip."""
        return Pending(tx, self._send(tx, given, named, self._replan), self._read)

    def all(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> list[R]:
        """Every row."""
        return self.send(tx, *given, **named).all()

    def first(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> R | None:
        """The first row, or None."""
        return self.send(tx, *given, **named).first()

    def one(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> R:
        """The row that there must be."""
        rows = self.all(tx, *given, **named)
        if not rows:
            raise NoResultFound(f"{self._build.__name__} found no row")
        return rows[0]


class Command(_Statement[P]):
    """A statement that is run for its effect. A call does not wait for it."""

    def __call__(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> None:
        self._send(tx, given, named)

    def count(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> int:
        """Run it, and say how many rows it changed."""
        return tx.channel.wait(self._send(tx, given, named)).count

    @contextmanager
    def many(self, tx: Transaction) -> Iterator[Callable[P, None]]:
        """Give a function that collects calls. They run together when the block ends."""
        calls: list[dict[str, Any]] = []
        yield lambda *given, **named: calls.append(self._parameters(given, named))
        tx.run_many(self.form(), calls)


class RowLock(_Statement[P]):
    """A statement that only locks rows. Where one writer runs at a time, it is left out."""

    def __call__(self, tx: Transaction, /, *given: P.args, **named: P.kwargs) -> None:
        if tx.backend.has_row_locks:
            self._send(tx, given, named)


def query(
    row_type: type[R], *, replan: bool = False
) -> Callable[[Callable[P, Executable]], Query[P, R]]:
    """Make a `Query`. Its rows are named tuples, dataclasses, or the values of its one column.

    `replan` is for a statement whose plan, if made while the tables were small, would be ruinous.
    """
    return lambda build: Query(build, row_type, replan)


def command(build: Callable[P, Executable]) -> Command[P]:
    """Make a `Command`."""
    return Command(build)


def row_lock(build: Callable[P, Executable]) -> RowLock[P]:
    """Make a `RowLock`."""
    return RowLock(build)


def columns_of(row_type: type, *models: Any, **others: Any) -> list[Any]:
    """The columns that fill a row, each from the first model that has its name, or from `others`.

    For a field that is itself a row, `others` has the list of its columns.
    """
    columns = []
    for name in _fields(row_type):
        if name not in others:
            model = next(m for m in models if name in sqlalchemy.inspect(m).mapper.column_attrs)
            columns.append(getattr(model, name))
        elif isinstance(others[name], list):
            columns += others[name]
        else:
            columns.append(others[name].label(name))
    return columns


def column_names(row_type: type) -> list[str]:
    """The names of the columns that fill a row. A plain value has none."""
    fields = _fields(row_type).items()
    return [name for field, kind in fields for name in column_names(kind) or [field]]


@functools.cache
def _fields(row_type: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(row_type):
        return {field.name: field.type for field in dataclasses.fields(row_type)}
    return typing.get_type_hints(row_type) if hasattr(row_type, "_fields") else {}


def _reader(row_type: Any) -> _Reader[Any]:
    kinds = list(_fields(row_type).values())
    if not kinds:
        return operator.itemgetter(0)
    if not any(map(_fields, kinds)):
        return lambda values: row_type(*values)
    parts, start = [], 0
    for kind in kinds:
        end = start + (len(column_names(kind)) or 1)
        parts.append((_reader(kind), slice(start, end)))
        start = end
    return lambda values: row_type(*[read(values[part]) for read, part in parts])
