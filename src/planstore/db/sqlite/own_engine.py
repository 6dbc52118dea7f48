"""A SQLite database behind an engine that planstore makes and sets up."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from urllib.parse import quote

from sqlalchemy import URL, Connection, QueuePool, create_engine, event

from planstore.db import files, forking, targets
from planstore.db.backend import driver_of
from planstore.db.sqlite.backend import SqliteBackend, wal_watch_of
from planstore.db.sqlite.driver import (
    LOCK_WAIT_SLICE,
    needs_a_wal_it_cannot_make,
    set_pragmas,
    take_read_lock,
    wait_for_lock,
)
from planstore.db.sqlite.wal import (
    NO_AUTOMATIC_CHECKPOINTS,
    Checkpointer,
    ObservedConnection,
    is_on_a_network,
    wal_files_of,
)
from planstore.errors import InvalidState, StoreUnavailable


class OwnSqliteBackend(SqliteBackend):
    """A SQLite database whose writes share one open connection, the writer.

    Threads then queue for it, where SQLite would have them sleep and poll, and its page cache
    stays warm.
    """

    def __init__(self, url: URL, *, synchronous: str, busy_timeout: float) -> None:
        file = targets.sqlite_file(url)
        is_immutable = file is not None and needs_a_wal_it_cannot_make(file)
        if file is None:
            query = {"vfs": "memdb", "uri": "true"}
            url = url.set(database=f"file:/planstore-{uuid.uuid4().hex}", query=query)
        elif is_immutable:
            query = {"immutable": "1", "uri": "true"}
            url = url.set(database=f"file:{quote(bytes(file))}", query=query)
        elif "uri" not in url.query:
            url = url.set(database=str(file))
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
                "factory": ObservedConnection,
            },
        )

        self._is_on_a_network = file is not None and is_on_a_network(file)
        settings = {
            "foreign_keys": "ON",
            # With no WAL, a commit is the journal's deletion, which only EXTRA syncs.
            "synchronous": "EXTRA" if self._is_on_a_network else synchronous,
            # On macOS, a plain sync leaves the data in the drive's cache.
            "checkpoint_fullfsync": "ON",
            "fullfsync": synchronous == "FULL",
            **NO_AUTOMATIC_CHECKPOINTS,
        }

        @event.listens_for(engine, "connect")
        def configure(driver: ObservedConnection, _: object) -> None:
            driver.after_write = self.checkpoint_if_due
            set_pragmas(driver, settings)

        @event.listens_for(engine, "savepoint")
        def begin_first(connection: Connection, _: object) -> None:
            # The driver would not, and releasing a savepoint that began the transaction commits.
            driver = driver_of(connection)
            if driver.isolation_level is not None and not driver.in_transaction:
                connection.exec_driver_sql("BEGIN IMMEDIATE")

        super().__init__(engine, owned=True)
        # Connecting would create an empty file in place of a deleted one.
        event.listen(engine, "do_connect", lambda *_: self.watch.check())
        self.file = file
        self.readers_wait = file is None
        self.is_read_only = url.query.get("mode") == "ro" or bool(file and files.is_read_only(file))
        if file is not None and is_immutable:
            self.watch.expect_no_writes(file.resolve())
        # A memory database lasts as long as some connection, and Ctrl-C makes us drop the writer.
        self._keep_alive = engine.connect() if file is None else None
        self._busy_timeout, self._synchronous = busy_timeout, synchronous
        self._writer: Connection | None = None
        self._writer_lock = threading.RLock()
        self._checkout_lock = threading.RLock()
        self._locked_for_fork = False
        forking.watch(self)

    def connect(self, *, write: bool) -> AbstractContextManager[Connection]:
        # A memory database has no WAL, so its readers must wait for the writer anyway.
        if not write and self.file is not None:
            return self._lend_from_pool()
        return self._lend_writer()

    @contextmanager
    def _lend_writer(self) -> Iterator[Connection]:
        self.watch.check()
        try:  # Around the acquiring too, since Ctrl-C may come just after it.
            if not self._writer_lock.acquire(timeout=self._busy_timeout):
                raise self.busy()
            if self._writer is not None and self._writer.in_transaction():
                raise InvalidState("this thread is inside store.transaction(); use what it gave")
            try:
                yield self._writer or self._open_writer()
            except BaseException as error:
                was_interrupted = not isinstance(error, Exception)
                if was_interrupted or not self._writer_is_idle():
                    self._close_writer()
                raise
        finally:
            try:  # noqa: SIM105  # Ctrl-C could interrupt `suppress`, which is Python code.
                self._writer_lock.release()
            except RuntimeError:  # It was never acquired.
                pass

    def check_out(self) -> Connection:
        try:  # On Python 3.14, Ctrl-C can come between a `with` and its block, and keep the lock.
            self._checkout_lock.acquire()
            return self.engine.connect()
        finally:
            try:  # noqa: SIM105
                self._checkout_lock.release()
            except RuntimeError:  # It was never acquired.
                pass

    def begin_writing(self, connection: Connection) -> None:
        wait_for_lock(lambda: connection.exec_driver_sql("BEGIN IMMEDIATE"), self._busy_timeout)

    def set_up_write(
        self, connection: Connection, *, durable: bool
    ) -> AbstractContextManager[None]:
        # Each write sets it, since an interrupt could keep a heartbeat from setting it back.
        if self.wal_files:  # Only a WAL stays sound if a commit is not synced.
            level = self._synchronous if durable else "NORMAL"
            set_pragmas(driver_of(connection), {"synchronous": level})
        return nullcontext()

    def exists(self) -> bool:
        return self.file is None or self.file.exists()

    def create(self) -> None:
        """Make the file ourselves: SQLite would let everyone read it."""
        if self.file is not None and self.engine.url.query.get("mode") not in ("ro", "rw"):
            files.create_private(self.file)

    def prepare(self) -> None:
        if self.file is None:
            return
        self.watch.expect_same_file(self.file.resolve())
        if self.is_read_only:
            return
        with self.connect(write=False) as connection:
            driver = driver_of(connection)
            switch = f"PRAGMA journal_mode = {'DELETE' if self._is_on_a_network else 'WAL'}"
            mode = wait_for_lock(lambda: driver.execute(switch).fetchall(), self._busy_timeout)
        if mode == [("wal",)]:
            self.wal_files = wal_files_of(self.file)
            self.checkpointer = Checkpointer(self.file, self.watch)
            self._open_writer()
        elif self._is_on_a_network:
            self.watch.expect_no_wal(self.file.resolve())

    def check_threads(self) -> None:
        pass

    def close(self) -> None:
        self._disconnect()

    def before_fork(self) -> None:
        """Close every connection. A child would believe that it held the parent's file locks."""
        self._locked_for_fork = self._writer_lock.acquire(timeout=self._busy_timeout)
        self._checkout_lock.acquire()
        pool = self.engine.pool
        if self.file is None or not self._locked_for_fork or not isinstance(pool, QueuePool):
            return
        if self._writer is not None and self._writer.in_transaction():
            return
        deadline = time.monotonic() + 1
        kept_by_writer = 0 if self._writer is None else 1
        while pool.checkedout() > kept_by_writer and time.monotonic() < deadline:
            time.sleep(0.001)
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        self._checkout_lock.release()
        if self._locked_for_fork:
            self._writer_lock.release()

    def _open_writer(self) -> Connection:
        writer = self.engine.connect()
        try:
            wal_watch_of(writer).check()
        except StoreUnavailable:
            writer.close()
            raise
        if self.wal_files:
            # This read opens the WAL's files, which then stay until the connection is closed.
            take_read_lock(driver_of(writer))
            # With a WAL, only `begin_writing` meets a lock, and it waits in slices.
            milliseconds = round(min(self._busy_timeout, LOCK_WAIT_SLICE) * 1000)
            driver_of(writer).execute(f"PRAGMA busy_timeout = {milliseconds}")
        self._writer = writer
        for path in self.wal_files:
            self.watch.expect_same_file(path)
        return writer

    def _writer_is_idle(self) -> bool:
        if self._writer is None:
            return True
        return not self._writer.invalidated and not self._writer.in_transaction()

    def _close_writer(self) -> None:
        for path in self.wal_files:
            self.watch.forget(path)
        writer, self._writer = self._writer, None
        if writer is not None and not writer.closed:
            writer.invalidate()  # It may have a statement under way, so the pool must not keep it.
            writer.close()

    def _disconnect(self) -> None:
        with self._writer_lock:
            self._close_writer()
            if self._keep_alive is not None:
                self._keep_alive.close()
            self.engine.dispose()
