"""What planstore needs from a database, whichever it is."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Insert, Table, exc, select

from planstore.db import targets
from planstore.db.channel import Channel, PrecompiledChannel
from planstore.db.interrupts import close_abandoned_blocks, is_interrupt
from planstore.db.sql import advisory_lock
from planstore.errors import InvalidInput, InvalidState, PlanstoreError, StoreBusy, StoreUnavailable

VERSION_TABLE = "planstore_alembic_version"

Row = Mapping[str, Any]

_CONNECTION_LOST = (exc.DisconnectionError, exc.ResourceClosedError)


class Deadlock(StoreBusy):
    """The database rolled this transaction back to let another through."""


class Conflict(InvalidState):
    """A write would break a constraint."""


class Backend(ABC):
    """An engine, and the way that its database does transactions."""

    #: What SQLAlchemy raises, and what the driver does where SQLAlchemy does not wrap it.
    errors: tuple[type[Exception], ...]

    #: Whether a read has to wait for an open write.
    readers_wait = False

    #: Whether several writers run at once, and so must lock what they depend on.
    has_row_locks = False

    def __init__(self, engine: Engine, *, owned: bool) -> None:
        self.engine = engine
        self.owned = owned
        self.name = targets.describe(engine.url)

    @abstractmethod
    def reading(self, *, snapshot: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that takes no write lock. With `snapshot`, all its reads agree."""

    @abstractmethod
    def writing(self, *, durable: bool = True) -> AbstractContextManager[Connection]:
        """A transaction that commits if the block ends well.

        Unless it is `durable`, the commit need not wait for the disk.
        """

    @contextmanager
    def call(
        self,
        *,
        write: bool = False,
        snapshot: bool = False,
        brief: bool = True,
        durable: bool = True,
    ) -> Iterator[Channel]:
        """A transaction for one call.

        A server may end a `brief` one that stands idle, as it does when its process is stopped.
        """
        begun = self.writing(durable=durable) if write else self.reading(snapshot=snapshot)
        with begun as connection:
            yield PrecompiledChannel(connection) if self.owned else Channel(connection)

    def channel(self, connection: Connection) -> Channel:
        """The channel for a call inside a transaction that is already open."""
        return Channel(connection)

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Connection]:
        """A transaction for changing the schema, which one process holds at a time."""

    @abstractmethod
    def join(self, connection: Connection, *, write: bool) -> AbstractContextManager[None]:
        """Make a transaction that is not ours fit for one call, or raise `InvalidState`."""

    @staticmethod
    @abstractmethod
    def insert_if_new(table: Table) -> Insert:
        """An INSERT that returns the new key, or does nothing if it would break a unique index."""

    @abstractmethod
    def last_number(self, connection: Connection, table: Table) -> int:
        """The highest key that the table has given out, if the database keeps count; else 0."""

    @abstractmethod
    def number_after(self, connection: Connection, table: Table, last: int) -> None:
        """Have the table give out only keys above `last`."""

    @abstractmethod
    def classify(self, error: BaseException) -> PlanstoreError:
        """Our error for one of the driver's."""

    def exists(self) -> bool:
        """False if connecting would create the database."""
        return True

    def insert_rows(self, channel: Channel, table: Table, rows: Sequence[Row]) -> None:
        """Insert rows in their order. All have the same keys, and need no computed default."""
        channel.send(_plain_insert(table), rows)

    def user_version(self, connection: Connection) -> int:
        """The number with which a program has marked the database as its own, or else 0."""
        return 0

    def create(self) -> None:  # noqa: B027
        """Make the database if it is missing and that is our job."""

    def prepare(self) -> None:  # noqa: B027
        """Apply lasting settings, once the database is known to be one that we may change."""

    def back_up_before_migrating(self, revision: str) -> Path | None:
        """Copy a database that is a file, and say where to. Call it first in `migrating`."""
        return None

    def configure(self, connection: Connection) -> None:  # noqa: B027
        """Give a transaction that an ORM session has begun the settings that our own get."""

    def has_failed(self, connection: Connection) -> bool:
        """Whether an error has left the transaction unable to commit."""
        return False

    def check_threads(self) -> None:  # noqa: B027
        """Raise `InvalidState` if other threads would not reach this same database."""

    def now(self, channel: Channel) -> datetime:
        """The time that all users of this database agree on."""
        return datetime.now(UTC)

    def lock(self, connection: Connection, name: str) -> None:
        """Keep out other writers that lock this name, until the transaction ends."""
        if self.has_row_locks:
            connection.execute(select(advisory_lock(name)))

    def lock_table(self, connection: Connection, name: str) -> None:
        """Keep other writers out of a table, until the transaction ends."""
        if self.has_row_locks:
            connection.exec_driver_sql(f"LOCK TABLE {name} IN EXCLUSIVE MODE")

    def event_horizon(self, channel: Channel, *, for_cursor: bool) -> int | None:
        """The id up to which no event can still appear. None if events commit in order.

        Where that cannot be known, a read `for_cursor` gets `InvalidState`.
        """
        return None

    def damage(self, connection: Connection) -> list[str]:
        """What the database's own checks find."""
        return []

    def notes(self, connection: Connection) -> list[str]:
        """The risks that an operator should know of, and that planstore cannot remove."""
        return []

    def schema_faults(self, connection: Connection, *, repair: bool) -> list[str]:
        """What a partial dump has left out of the schema. With `repair`, it is put back."""
        return []

    @abstractmethod
    def has_outside_references(self, connection: Connection) -> bool:
        """Whether a table that is not ours has a foreign key to one that is."""

    def close(self) -> None:
        """Close our connections. An engine that was lent to us stays as it is."""
        if self.owned:
            self.engine.dispose()

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Turn errors of the driver and of SQLAlchemy into ours."""
        try:
            yield
        except AssertionError as error:
            # SQLAlchemy asserts that a transaction is over, also when Ctrl-C kept it from ending.
            if error.__context__ and is_interrupt(error.__context__):
                close_abandoned_blocks(error.__context__)
                raise error.__context__ from None
            raise
        except BaseException as error:
            if is_interrupt(error):
                close_abandoned_blocks(error)
                raise
            if not isinstance(error, self.errors):
                raise
            # SQLAlchemy's wrapper prints the parameters, and so tokens and users' text.
            cause = getattr(error, "orig", None) or error
            raise self._translate(error, cause) from (None if cause is error else cause)

    def _translate(self, error: Exception, cause: BaseException) -> PlanstoreError:
        if isinstance(cause, PlanstoreError):
            return type(cause)(*cause.args)
        if isinstance(error, exc.TimeoutError):
            return StoreBusy(
                f"every connection to {self.name} stayed in use for too long; try again, or look "
                "for transactions that were left open"
            )
        if isinstance(error, exc.IntegrityError):
            return Conflict(f"the write conflicts with what is stored: {summary(cause)}")
        if isinstance(error, exc.DataError):
            return InvalidInput(f"the database cannot hold a value: {summary(cause)}")
        if isinstance(error, exc.PendingRollbackError):
            return self.transaction_lost()
        if cause is error and isinstance(error, exc.SQLAlchemyError):
            lost = isinstance(error, _CONNECTION_LOST) or str(error) == "This connection is closed"
            return self.unavailable(error, "try again") if lost else self.bug(error)
        if isinstance(error, exc.StatementError) and not isinstance(error, exc.DBAPIError):
            return self.bug(cause)
        return self.classify(cause)

    def bug(self, cause: BaseException) -> PlanstoreError:
        """The error for a fault of ours, which must not pass for an outage."""
        return PlanstoreError(f"a bug in planstore, which a retry will not mend: {summary(cause)}")

    def busy(self) -> StoreBusy:
        """The error for a lock that was not free in time."""
        return StoreBusy(
            f"{self.name} stayed locked for too long; try again, or look for a transaction "
            "that was left open"
        )

    def transaction_lost(self) -> StoreUnavailable:
        """The error for a transaction that was undone before its block ended."""
        return StoreUnavailable("the transaction was lost; start it again")

    def unavailable(self, cause: BaseException, advice: str) -> StoreUnavailable:
        """The error for a database that cannot be used just now."""
        return StoreUnavailable(f"cannot use {self.name}: {summary(cause)}; {advice}")


@functools.cache
def _plain_insert(table: Table) -> Insert:
    return table.insert().inline()


def driver_of(connection: Connection) -> Any:
    """The driver's own connection, which is an async one under an async host."""
    return connection.connection.driver_connection


def summary(error: BaseException) -> str:
    """The first line of an error. PostgreSQL quotes stored values in the others."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
