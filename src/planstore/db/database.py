"""Transactions: each call's own, or a savepoint in one that is already open."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, CursorResult, Executable
from sqlalchemy import Transaction as SqlTransaction
from sqlalchemy.exc import InvalidRequestError, SQLAlchemyError
from sqlalchemy.orm import Session, scoped_session

from planstore import validation
from planstore.core.claiming.unreceived import Doubts
from planstore.db.backend import Backend, summary
from planstore.db.sql import AnyRow
from planstore.errors import InvalidInput, InvalidState, PlanstoreError, StoreUnavailable

Clock = Callable[[], datetime]

_ROWS_AT_ONCE = 2000
#: A call that handles this many rows is bulk work, and may think for long between statements.
_BULK_ROWS = 1000

_enclosing: ContextVar[tuple["JoinedDatabase", ...]] = ContextVar("enclosing", default=())


class _RollBack(Exception):
    pass


class Transaction:
    """The connection that one call runs on, and the time at which it does."""

    __slots__ = ("_began", "_database", "_has_idle_limit", "_now", "connection")

    def __init__(
        self, connection: Connection, database: "Database", *, limited: bool = False
    ) -> None:
        self.connection = connection
        self._has_idle_limit = limited
        self._database = database
        self._began = time.monotonic()
        self._now: datetime | None = None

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
        clock = self._database.clock
        if clock is None:
            return self.backend.now(self.connection)
        return validation.moment(clock(), "the result of clock()")

    @property
    def backend(self) -> Backend:
        return self._database.backend

    def new_id(self) -> str:
        return validation.identifier(self._database.ids(), "the result of ids()")

    def expect_rows(self, count: int) -> None:
        """Say how many rows the call handles. With many, it may stand idle for any time."""
        if count >= _BULK_ROWS and self._has_idle_limit:
            self._has_idle_limit = False
            self.backend.allow_idling(self.connection)

    def run(self, statement: Executable, /, **parameters: Any) -> CursorResult[Any]:
        result = self.connection.execute(statement, parameters)
        if self._has_idle_limit:
            self.expect_rows(result.rowcount)
        return result

    def run_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run a statement for each row. Rows may differ in their keys."""
        for _, alike in itertools.groupby(rows, key=lambda row: row.keys()):
            self.connection.execute(statement, list(alike))

    def insert(self, model: Any, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert any number of rows with the same keys, a few thousand at a time."""
        remaining = iter(rows)
        while chunk := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
            self.expect_rows(len(chunk))
            self.backend.insert_rows(self.connection, model.__table__, chunk)

    def insert_if_new(self, model: Any, /, **values: Any) -> bool:
        """Insert a row, unless it would break a unique index. It waits for a racing insert."""
        table = model.__table__
        if (statement := self.backend.inserts.get(table)) is None:
            statement = self.backend.insert_if_new(table).returning(*table.primary_key)
            self.backend.inserts[table] = statement
        return self.connection.execute(statement, values).first() is not None

    def each(self, statement: Executable, /, **parameters: Any) -> Iterator[AnyRow]:
        return iter(self.run(statement, **parameters))

    def all(self, statement: Executable, /, **parameters: Any) -> Sequence[AnyRow]:
        return self.run(statement, **parameters).all()

    def first(self, statement: Executable, /, **parameters: Any) -> AnyRow | None:
        return self.run(statement, **parameters).first()

    def one(self, statement: Executable, /, **parameters: Any) -> AnyRow:
        return self.run(statement, **parameters).one()

    def scalar(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.run(statement, **parameters).scalar()

    def scalars(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        return self.run(statement, **parameters).scalars().all()


class Database(ABC):
    """Where repositories get their transactions."""

    #: Whether calls are part of a larger transaction, and so can neither wait nor be retried.
    joined: bool

    def __init__(
        self, backend: Backend, clock: Clock | None, ids: Callable[[], str], doubts: Doubts
    ) -> None:
        self.backend = backend
        self.clock = clock
        self.ids = ids
        self.closed = False
        self.doubts = doubts
        self._inner: JoinedDatabase | None = None

    @abstractmethod
    def read(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        """For a call that only reads. With `snapshot`, all of its statements see one state."""

    @abstractmethod
    def write(self, *, brief: bool = True) -> AbstractContextManager[Transaction]:
        """For a call that writes: all of it happens, or none.

        It is not `brief` if it runs a caller's code, which may take any time.
        """

    def close(self) -> None:
        self.closed = True

    def refuse_waiting(self, call: str) -> None:
        """Raise `InvalidState` if waiting would keep a transaction open."""
        self._refuse_if_closed()
        if self.joined or self._is_enclosed():
            raise InvalidState(f"{call} waits, so it cannot be used inside a transaction")

    @contextmanager
    def transaction(self, *, brief: bool = False) -> Iterator["JoinedDatabase"]:
        """A transaction for several calls. The block's own errors pass through unchanged."""
        with ExitStack() as stack:
            connection = stack.enter_context(self.write(brief=brief)).connection
            scope = connection.get_nested_transaction() or connection.get_transaction()
            inner = self._inner = JoinedDatabase(self, lambda: connection, scope)
            stack.callback(inner.close)
            try:
                with inner.enclosing():
                    yield inner
            except BaseException:
                # The write must roll back without seeing the error, which it would translate.
                with suppress(_RollBack, PlanstoreError), stack.pop_all():
                    raise _RollBack from None
                raise
            inner.refuse_if_lost(connection)

    def joining(self, host: object) -> "JoinedDatabase":
        """The database as seen through a caller's connection or session."""
        if not isinstance(host, Connection | Session | scoped_session):
            raise InvalidInput(f"using takes a Connection or a Session, not {type(host).__name__}")
        ours = self.backend.engine.dialect

        def connection() -> Connection:
            try:
                found = host if isinstance(host, Connection) else host.connection()
            except InvalidRequestError as error:
                raise InvalidState(f"the session cannot be used: {summary(error)}") from None
            if found.closed:
                raise InvalidState("the connection is closed")
            theirs = found.dialect
            if theirs.name != ours.name or (ours.name != "sqlite" and theirs.driver != ours.driver):
                raise InvalidInput(
                    f"the store is on {ours.name}+{ours.driver}, and the connection is on "
                    f"{theirs.name}+{theirs.driver}"
                )
            return found

        return JoinedDatabase(self, connection, None)

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise InvalidState("the store is closed; open it again")

    def _is_enclosed(self) -> bool:
        return any(inner.parent is self and not inner.closed for inner in _enclosing.get())


class OwnDatabase(Database):
    """Gives each call a transaction of its own."""

    joined = False

    @contextmanager
    def read(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        self._refuse_if_closed()
        if self.backend.readers_wait and self._is_enclosed():
            raise InvalidState("a store in memory cannot be read beside its transaction; call tx")
        with (
            self.backend.translating(),
            self.backend.reading(snapshot=snapshot, brief=True) as connection,
        ):
            yield Transaction(connection, self, limited=self.backend.limits_idling(connection))

    @contextmanager
    def write(self, *, brief: bool = True) -> Iterator[Transaction]:
        self._refuse_if_closed()
        if self._is_enclosed():
            raise InvalidState(
                "this write would wait for the transaction around it; inside "
                "`with store.transaction() as tx`, call tx and not store"
            )
        with self.backend.translating(), self.backend.writing(brief=brief) as connection:
            yield Transaction(connection, self, limited=self.backend.limits_idling(connection))

    def close(self) -> None:
        super().close()
        with self.backend.translating():
            self.backend.close()


class JoinedDatabase(Database):
    """Makes each call a savepoint in an open transaction: our own `scope`, or else a host's."""

    joined = True

    def __init__(
        self, parent: Database, connection: Callable[[], Connection], scope: SqlTransaction | None
    ) -> None:
        super().__init__(parent.backend, parent.clock, parent.ids, parent.doubts)
        self.parent = parent
        self.connection = connection
        self._scope = scope
        self._lost: SqlTransaction | None = None

    def read(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        return self._savepoint(write=False)

    def write(self, *, brief: bool = True) -> AbstractContextManager[Transaction]:
        return self._savepoint(write=True)

    @contextmanager
    def enclosing(self) -> Iterator[None]:
        """Mark the running thread or task as being inside this transaction."""
        outside = _enclosing.get()
        _enclosing.set((*outside, self))
        try:
            yield
        finally:
            _enclosing.set(outside)

    def refuse_if_lost(self, connection: Connection) -> None:
        """Raise if earlier calls have been undone, so that later ones do not commit alone."""
        if self._lost is not None and connection.get_transaction() is self._lost:
            raise StoreUnavailable("the transaction was lost; start it again")
        if self._scope is not None and not self._scope.is_active:
            raise InvalidState(
                "the transaction was ended inside its block, as by an ORM session's rollback or "
                "by close(); start it again"
            )

    @contextmanager
    def _savepoint(self, *, write: bool) -> Iterator[Transaction]:
        if self.closed or self.parent.closed:
            raise InvalidState("the transaction has ended; call the store itself")
        if self._inner and not self._inner.closed and not self._is_enclosed():
            # This call would be undone with that block, after it had reported success.
            raise InvalidState("another task or thread has a block open inside this transaction")
        with self.backend.translating(), ExitStack() as stack:
            connection = self.connection()
            self.refuse_if_lost(connection)
            if self._scope is None:
                if not connection.in_transaction():
                    connection.begin()
                stack.enter_context(self.backend.join(connection, write=write))
            savepoint = connection.begin_nested()
            try:
                yield Transaction(connection, self)
            except BaseException:
                try:
                    savepoint.rollback()
                except SQLAlchemyError:
                    # A full disk makes SQLite drop the whole transaction. If the caller went on,
                    # the later calls would commit without the earlier ones.
                    self._lost = connection.get_transaction()
                raise
            savepoint.commit()
