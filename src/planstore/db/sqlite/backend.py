"""SQLite: one writer at a time, who takes the lock before reading anything."""

import functools
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Connection,
    Engine,
    Insert,
    SingletonThreadPool,
    StaticPool,
    Table,
    create_engine,
    event,
    inspect,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import SQLAlchemyError

from planstore.db import files, targets
from planstore.db.backend import VERSION_TABLE, Backend, driver_of, summary
from planstore.db.sqlite.driver import copy_pages, leave_wal, result_code, set_pragmas
from planstore.db.sqlite.wal import (
    NO_AUTOMATIC_CHECKPOINTS,
    Checkpointer,
    FileWatch,
    has_wal_reset_bug,
    wal_files_of,
)
from planstore.errors import InvalidState, PlanstoreError, SchemaError, StoreUnavailable

OLDEST_VERSION = (3, 36)  # For RETURNING, and memory databases that connections can share.
_RESTORE_ADVICE = "restore a backup with `planstore db restore` or planstore.restore()"

_engines_with_listener: weakref.WeakSet[Engine] = weakref.WeakSet()


class Damaged(StoreUnavailable):
    """The file is corrupt."""


class SqliteBackend(Backend):
    """A SQLite database behind an engine that may be set up in any way."""

    # The driver cannot decode an error of SQLite's that quotes damaged bytes.
    errors = (SQLAlchemyError, sqlite3.Error, OSError, UnicodeDecodeError)

    def __init__(self, engine: Engine, *, owned: bool = False) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StoreUnavailable(
                f"planstore needs SQLite 3.36 or later, and Python has {sqlite3.sqlite_version}"
            )
        super().__init__(engine, owned=owned)
        #: None for a database in memory.
        self.file: Path | None = None
        self.watch = FileWatch()
        self.wal_files: list[Path] = []
        self.checkpointer: Checkpointer | None = None
        self.readers_wait = isinstance(engine.pool, StaticPool | SingletonThreadPool)
        self._shared_connection_lock: AbstractContextManager[object] = nullcontext()
        if isinstance(engine.pool, StaticPool):  # It gives every thread the same connection.
            self._shared_connection_lock = threading.RLock()
        if engine not in _engines_with_listener:
            _engines_with_listener.add(engine)
            event.listen(engine, "invalidate", _roll_back_before_closing)

    def connect(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Lend a connection with no transaction on it."""
        return self._lend_from_pool()

    @contextmanager
    def _lend_from_pool(self) -> Iterator[Connection]:
        self.watch.check()
        with self._shared_connection_lock, self.check_out() as connection:
            wal_watch = wal_watch_of(connection)
            wal_watch.check()
            try:
                yield connection
            except BaseException as error:
                # Ctrl-C may have left a statement under way, which pins an old snapshot.
                if not isinstance(error, Exception) and self.file is not None:
                    connection.invalidate()
                raise
            for path in self.wal_files:
                wal_watch.expect_same_file(path)

    def check_out(self) -> Connection:
        """A connection from the pool."""
        return self.engine.connect()

    def begin_writing(self, connection: Connection) -> None:
        """Begin a transaction that has the write lock."""
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Connection]:
        with self.connect(write=False) as connection, _transaction(connection):
            if snapshot and not driver_of(connection).in_transaction:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[Connection]:
        with self.connect(write=True) as connection:
            with self.set_up_write(connection, durable=durable), _transaction(connection):
                if driver_of(connection).in_transaction:
                    _take_write_lock(connection)
                else:
                    self.begin_writing(connection)
                yield connection
                self.watch.check()
            self.checkpoint_if_due()

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        # A table is changed by copying and dropping it, and with foreign keys on, the drop would
        # delete its children. The pragma only works outside a transaction.
        with (
            self.connect(write=True) as connection,
            self.set_up_write(connection, durable=True),
            _foreign_keys_off(connection),
            _transaction(connection),
        ):
            if driver_of(connection).in_transaction:
                connection.exec_driver_sql("ROLLBACK")  # The host's engine began, lazily.
            self.begin_writing(connection)
            yield connection
            if broken := _broken_references(connection):
                raise SchemaError(f"the migration was rolled back: {broken[0]}")

    def set_up_write(
        self, connection: Connection, *, durable: bool
    ) -> AbstractContextManager[None]:
        """Give a connection the pragmas for one transaction of ours."""
        return _pragmas(connection, NO_AUTOMATIC_CHECKPOINTS if self.checkpointer else {})

    def checkpoint_if_due(self) -> None:
        """Keep the WAL small. Call this after a commit."""
        if self.checkpointer:
            self.checkpointer.run_if_due()

    def prepare(self) -> None:
        with self.reading() as connection:
            _, _, file = connection.exec_driver_sql("PRAGMA database_list").all()[0]
            if file and Path(file).exists():
                self.file = Path(file)
                self.watch.expect_same_file(self.file)
                if connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal":
                    self.wal_files = wal_files_of(self.file)
                    # With an exclusive locking mode, no other connection can race, or checkpoint.
                    if connection.exec_driver_sql("PRAGMA locking_mode").scalar() == "normal":
                        self.checkpointer = Checkpointer(self.file, self.watch)

    def configure(self, connection: Connection) -> None:
        self.watch.check()
        wal_watch_of(connection).check()

    def check_threads(self) -> None:
        query = self.engine.url.query
        if isinstance(self.engine.pool, StaticPool):
            with self.connect(write=False) as connection, ThreadPoolExecutor(1) as other:
                # The driver refuses another thread if it was opened with `check_same_thread`.
                is_shared = other.submit(driver_of(connection).cursor).exception() is None
        else:
            is_shared = bool(self.file) or "shared" in query.get("cache", "") or "vfs" in query
        if not is_shared:
            raise InvalidState(
                "this needs threads, and the engine's database is private to one; "
                'use Store.open(":memory:") or a file'
            )

    @contextmanager
    def join(self, connection: Connection, *, write: bool) -> Iterator[None]:
        self.watch.check()
        driver = driver_of(connection)
        if not driver.in_transaction and (
            driver.isolation_level is None or _ignores_commit(driver)
        ):
            raise InvalidState(
                "the connection is in autocommit mode: it has no transaction to join"
            )
        if write:
            _take_write_lock(connection)
        if driver.in_transaction:
            yield
            return
        # A read has a transaction of its own. One that stayed open could not go on to write.
        connection.exec_driver_sql("BEGIN")
        try:
            yield
        finally:
            if not connection.invalidated and driver.in_transaction:
                connection.exec_driver_sql("ROLLBACK")

    def has_outside_references(self, connection: Connection) -> bool:
        found = connection.exec_driver_sql(
            "SELECT 1 FROM sqlite_master AS theirs, pragma_foreign_key_list(theirs.name) AS key "
            "WHERE theirs.type = 'table' AND theirs.name NOT GLOB 'planstore_*' "
            "AND lower(key.[table]) GLOB 'planstore_*'"
        )
        return found.first() is not None

    def user_version(self, connection: Connection) -> int:
        return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())

    @staticmethod
    @functools.cache
    def insert_if_new(table: Table) -> Insert:
        return sqlite.insert(table).on_conflict_do_nothing().returning(*table.primary_key)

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
            copy_pages(driver_of(connection), copy)
            leave_wal(copy)

    def back_up_before_migrating(self, revision: str) -> Path | None:
        if self.file is None:
            return None
        # One name for a revision, so that an upgrade that keeps failing cannot fill the disk.
        path = self.file.with_stem(f"{self.file.stem}-revision-{revision}")
        # A lent pool may have no second connection, and the one that has the lock cannot be copied.
        reader = SqliteBackend(create_engine(targets.database_url(self.file)), owned=True)
        with closing(reader), files.draft_in(path.parent) as draft:
            reader.backup(draft)
            return files.move_durably(draft, path)

    def damage(self, connection: Connection) -> list[str]:
        report = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
        corruption = [f"{line}; {_RESTORE_ADVICE}" for line in report if line != "ok"]
        return corruption + _broken_references(connection)

    def notes(self, connection: Connection) -> list[str]:
        is_wal = connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        tables = inspect(connection).get_table_names()
        is_shared = any(not name.startswith("planstore_") for name in tables)
        if not (is_wal and is_shared and has_wal_reset_bug(sqlite3.sqlite_version_info)):
            return []
        return [
            f"This file has an application's tables too, and SQLite {sqlite3.sqlite_version} has "
            "a rare bug (WAL reset) by which the application's own connections can corrupt it. "
            "Open the store by its path and write through store.engine, or use SQLite 3.51.3 or "
            "later."
        ]

    def classify(self, error: BaseException) -> PlanstoreError:
        if isinstance(error, UnicodeDecodeError) or result_code(error) == sqlite3.SQLITE_CORRUPT:
            return Damaged(f"{self.name} is damaged: {summary(error)}; {_RESTORE_ADVICE}")
        is_misuse = isinstance(error, sqlite3.ProgrammingError | sqlite3.InterfaceError)
        if is_misuse and "closed database" not in str(error):
            return self.bug(error)
        match result_code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return self.busy()
            case sqlite3.SQLITE_NOTADB:
                return SchemaError(
                    f"{self.name} is not a SQLite database; check the path, or {_RESTORE_ADVICE}"
                )
            case sqlite3.SQLITE_ERROR:
                return SchemaError(f"{self.name} is not as planstore left it: {summary(error)}")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return self.unavailable(error, "check the disk's free space, then try again")
        return self.unavailable(error, "check the path, and that it and its folder are writable")


def wal_watch_of(connection: Connection) -> FileWatch:
    """The watch on the WAL's files as this connection opened them.

    A connection goes on using a WAL that was deleted, so each needs a watch. The store's watch
    cannot do that job: SQLite itself deletes the WAL when the last connection closes, so the store
    watches it only while its own writer is open, and a lent engine has none. Nor can this one do
    the store's: a new connection would start a new WAL, and miss the commits in the writer's.
    """
    if "planstore_wal" not in connection.info:
        connection.info["planstore_wal"] = FileWatch()
    watch: FileWatch = connection.info["planstore_wal"]
    return watch


@contextmanager
def _pragmas(connection: Connection, values: Mapping[str, object]) -> Iterator[None]:
    """Give a connection some settings for the length of the block."""
    driver = driver_of(connection)
    before = {name: driver.execute(f"PRAGMA {name}").fetchone()[0] for name in values}
    try:
        set_pragmas(driver, values)
        yield
    finally:
        if not (connection.invalidated or connection.closed):
            set_pragmas(driver, before)


@contextmanager
def _transaction(connection: Connection) -> Iterator[None]:
    driver = driver_of(connection)
    try:
        connection.begin()
        yield
        if _ignores_commit(driver) and driver.in_transaction:
            connection.exec_driver_sql("COMMIT")
        connection.commit()
    except BaseException:
        connection.rollback()
        # After a failed COMMIT, SQLAlchemy takes the transaction for over, and SQLite may not.
        usable = not (connection.invalidated or connection.closed)
        if usable and driver.in_transaction and not _always_in_transaction(driver):
            driver.execute("ROLLBACK")
        raise


def _roll_back_before_closing(driver: Any, *_: object) -> None:
    """A connection that is closed in mid-statement keeps its locks until it is collected."""
    with suppress(sqlite3.Error):
        if driver is not None and driver.in_transaction:
            driver.execute("ROLLBACK")


def _take_write_lock(connection: Connection) -> None:
    if driver_of(connection).in_transaction:
        # It is too late for BEGIN IMMEDIATE, but a write takes the lock even if it changes no row.
        connection.exec_driver_sql(f"DELETE FROM {VERSION_TABLE} WHERE 0")
    else:
        connection.exec_driver_sql("BEGIN IMMEDIATE")


@contextmanager
def _foreign_keys_off(connection: Connection) -> Iterator[None]:
    driver = driver_of(connection)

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


def _ignores_commit(driver: object) -> bool:
    """With Python 3.12's `autocommit=True`, `commit()` and `rollback()` do nothing."""
    return getattr(driver, "autocommit", None) is True


def _always_in_transaction(driver: object) -> bool:
    """With Python 3.12's `autocommit=False`, a new transaction follows each one."""
    return getattr(driver, "autocommit", None) is False
