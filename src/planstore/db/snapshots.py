"""A view of a database that only reads, and sees one moment."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, text

from planstore.db.backend import VERSION_TABLE, Backend
from planstore.db.channel import Channel
from planstore.db.database import Database, JoinedDatabase
from planstore.db.engines import DEFAULT_BUSY_TIMEOUT
from planstore.db.sqlite.backend import SqliteBackend
from planstore.db.sqlite.own_engine import OwnSqliteBackend
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState, PlanstoreError, StoreUnavailable

#: Both databases take a transaction's snapshot at its first read.
_FIRST_READ = text(f"SELECT count(*) FROM {VERSION_TABLE}")


class _ReadOnly(Database):
    """Reads through another database, and refuses to write."""

    joined = True

    def __init__(self, source: Database) -> None:
        super().__init__(source.backend, source.clock, source.ids)
        self._source = source

    def read(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        if self.closed:
            raise InvalidState("the snapshot has ended; call the store itself")
        return self._source.read(snapshot=snapshot)

    def write(
        self, *, brief: bool = True, durable: bool = True
    ) -> AbstractContextManager[Transaction]:
        raise InvalidState("a snapshot only reads; to write, call the store itself")


class _TransactionInSnapshot(Transaction):
    """Its horizon is from before the snapshot: a later one would pass events it cannot see."""

    __slots__ = ("horizon",)
    horizon: int | StoreUnavailable | None

    def event_horizon(self, *, for_cursor: bool) -> int | None:
        super().event_horizon(for_cursor=for_cursor)  # It refuses a standby.
        if isinstance(self.horizon, StoreUnavailable):
            raise self.horizon
        return self.horizon


class _OneMoment(JoinedDatabase):
    """Makes each call part of one reading transaction, at one reading of the clock."""

    def __init__(self, parent: Database, stack: ExitStack) -> None:
        with parent.read() as tx:
            now = tx.now
            try:
                self._horizon: int | StoreUnavailable | None = tx.event_horizon(for_cursor=False)
            except StoreUnavailable as error:  # A role that may not read events can read the rest.
                self._horizon = error
        backend = parent.backend
        stack.enter_context(backend.translating())
        if isinstance(backend, SqliteBackend) and backend.readers_wait:
            backend = stack.enter_context(_copy_of(backend))
        connection = stack.enter_context(_reading(backend))
        super().__init__(parent, lambda: connection, connection.get_transaction())
        self.backend, self.clock = backend, lambda: now

    def on(self, channel: Channel) -> Transaction:
        tx = _TransactionInSnapshot(channel, self.backend, self.clock, self.new_id)
        tx.horizon = self._horizon
        return tx


@contextmanager
def snapshot(database: Database) -> Iterator[Database]:
    """Inside a transaction, it sees what that sees. The block's own errors pass unchanged."""
    with ExitStack() as stack:
        view = _ReadOnly(database if database.joined else _OneMoment(database, stack))
        stack.callback(view.close)
        try:
            yield view
        except Exception:
            with suppress(PlanstoreError):  # It must end without seeing the error, or translate it.
                stack.close()
            raise


@contextmanager
def _reading(backend: Backend) -> Iterator[Connection]:
    with backend.call(snapshot=True, brief=False) as channel:
        channel.connection.execute(_FIRST_READ).all()
        yield channel.connection


@contextmanager
def _copy_of(backend: SqliteBackend) -> Iterator[Backend]:
    """For a database whose one connection cannot be kept from its writers for so long."""
    with tempfile.TemporaryDirectory(prefix="planstore-") as folder:
        backend.backup(path := Path(folder, "store.db"))
        url = URL.create("sqlite", database=str(path))
        copy = OwnSqliteBackend(url, synchronous="NORMAL", busy_timeout=DEFAULT_BUSY_TIMEOUT)
        with closing(copy):
            yield copy
