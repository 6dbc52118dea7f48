"""SQLite: one writer at a time, who takes the lock before reading anything."""

import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Insert, QueuePool, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import SQLAlchemyError

from planstore.db import files, forking, targets
from planstore.db.backend import VERSION_TABLE, Backend, summary
from planstore.errors import InvalidState, PlanstoreError, SchemaError, StoreUnavailable

OLDEST_VERSION = (3, 36)  # For RETURNING, and memory databases that connections can share.

#: Tables that every version of radioactive-ralph's store has.
RALPH_TABLES = {"projects", "project_identifiers", "plans", "tasks", "task_deps", "events"}


class SqliteBackend(Backend):
    """A SQLite database behind an engine that may be set up in any way."""

    errors = (SQLAlchemyError, sqlite3.Error, OSError)

    def __init__(self, engine: Engine, *, owned: bool = False) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StoreUnavailable(
                f"planstore needs SQLite 3.36 or later, and Python has {sqlite3.sqlite_version}"
            )
        super().__init__(engine, owned=owned)

    def connect(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Lend a connection with no transaction on it."""
        return self.engine.connect()

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Connection]:
        with self.connect(write=False) as connection, _transaction(connection):
            if snapshot and not _driver(connection).in_transaction:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.connect(write=True) as connection, _transaction(connection):
            _take_write_lock(connection)
            yield connection

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        # A table is changed by copying and dropping it, and with foreign keys on, the drop would
        # delete its children. The pragma only works outside a transaction.
        with self.connect(write=True) as connection, _foreign_keys_off(connection):  # noqa: SIM117
            with _transaction(connection):
                if _driver(connection).in_transaction:
                    connection.exec_driver_sql("ROLLBACK")  # The host's engine began, lazily.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                if broken := _broken_references(connection):
                    raise SchemaError(f"the migration was rolled back: {broken[0]}")

    def join(self, connection: Connection, *, write: bool) -> None:
        driver = _driver(connection)
        if not driver.in_transaction and (driver.isolation_level is None or _never_ends(driver)):
            raise InvalidState(
                "the connection is in autocommit mode: it has no transaction to join"
            )
        if write:
            _take_write_lock(connection)

    def refuse_if_foreign(self, connection: Connection) -> None:
        tables = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars()
        if (
            set(tables) >= RALPH_TABLES
            and connection.exec_driver_sql("PRAGMA user_version").scalar()
        ):
            raise SchemaError(
                f"{self.name} is a Ralph database; open a store elsewhere and import it, with "
                "`planstore db import-ralph` or planstore.ralph.import_database()"
            )

    def insert_if_new(self, table: Table) -> Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    def last_number(self, connection: Connection, table: Table) -> int:
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        return connection.exec_driver_sql(query, (table.name,)).scalar() or 0

    def number_after(self, connection: Connection, table: Table, last: int) -> None:
        if table.kwargs.get("sqlite_autoincrement") and last > self.last_number(connection, table):
            connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table.name,))
            connection.exec_driver_sql(
                "INSERT INTO sqlite_sequence VALUES (?, ?)", (table.name, last)
            )

    def backup(self, path: Path) -> None:
        """Write a consistent copy into an empty file."""
        with self.reading(snapshot=True) as connection, closing(sqlite3.connect(path)) as copy:
            _driver(connection).backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # One file, with no WAL beside it.

    def damage(self, connection: Connection) -> list[str]:
        report = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
        return [line for line in report if line != "ok"] + _broken_references(connection)

    def classify(self, error: BaseException) -> PlanstoreError:
        match _code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return self.busy()
            case sqlite3.SQLITE_NOTADB:
                return SchemaError(f"{self.name} is not a SQLite database; check the path")
            case sqlite3.SQLITE_ERROR:
                return SchemaError(f"{self.name} is not as planstore left it: {summary(error)}")
            case sqlite3.SQLITE_CORRUPT:
                return self.unavailable(error, "restore a backup")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return self.unavailable(error, "check the disk's free space, then try again")
        return self.unavailable(error, "check the path, and that it and its folder are writable")


class OwnSqliteBackend(SqliteBackend):
    """A SQLite database behind an engine of our own.

    Writes share one open connection. Threads then queue for it, where SQLite would have them
    sleep and poll, and its page cache stays warm.
    """

    def __init__(self, url: URL, *, synchronous: str, busy_timeout: float) -> None:
        self._file = targets.sqlite_file(url)
        if self._file is None:
            query = {"vfs": "memdb", "uri": "true"}
            url = url.set(database=f"file:/planstore-{uuid.uuid4().hex}", query=query)
        elif "uri" not in url.query:
            url = url.set(database=str(self._file))
        engine = create_engine(
            url,
            poolclass=QueuePool,
            max_overflow=-1,
            hide_parameters=True,
            # IMMEDIATE is for `store.engine` and `store.orm()`, where the driver begins.
            connect_args={
                "timeout": busy_timeout,
                "isolation_level": "IMMEDIATE",
                "check_same_thread": False,
            },
        )

        @event.listens_for(engine, "connect")
        def configure(driver: sqlite3.Connection, _: object) -> None:
            driver.execute("PRAGMA foreign_keys = ON")
            driver.execute(f"PRAGMA synchronous = {synchronous}")

        super().__init__(engine, owned=True)
        self.readers_wait = self._file is None
        # A memory database lasts as long as some connection, and Ctrl-C makes SQLAlchemy drop one.
        self._keeper = engine.connect() if self._file is None else None
        self._busy_timeout = busy_timeout
        self._writer: Connection | None = None
        self._writer_lock = threading.RLock()
        self._fork_gate = threading.Lock()
        self._locked_for_fork = False
        forking.watch(self)

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[Connection]:
        # A memory database has no WAL, so its readers must wait for the writer anyway.
        if not write and self._file is not None:
            with self._fork_gate:
                reader = self.engine.connect()
            with reader:
                yield reader
            return
        if not self._writer_lock.acquire(timeout=self._busy_timeout):
            raise self.busy()
        try:
            if self._writer is None:
                self._writer = self.engine.connect()
            if self._writer.in_transaction():
                raise InvalidState("this thread is inside store.transaction(); use what it gave")
            yield self._writer
        finally:
            self._writer_lock.release()

    def exists(self) -> bool:
        return self._file is None or self._file.exists()

    def create(self) -> None:
        """Make the file ourselves: SQLite would let everyone read it."""
        if self._file is not None and self.engine.url.query.get("mode") not in ("ro", "rw"):
            files.create_private(self._file)

    def prepare(self) -> None:
        if self._file is None or self.engine.url.query.get("mode") == "ro":
            return
        deadline = time.monotonic() + self._busy_timeout
        with self.connect(write=False) as connection:
            while True:
                try:
                    _driver(connection).execute("PRAGMA journal_mode = WAL").fetchall()
                    return
                except sqlite3.OperationalError as error:
                    # This pragma fails at once when locked, without the busy timeout.
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def close(self) -> None:
        with self._writer_lock:
            if self._writer is not None:
                self._writer.close()
                self._writer = None
            if self._keeper is not None:
                self._keeper.close()
            self.engine.dispose()

    def before_fork(self) -> None:
        """Close every connection. A child would believe that it held the parent's file locks."""
        self._locked_for_fork = self._writer_lock.acquire(timeout=self._busy_timeout)
        self._fork_gate.acquire()
        pool = self.engine.pool
        if self._file is None or not self._locked_for_fork or not isinstance(pool, QueuePool):
            return
        if self._writer is not None and self._writer.in_transaction():
            return
        deadline = time.monotonic() + 1
        while pool.checkedout() > (self._writer is not None) and time.monotonic() < deadline:
            time.sleep(0.001)
        self.close()

    def after_fork(self, *, in_child: bool) -> None:
        self._fork_gate.release()
        if self._locked_for_fork:
            self._writer_lock.release()


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """Whether this SQLite can, very rarely, corrupt a WAL database that two connections write."""
    backports = ((3, 44, 6), (3, 50, 7))
    return version < (3, 51, 3) and not any(fix <= version < (3, fix[1] + 1) for fix in backports)


@contextmanager
def _transaction(connection: Connection) -> Iterator[None]:
    driver = _driver(connection)
    try:
        connection.begin()
        yield
        if _never_ends(driver) and driver.in_transaction:
            connection.exec_driver_sql("COMMIT")
        connection.commit()
    except BaseException:
        connection.rollback()
        # After a failed COMMIT, SQLAlchemy takes the transaction for over, and SQLite may not.
        usable = not (connection.invalidated or connection.closed)
        if usable and driver.in_transaction and not _always_begins(driver):
            driver.execute("ROLLBACK")
        raise


def _take_write_lock(connection: Connection) -> None:
    if _driver(connection).in_transaction:
        connection.exec_driver_sql(f"DELETE FROM {VERSION_TABLE} WHERE 0")
    else:
        connection.exec_driver_sql("BEGIN IMMEDIATE")


@contextmanager
def _foreign_keys_off(connection: Connection) -> Iterator[None]:
    driver = _driver(connection)

    def switch(setting: int) -> None:
        if begun := driver.in_transaction:
            driver.execute("ROLLBACK")
        driver.execute(f"PRAGMA foreign_keys = {setting}")
        if begun:
            driver.execute("BEGIN")

    (before,) = driver.execute("PRAGMA foreign_keys").fetchone()
    switch(0)
    try:
        yield
    finally:
        if not connection.invalidated:
            switch(before)


def _broken_references(connection: Connection) -> list[str]:
    found = connection.exec_driver_sql(
        "SELECT broken.[table], broken.parent, count(*) "
        "FROM sqlite_master AS ours, pragma_foreign_key_check(ours.name) AS broken "
        "WHERE ours.type = 'table' AND ours.name GLOB 'planstore_*' GROUP BY 1, 2"
    )
    return [f"{n} rows of {child} refer to missing rows of {parent}" for child, parent, n in found]


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _never_ends(driver: object) -> bool:
    """With Python 3.12's `autocommit=True`, `commit()` and `rollback()` do nothing."""
    return getattr(driver, "autocommit", None) is True


def _always_begins(driver: object) -> bool:
    """With Python 3.12's `autocommit=False`, a new transaction follows each one."""
    return getattr(driver, "autocommit", None) is False


def _code(error: BaseException) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
