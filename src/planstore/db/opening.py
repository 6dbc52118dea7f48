"""Reads an older store that cannot be written, such as a backup on a read-only disk."""

import os
import shutil
import tempfile
import weakref
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

from planstore.db import schema
from planstore.db.backend import Backend
from planstore.db.engines import DEFAULT_BUSY_TIMEOUT
from planstore.db.sqlite.own_engine import OwnSqliteBackend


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


def if_needed(backend: Backend) -> Backend:
    """The backend itself, unless it needs an upgrade that it cannot be given."""
    if not (isinstance(backend, OwnSqliteBackend) and backend.file and backend.is_read_only):
        return backend
    if not schema.is_outdated(backend):
        return backend
    with closing(backend), backend.translating():
        copy = Path(tempfile.mkdtemp(prefix="planstore-"), "store.db")
        try:
            backend.backup(copy)
            schema.migrate_copy(copy)
        except BaseException:
            shutil.rmtree(copy.parent)
            raise
        return UpgradedCopy(copy, of=backend.file)
