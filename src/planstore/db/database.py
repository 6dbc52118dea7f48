"""Transactions: each call's own, or a savepoint in one that is already open."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy import Transaction as SqlTransaction
from sqlalchemy.exc import InvalidRequestError, SQLAlchemyError
from sqlalchemy.orm import Session, scoped_session

from planstore.db import loaded_rows
from planstore.db.backend import Backend, summary
from planstore.db.channel import Channel
from planstore.db.transaction import Clock, Transaction
from planstore.errors import InvalidInput, InvalidState, PlanstoreError
from planstore.records import validation

T = TypeVar("T")

#: The transactions that the running code is inside, and the thread for which that holds. Since
#: Python 3.14, a new thread may start with a copy of the context.
_enclosing: ContextVar[tuple[int, tuple["JoinedDatabase", ...]]] = ContextVar(
    "enclosing", default=(0, ())
)


def _open_blocks() -> tuple["JoinedDatabase", ...]:
    thread, blocks = _enclosing.get()
    return blocks if thread == threading.get_ident() else ()


def on_behalf_of_caller(call: Callable[[], T]) -> Callable[[], T]:
    """The call, for another thread to make in this context and inside the same transactions."""
    context, blocks = copy_context(), _open_blocks()

    def run() -> T:
        _enclosing.set((threading.get_ident(), blocks))
        return call()

    return lambda: context.run(run)


class _RollBack(Exception):
    pass


class Database(ABC):
    """Where repositories get their transactions."""

    #: Whether calls are part of a larger transaction, and so can neither wait nor be retried.
    joined: bool

    def __init__(self, backend: Backend, clock: Clock | None, ids: Callable[[], str]) -> None:
        self.backend = backend
        self.clock = clock
        self.ids = ids
        self.closed = False
        self._inner: JoinedDatabase | None = None
        #: Called when a call inside a larger transaction has changed rows, or undone changes.
        self.after_write: Callable[[], None] = lambda: None

    @abstractmethod
    def read(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        """For a call that only reads. With `snapshot`, all of its statements see one state."""

    @abstractmethod
    def write(
        self, *, brief: bool = True, durable: bool = True
    ) -> AbstractContextManager[Transaction]:
        """For a call that writes: all of it happens, or none.

        It is not `brief` if it runs a caller's code, which may take any time. It need not be
        `durable` if a power cut may undo it, as with a heartbeat.
        """

    def on(self, channel: Channel) -> Transaction:
        """The transaction that is open on a channel."""
        return Transaction(channel, self.backend, self.clock, self.new_id)

    def new_id(self) -> str:
        """The next of the store's ids, checked."""
        return validation.identifier(self.ids(), "the result of ids()")

    def close(self) -> None:
        self.closed = True

    def refuse_waiting(self, call: str) -> None:
        """Raise `InvalidState` if waiting would keep a transaction open."""
        self._refuse_if_closed()
        if self.joined or self._is_enclosed():
            raise InvalidState(
                f"{call} waits, so it cannot be used inside a transaction or snapshot"
            )

    @contextmanager
    def transaction(self) -> Iterator["JoinedDatabase"]:
        """A transaction for several calls. The block's own errors pass through unchanged."""
        with ExitStack() as stack:
            connection = stack.enter_context(self.write(brief=False)).connection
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
                with suppress(PlanstoreError, SQLAlchemyError):
                    self.after_write()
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

        def refresh_loaded_rows() -> None:
            if not isinstance(host, Connection):
                session = host() if isinstance(host, scoped_session) else host
                loaded_rows.refresh(session, is_async=connection().dialect.is_async)

        joined = JoinedDatabase(self, connection, None)
        joined.after_write = refresh_loaded_rows
        return joined

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise InvalidState("the store is closed; open it again")

    def _is_enclosed(self) -> bool:
        return any(inner.parent is self and not inner.closed for inner in _open_blocks())


class OwnDatabase(Database):
    """Gives each call a transaction of its own."""

    joined = False

    @contextmanager
    def read(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        self._refuse_if_closed()
        if self.backend.readers_wait and self._is_enclosed():
            raise InvalidState("a store in memory cannot be read beside its transaction; call tx")
        with self.backend.translating(), self.backend.call(snapshot=snapshot) as channel:
            yield self.on(channel)

    @contextmanager
    def write(self, *, brief: bool = True, durable: bool = True) -> Iterator[Transaction]:
        self._refuse_if_closed()
        if self._is_enclosed():
            raise InvalidState(
                "this write would wait for the transaction around it; inside "
                "`with store.transaction() as tx`, call tx and not store"
            )
        with (
            self.backend.translating(),
            self.backend.call(write=True, brief=brief, durable=durable) as channel,
        ):
            yield self.on(channel)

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
        super().__init__(parent.backend, parent.clock, parent.ids)
        self.parent, self.after_write = parent, parent.after_write
        self.connection = connection
        self._scope = scope
        self._lost: SqlTransaction | None = None

    def read(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        return self._savepoint(write=False)

    def write(
        self, *, brief: bool = True, durable: bool = True
    ) -> AbstractContextManager[Transaction]:
        return self._savepoint(write=True)

    @contextmanager
    def enclosing(self) -> Iterator[None]:
        """Mark the running thread or task as being inside this transaction."""
        outside = _enclosing.get()
        _enclosing.set((threading.get_ident(), (*_open_blocks(), self)))
        try:
            yield
        finally:
            _enclosing.set(outside)

    def refuse_if_lost(self, connection: Connection) -> None:
        """Raise if earlier calls have been undone, so that later ones do not commit alone."""
        if self._lost is not None and connection.get_transaction() is self._lost:
            raise self.backend.transaction_lost()
        if self._scope is not None and not self._scope.is_active:
            raise InvalidState(
                "the transaction was ended inside its block, as by an ORM session's rollback or "
                "by close(); start it again"
            )
        if self._scope is not None and self.backend.has_failed(connection):
            raise InvalidState("a statement of yours has failed the transaction; start it again")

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
                channel = self.backend.channel(connection)
                yield self.on(channel)
                channel.flush()
            except BaseException:
                try:
                    savepoint.rollback()
                except SQLAlchemyError:
                    # A full disk makes SQLite drop the whole transaction. If the caller went on,
                    # the later calls would commit without the earlier ones.
                    self._lost = connection.get_transaction()
                raise
            savepoint.commit()
            if write:
                self.after_write()
