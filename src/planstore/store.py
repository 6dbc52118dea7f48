"""The store: it opens a database, and holds the repositories."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from sqlalchemy import Engine, orm

from planstore.db import files, schema
from planstore.db.database import Database, OwnDatabase
from planstore.db.engines import DEFAULT_BUSY_TIMEOUT, open_backend
from planstore.db.targets import Target
from planstore.errors import InvalidInput
from planstore.ids import uuid7
from planstore.records import Problem, StatusCounts
from planstore.repositories import integrity, overview
from planstore.repositories.claims import Claims
from planstore.repositories.config import Config
from planstore.repositories.events import Events
from planstore.repositories.messages import Messages
from planstore.repositories.orm import StoreSession
from planstore.repositories.plans import Plans
from planstore.repositories.projects import Projects
from planstore.repositories.sessions import Sessions
from planstore.repositories.spend import Spending
from planstore.repositories.tasks import Tasks
from planstore.repositories.workers import Workers
from planstore.validation import Duration


class Store:
    """A database of plans. Get one from `Store.open`; threads may share it.

    Each call is one transaction. Besides the errors that it names, any call can raise
    `InvalidInput`, `StoreBusy`, `StoreUnavailable`, and `InvalidState` once the store is closed.
    """

    def __init__(self, database: Database) -> None:
        if not isinstance(database, Database):
            raise InvalidInput("open a store with Store.open(target)")
        self._db = database
        self.projects = Projects(database)
        self.config = Config(database)
        self.plans = Plans(database)
        self.tasks = Tasks(database)
        self.claims = Claims(database)
        self.sessions = Sessions(database)
        self.workers = Workers(database)
        self.events = Events(database)
        self.messages = Messages(database)
        self.spend = Spending(database)

    @classmethod
    def open(
        cls,
        target: Target = None,
        *,
        migrate: bool = True,
        clock: Callable[[], datetime] | None = None,
        ids: Callable[[], str] | None = None,
        synchronous: Literal["NORMAL", "FULL"] = "NORMAL",
        busy_timeout: Duration = DEFAULT_BUSY_TIMEOUT,
    ) -> Self:
        """Open a store, creating or upgrading it unless `migrate` is false.

        Args:
            target: A path, `":memory:"`, a SQLAlchemy URL, or an `Engine`, which is used as it
                is and left open. By default `$PLANSTORE_URL`, else `store.db` in the user's
                data folder.
            clock: Returns the time, as an aware `datetime`.
            ids: Returns a new id. The default makes UUIDv7s.
            synchronous: `"FULL"` makes SQLite's commits survive a power cut too.
            busy_timeout: How long a call waits for a lock before it raises `StoreBusy`.

        Raises:
            InvalidInput: `target` names no database that planstore runs on.
            SchemaError: The database is not a store, is newer than this package, or is older
                and `migrate` is false.
            StoreBusy, StoreUnavailable: It is locked, or cannot be reached or written.
        """
        for name, function in (("clock", clock), ("ids", ids)):
            if function is not None and not callable(function):
                raise InvalidInput(f"{name} must be a function that takes no arguments")
        backend = open_backend(target, synchronous=synchronous, busy_timeout=busy_timeout)
        try:
            schema.ensure_current(backend, migrate=migrate)
        except BaseException:
            backend.close()
            raise
        return cls(OwnDatabase(backend, clock, ids or uuid7))

    def close(self) -> None:
        """Close the store's connections. A repeat is fine, and it raises nothing of its own."""
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self._db.backend.name}>"

    @property
    def engine(self) -> Engine:
        """The SQLAlchemy engine, for queries of your own."""
        return self._db.backend.engine

    def orm(self) -> orm.Session:
        """A new SQLAlchemy session for `planstore.models`. Its flushes keep readiness right.

        It logs no events and checks no claims, and its errors are SQLAlchemy's.

        Raises:
            DependencyCycle: From a flush whose edges close a cycle.
        """
        return StoreSession(self._db)

    @contextmanager
    def transaction(self) -> Iterator["Store"]:
        """Give a store whose calls commit together when the block ends, or not at all.

        A call that raises undoes only itself. On SQLite the block holds the write lock.

        Raises:
            InvalidState: From calls that wait, and from writes on this store, inside the block.
        """
        with self._db.transaction() as database:
            yield Store(database)

    def status(self, project_id: str | None = None) -> StatusCounts:
        """Counts of what is under way and what needs a person, in a project or in all.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            return overview.status(tx, project_id)

    def check(self, *, repair: bool = False) -> list[Problem]:
        """Look through the whole store, and return what is wrong: nothing, if it is sound.

        With `repair`, mend what follows from other data, as after bulk or raw SQL. It raises
        nothing of its own.
        """
        with self._db.write() if repair else self._db.read(snapshot=True) as tx:
            return integrity.check(tx, repair=repair)

    def backup(self, directory: str | os.PathLike[str]) -> Path:
        """Write a consistent copy into a folder, as a SQLite file, and return its path.

        Raises:
            StoreUnavailable: The folder cannot be written.
            InvalidState: It is called inside a transaction.
        """
        self._db.refuse_waiting("backup")
        draft = files.folder(directory) / f".store-{uuid.uuid4().hex}.partial"
        with self._db.read() as tx:
            now = tx.now
        with self._db.backend.translating():
            files.create_private(draft)
            try:
                self._db.backend.backup(draft)
                return files.publish_backup(draft, now)
            finally:
                draft.unlink(missing_ok=True)
