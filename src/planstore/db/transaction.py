"""What one call works with: its channel to the database, its time, its ids, and bulk writes."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Table,
    delete,
    select,
    update,
)

from planstore.db.backend import Backend
from planstore.db.channel import Channel
from planstore.records import validation

Clock = Callable[[], datetime]

_ROWS_AT_ONCE = 2000


class Transaction:
    """One call's transaction. Statements are run on it as `statements.py` shows."""

    __slots__ = ("_began", "_clock", "_now", "backend", "channel", "new_id")

    def __init__(
        self, channel: Channel, backend: Backend, clock: Clock | None, new_id: Callable[[], str]
    ) -> None:
        self.channel, self.backend = channel, backend
        self._clock, self.new_id = clock, new_id
        self._began = time.monotonic()
        self._now: datetime | None = None

    @property
    def connection(self) -> Connection:
        """The connection, for a statement that is built anew each time."""
        return self.channel.connection

    @property
    def now(self) -> datetime:
        """One reading of the clock for the whole call."""
        if self._now is None:
            self._now = self.read_clock()
        return self._now

    @property
    def age(self) -> float:
        """The real seconds since the call got its connection."""
        return time.monotonic() - self._began

    def read_clock(self) -> datetime:
        if self._clock is None:
            return self.backend.now(self.channel)
        return validation.moment(self._clock(), "the result of clock()")

    def event_horizon(self, *, for_cursor: bool) -> int | None:
        """The id up to which no event can still appear. None if events commit in order."""
        return self.backend.event_horizon(self.channel, for_cursor=for_cursor)

    def run_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run a statement for each row. Rows may differ in their keys."""
        for _, alike in itertools.groupby(rows, key=lambda row: row.keys()):
            self._in_chunks(alike, lambda chunk: self.channel.send(statement, chunk))

    def insert(self, model: Any, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert any number of rows with the same keys."""
        table = model.__table__
        self._in_chunks(rows, lambda chunk: self.backend.insert_rows(self.channel, table, chunk))

    def insert_if_new(self, model: Any, row: Mapping[str, Any]) -> bool:
        """Insert a row, unless it would break a unique index. It waits for a racing insert."""
        table = model.__table__
        statement = self.backend.insert_if_new(table)
        return bool(self.channel.fetch(statement, row).rows)

    def _in_chunks(
        self, rows: Iterable[Mapping[str, Any]], send: Callable[[list[Mapping[str, Any]]], object]
    ) -> None:
        remaining = iter(rows)
        while chunk := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
            self.channel.expect_rows(len(chunk))
            send(chunk)
            if len(chunk) == _ROWS_AT_ONCE:  # Rows that are held back take memory.
                self.channel.flush()


def delete_rows(tx: Transaction, rows_of: FromClause, where: ColumnElement[Any]) -> int:
    """Delete the rows as their `ON DELETE` rules say, and count them."""
    table = cast(Table, rows_of)
    for child in reversed(table.metadata.sorted_tables):
        for key in child.foreign_keys:
            if key.column.table is not table or child is table:
                continue
            refers = key.parent.in_(select(key.column).where(where))
            if key.ondelete == "CASCADE":
                delete_rows(tx, child, refers)
            elif key.ondelete == "SET NULL":
                tx.connection.execute(update(child).where(refers).values({key.parent: None}))
    return tx.connection.execute(delete(table).where(where)).rowcount
