"""The store: it opens a database, and holds the repositories.

Every command waits for this module, so repositories and upkeep are imported on first use.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from sqlalchemy import Connection, Engine
from sqlalchemy.orm import Session

from planstore import repositories
from planstore.core import arguments, status
from planstore.core.arguments import ProjectRef
from planstore.core.attention import Survey
from planstore.core.shared_state import SharedState
from planstore.db import files, opening, snapshots
from planstore.db.database import Database, OwnDatabase
from planstore.db.engines import DEFAULT_BUSY_TIMEOUT, open_backend
from planstore.db.ids import uuid7
from planstore.db.retrying import write_retrying
from planstore.db.targets import Target
from planstore.errors import InvalidInput
from planstore.models import Base
from planstore.records import AttentionItem, Problem, Pruned, StatusCounts, validation
from planstore.records.validation import Duration


class Store:
    """A database of plans. Get one from `Store.open`; threads may share it.

    Wherever a call takes the id of a project, a plan or a worker, its record will do too.

    Each call is one transaction. Besides the errors that it names, any call can raise
    `InvalidInput`, `StoreBusy`, `StoreUnavailable`, and `InvalidState` once the store is closed.
    """

    projects: "repositories.Projects"
    config: "repositories.Config"
    plans: "repositories.Plans"
    tasks: "repositories.Tasks"
    claims: "repositories.Claims"
    sessions: "repositories.Sessions"
    workers: "repositories.Workers"
    events: "repositories.Events"
    messages: "repositories.Messages"
    spend: "repositories.Spending"
    budgets: "repositories.Budgets"
    runs: "repositories.Runs"
    steps: "repositories.Steps"
    frames: "repositories.Frames"
    forks: "repositories.Forks"

    def __init__(self, database: Database, shared: SharedState | None = None) -> None:
        if not isinstance(database, Database):
            raise InvalidInput("open a store with Store.open(target)")
        self._db = database
        self._shared = shared or SharedState(database)

    if not TYPE_CHECKING:

        def __getattr__(self, noun):
            if (kind := Store.__annotations__.get(noun)) is None:
                raise AttributeError(f"'Store' object has no attribute {noun!r}")
            make = getattr(repositories, kind.removeprefix("repositories."))
            return vars(self).setdefault(noun, make(self._db, self._shared))

        def __dir__(self):
            return {*super().__dir__(), *Store.__annotations__}

    @classmethod
    def open(
        cls,
        target: Target = None,
        *,
        migrate: bool = True,
        clock: Callable[[], datetime] | None = None,
        ids: Callable[[], str] | None = None,
        synchronous: Literal["NORMAL", "FULL"] = "FULL",
        busy_timeout: Duration = DEFAULT_BUSY_TIMEOUT,
    ) -> Self:
        """Open a store, creating or upgrading it unless `migrate` is false.

        Args:
            target: A path, `":memory:"`, a SQLAlchemy URL, or an `Engine`, which is used as it
                is and left open. By default `$PLANSTORE_URL`, else `store.db` in the user's
                data folder.
            clock: Returns the time, as an aware `datetime`.
            ids: Returns a new id. The default makes UUIDv7s.
            synchronous: By default a write is on disk when its call returns. With `"NORMAL"`,
                SQLite's commits are quicker, and a power cut can undo the last of them.
            busy_timeout: How long a call waits for a lock before it raises `StoreBusy`.

        Raises:
            InvalidInput: `target` names no database that planstore runs on.
            SchemaError: The database is not a store, is newer than this package, or is older
                and either `migrate` is false or attached workers still run. An older file that
                is read-only opens either way.
            StoreBusy, StoreUnavailable: It is locked, or cannot be reached or written.
        """
        clock = validation.optional_function(clock, "clock")
        ids = validation.optional_function(ids, "ids")
        migrate = validation.flag(migrate, "migrate")
        backend = open_backend(target, synchronous=synchronous, busy_timeout=busy_timeout)
        try:
            backend = opening.upgraded_copy_if_needed(backend)
            opening.ensure_current(backend, migrate=migrate)
        except BaseException:
            backend.close()
            raise
        return cls(OwnDatabase(backend, clock, ids or uuid7))

    def close(self) -> None:
        """Close the store's connections. A repeat is fine."""
        if not self._db.joined:
            self._db.closed = True
            self._shared.watcher.stop()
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

    def orm(self) -> Session:
        """A new SQLAlchemy session for `planstore.models`. Its flushes keep readiness right.

        It logs no events and checks no claims, and its errors are SQLAlchemy's.

        Raises:
            DependencyCycle: From a flush whose edges close a cycle.
        """
        from planstore.core.orm_session import StoreSession

        return StoreSession(self._db)

    @contextmanager
    def transaction(self) -> Iterator["Store"]:
        """Give a store whose calls commit together when the block ends, or not at all.

        A call that raises undoes only itself. On SQLite the block holds the write lock.

        Raises:
            InvalidState: From calls that wait, and from writes on this store, inside the block.
        """
        with self._db.transaction() as database:
            yield Store(database, self._shared)

    @contextmanager
    def snapshot(self) -> Iterator["Store"]:
        """Give a store whose reading calls all see this one moment. It takes no write lock.

        Keep the block short: the database keeps old rows for as long as it lasts. Inside a
        transaction it sees what that sees, which on PostgreSQL includes others' later commits.

        Raises:
            InvalidState: From its calls that write or wait.
        """
        with snapshots.snapshot(self._db) as database:
            yield Store(database, self._shared)

    def using(self, connection_or_session: Connection | Session) -> "Store":
        """A store whose calls are part of your transaction, on this store's database.

        They commit or roll back with it, and a call that raises undoes only itself.

        After each write, the rows of `planstore.models` that your session has loaded show what it
        did, and keep their unflushed changes.

        Raises:
            InvalidInput: It is no SQLAlchemy connection or session on this kind of database.
            InvalidState: From calls that wait, and from any call if the connection is in
                autocommit mode or, on PostgreSQL, is not at READ COMMITTED.
        """
        return Store(self._db.joining(connection_or_session), self._shared)

    def status(self, project_id: ProjectRef | None = None) -> StatusCounts:
        """Counts of what is under way and what needs a person, in a project or in all.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.optional_project(project_id)
        with self._db.read() as tx:
            return status.counts(tx, project_id)

    def attention(self, project_id: ProjectRef | None = None) -> list[AttentionItem]:
        """All that is stuck, in a project or in all, each with the command that resolves it.

        First come dead and silent workers, overdue claims, paused plans, budgets that stop work,
        paused providers and slowed loops, and then the tasks that need a person or a worker. Plans
        that are done, archived or abandoned are left out.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.optional_project(project_id)
        with self._db.read(snapshot=True) as tx:
            return Survey(tx, project_id).items()

    def check(self, *, repair: bool = False) -> list[Problem]:
        """Look through the whole store, and return what is wrong: nothing, if it is sound.

        With `repair`, mend what follows from other data, as after bulk or raw SQL.

        Stop the workers before a repair. Corruption and cycles are only reported.
        """
        from planstore.core import check

        if validation.flag(repair, "repair"):
            return write_retrying(self._db, check.check, repair=True)
        with self._db.read(snapshot=True) as tx:
            return check.check(tx, repair=False)

    def prune(
        self,
        older_than: datetime | Duration,
        *,
        dry_run: bool = False,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Pruned:
        """Remove what has been over, and untouched, since a time or for a duration.

        It removes plans that are done, failed_partial, archived or abandoned, with their tasks,
        runs and events, and it removes ended workers and sessions. Spend stays, and so does
        whatever a table of yours refers to. If it is cut off, the next call finishes the work.
        `on_progress` gets the number of plans done, and their total.

        A dry run cannot tell what your tables protect, and counts that as removed.

        Raises:
            InvalidInput: `older_than` has no time zone, or is negative.
        """
        from planstore.core import prune

        age = validation.when(older_than, "older_than")
        dry_run = validation.flag(dry_run, "dry_run")
        on_progress = validation.optional_function(on_progress, "on_progress")
        with self._db.read() as tx:
            cutoff = age if isinstance(age, datetime) else tx.now - age
        return prune.prune(self._db, cutoff, dry_run, on_progress)

    def backup(self, directory: str | os.PathLike[str]) -> Path:
        """Write a consistent copy into a folder, as a SQLite file, and return its path.

        To read one, open it with `migrate=False`, or an older one is upgraded.

        Raises:
            StoreUnavailable: The folder cannot be written.
            InvalidState: It is called inside a transaction.
        """
        from planstore.db import backups

        self._db.refuse_waiting("backup")
        folder = files.folder(directory)
        with self._db.read() as tx:
            now = tx.now
        return backups.backup(self._db.backend, folder, Base.metadata, now)

    def copy_to(
        self, target: Target, *, on_progress: Callable[[int, int], object] | None = None
    ) -> int:
        """Copy the whole store, as it is at one moment, into an empty SQLite or PostgreSQL one.

        Ids, tokens and event cursors stay valid. Stop the workers first, or what they do next is
        in the old store only. `on_progress` gets the rows done and their total, which is returned.

        Raises:
            InvalidState: The target holds data, or this is called inside a transaction.
            InvalidInput, SchemaError: As for `open`.
        """
        from planstore.db import backups

        self._db.refuse_waiting("copy_to")
        if target is None:
            raise InvalidInput("copy_to needs a target: a path, a URL or an Engine")
        on_progress = validation.optional_function(on_progress, "on_progress")
        return backups.copy(self._db.backend, target, Base.metadata, on_progress)


def restore(backup: str | os.PathLike[str], target: Target = None) -> Path | None:
    """Put a file from `Store.backup` in the place of a store, however damaged that is.

    A SQLite file is replaced whole, and kept under another name, which is returned. A PostgreSQL
    database must be empty. Never copy a backup over a store by hand: SQLite would apply the old
    store's WAL to it.

    Close your own engines first: an idle one that is not in WAL mode holds no lock, so this cannot
    notice it.

    Raises:
        InvalidInput: `backup` is no file or is the target, or the target is no file or PostgreSQL.
        SchemaError: The backup is damaged, is not a store, or is newer than this planstore.
        InvalidState: A process has the SQLite store open, or the PostgreSQL one holds data.
        StoreUnavailable: The target cannot be reached or written.
    """
    from planstore.db import backups

    return backups.restore(backup, target, Base.metadata)


def database_of(store: Store) -> Database:
    """For `testing`, `ralph` and `integrations`, which run statements. It is not public."""
    return store._db  # noqa: SLF001
