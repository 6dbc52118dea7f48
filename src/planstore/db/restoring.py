"""Puts a backup in a store's place."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import MetaData

from planstore.db import backups, files, schema
from planstore.db.engines import open_backend
from planstore.db.sqlite.backend import Damaged, SqliteBackend
from planstore.db.sqlite.driver import is_busy, is_damage
from planstore.db.sqlite.own_engine import OwnSqliteBackend
from planstore.db.targets import Target
from planstore.errors import InvalidInput, InvalidState, SchemaError, StoreUnavailable

_SIDECARS = ("-wal", "-shm", "-journal")


def restore(backup: str | os.PathLike[str], target: Target, metadata: MetaData) -> Path | None:
    """Do what `planstore.restore` says, for a store with these tables."""
    source = files.existing_file(backup, "give the path of a backup")
    with closing(open_backend(target)) as destination, destination.translating():
        if not isinstance(destination, SqliteBackend):
            with tempfile.TemporaryDirectory() as folder, _draft(source, Path(folder)) as draft:
                schema.migrate_copy(draft)
                with closing(open_backend(draft)) as upgraded:
                    backups.copy(upgraded, target, metadata, None)
            return None
        if not isinstance(destination, OwnSqliteBackend) or destination.file is None:
            raise InvalidInput("a SQLite store is restored by its path or URL")
        file = destination.file.resolve()
        if file == source or file.is_dir():
            raise InvalidInput(f"{file} is the backup itself, or a folder; give the store's path")
        if destination.is_read_only:  # We could not lock it, and so not tell if it is in use.
            raise StoreUnavailable(f"{file} is not writable; restore it as its owner")
        with _draft(source, file.parent) as draft, _locked(file):
            _inherit_access(draft, file)
            kept = _set_aside(file)
            files.move_durably(draft, file)
        return kept


@contextmanager
def _draft(backup: Path, folder: Path) -> Iterator[Path]:
    """A copy of the backup that has been checked."""
    with files.draft_in(folder) as draft:
        with closing(open_backend(backup)) as source, source.translating():
            assert isinstance(source, SqliteBackend)
            try:
                revision = schema.stored_revision(source)
                source.backup(draft)
                with closing(sqlite3.connect(draft)) as copy:
                    (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
            except (sqlite3.DatabaseError, Damaged) as error:
                verdict = str(error.__cause__ or error)
        if verdict != "ok":
            raise SchemaError(f"{backup} is damaged ({verdict}); try another backup")
        if revision not in schema.revisions():
            fault = "is newer than this planstore" if revision else "holds no store"
            raise SchemaError(f"{backup} {fault}")
        yield draft


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """Keep everyone out of the file. With a WAL, that fails if anyone so much as has it open."""
    if not file.exists():
        yield
        return
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA locking_mode = EXCLUSIVE")
            lock.execute("BEGIN EXCLUSIVE")
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if is_busy(error):
                raise InvalidState(f"{file} is in use; stop all that has it open first") from None
            if not is_damage(error):
                raise
        if os.name == "nt":  # Windows renames no file that is open.
            lock.close()
        yield


def _inherit_access(draft: Path, file: Path) -> None:
    """Let those who could use the old file use the new one, as after `sudo`."""
    if file.exists():
        shutil.copymode(file, draft)
        if os.name == "posix":
            with suppress(PermissionError):
                os.chown(draft, file.stat().st_uid, file.stat().st_gid)


def _set_aside(file: Path) -> Path | None:
    """Rename a database with the files that belong to it, so that it can still be opened."""
    sidecars = [suffix for suffix in _SIDECARS if Path(f"{file}{suffix}").exists()]
    if not sidecars and not file.exists():
        return None
    stem = f"{file.stem}-replaced-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    kept = files.create_numbered(file.parent, stem, file.suffix)
    for suffix in sidecars:
        Path(f"{file}{suffix}").replace(f"{kept}{suffix}")
    if not file.exists():
        return None
    file.replace(kept)  # It goes last: a new database must never meet the old WAL.
    return kept
