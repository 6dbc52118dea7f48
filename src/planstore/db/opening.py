"""Brings a database to the latest revision, or a private copy if it cannot be written."""

import os
import shutil
import tempfile
import weakref
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

from planstore.db import schema
from planstore.db.backend import Backend
from planstore.db.engines import DEFAULT_BUSY_TIMEOUT, open_backend
from planstore.db.sqlite.own_engine import OwnSqliteBackend
from planstore.db.targets import Target
from planstore.errors import SchemaError
from planstore.records import DatabaseInfo


class UpgradedCopy(OwnSqliteBackend):
    """A private copy at the latest revision, which refuses writes as its original does."""

    def __init__(self, copy: Path, of: Path) -> None:
        url = URL.create("sqlite", database=copy.as_uri(), query={"mode": "ro", "uri": "true"})
        super().__init__(url, synchronous="NORMAL", busy_timeout=DEFAULT_BUSY_TIMEOUT)
        self.name = str(of)
        self.watch.expect_no_writes(of.resolve())
        self._remove_copy = weakref.finalize(self, _remove, copy.parent, os.getpid())

    def close(self) -> None:
        super().close()
        self._remove_copy()


def _remove(folder: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child leaves it to its parent.
        shutil.rmtree(folder, ignore_errors=True)


def upgraded_copy_if_needed(backend: Backend) -> Backend:
    """The backend itself, unless it needs an upgrade that it cannot be given."""
    if not (isinstance(backend, OwnSqliteBackend) and backend.file and backend.is_read_only):
        return backend
    if not schema.is_outdated(backend):
        return backend
    with closing(backend), backend.translating():
        copy = Path(tempfile.mkdtemp(prefix="planstore-"), "store.db")
        try:
            backend.backup(copy)
            migrate_copy(copy)
        except BaseException:
            shutil.rmtree(copy.parent)
            raise
        return UpgradedCopy(copy, of=backend.file)


def ensure_current(backend: Backend, *, migrate: bool, is_copy: bool = False) -> None:
    """Bring the database to the latest revision, or raise `SchemaError`.

    If it `is_copy`, made just now for our own use, it needs no backup and has no workers.
    """
    with backend.translating():
        if migrate:
            backend.create()
        found, latest = schema.stored_revision(backend), schema.revisions()[-1]
        if found is not None and found not in schema.revisions():
            raise SchemaError(
                f"{backend.name} is at revision {found!r}, which is newer than this planstore "
                f"(revision {latest}); upgrade the planstore package"
            )
        if found != latest and not migrate:
            state = f"is at revision {found}, not {latest}" if found else "holds no store"
            raise SchemaError(
                f"{backend.name} {state}; run `planstore db upgrade` or `alembic upgrade head`, "
                "or call planstore.migrate()"
            )
        backend.prepare()
        if found != latest:
            from planstore.db import migrations

            migrations.upgrade(backend, is_copy=is_copy)


def migrate(target: Target = None) -> None:
    """Create the store at `target`, or bring it to the latest revision. Processes may race.

    A SQLite file such as `store.db` is first copied to `store-revision-0010.db`, by its revision.

    Raises:
        InvalidInput: `target` names no database that planstore runs on.
        SchemaError: The database is newer than this planstore, is not a database, or needs an
            upgrade while attached workers still run.
        StoreBusy, StoreUnavailable: It is locked, or cannot be reached or written.
    """
    with closing(open_backend(target)) as backend:
        ensure_current(backend, migrate=True)


def migrate_copy(file: Path) -> None:
    """Upgrade a copy that we have just made for our own use."""
    with closing(open_backend(file)) as backend:
        ensure_current(backend, migrate=True, is_copy=True)


def describe(target: Target = None) -> DatabaseInfo:
    """Say which database a target names, and at which revision it is. It changes nothing.

    Raises:
        InvalidInput: `target` names no database that planstore runs on.
        SchemaError: It is not a database, or is another program's.
        StoreBusy, StoreUnavailable: It is locked, or cannot be reached.
    """
    with closing(open_backend(target)) as backend, backend.translating():
        notes = []
        if revision := schema.stored_revision(backend):
            with backend.reading(snapshot=True) as connection:
                notes = backend.notes(connection)
        return DatabaseInfo(backend.name, revision, schema.revisions()[-1], tuple(notes))
