"""Backups: copying every row of a store elsewhere, and putting a copy in a store's place."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Connection,
    Enum,
    LargeBinary,
    MetaData,
    String,
    Table,
    TableClause,
    TypeDecorator,
    column,
    exists,
    func,
    inspect,
    select,
    table,
)
from sqlalchemy.types import TypeEngine

from planstore.db import files, opening, schema
from planstore.db.backend import Backend
from planstore.db.engines import open_backend
from planstore.db.interrupts import raise_if_interrupt
from planstore.db.sqlite.backend import Damaged, SqliteBackend
from planstore.db.sqlite.driver import is_busy, is_damage, leave_wal
from planstore.db.sqlite.own_engine import OwnSqliteBackend
from planstore.db.targets import Target
from planstore.db.types import UtcDateTime
from planstore.errors import InvalidInput, InvalidState, SchemaError, StoreUnavailable

#: Is told how many rows are done, and how many there are.
OnProgress = Callable[[int, int], object]

_MOST_ROWS = 2000
_MOST_BYTES = 16 * 2**20

_SIDECARS = ("-wal", "-shm", "-journal")


def copy(
    source: Backend, target: Target, metadata: MetaData, on_progress: OnProgress | None
) -> int:
    """Copy one snapshot into an empty store, in one transaction. Returns the number of rows."""
    with closing(open_backend(target)) as destination:
        if schema.is_outdated(destination):  # A target that is refused must not be upgraded.
            with destination.translating(), destination.reading() as reader:
                _refuse_unless_empty(destination, reader, metadata)
        opening.ensure_current(destination, migrate=True)
        with source.translating(), source.reading(snapshot=True) as reader:
            tables = metadata.sorted_tables
            total = sum(_count(reader, each) for each in tables)
            done = 0
            with destination.translating(), destination.writing() as writer:
                destination.lock(writer, "copy")
                _refuse_unless_empty(destination, writer, metadata)
                for each in tables:
                    raw = _as_stored(each)
                    for rows in _chunks(source, reader, each):
                        writer.execute(raw.insert(), rows)
                        done += len(rows)
                        if on_progress:
                            on_progress(done, total)
                    if (key := each.autoincrement_column) is not None:
                        with source.translating():
                            highest = reader.scalar(select(func.max(key))) or 0
                            last = max(highest, source.last_number(reader, each))
                        destination.number_after(writer, each, last)
            return total


def backup(source: Backend, folder: Path, metadata: MetaData, moment: datetime) -> Path:
    """Write a SQLite file that gets its name only once it is whole."""
    try:
        with files.draft_in(folder) as draft:
            if isinstance(source, SqliteBackend):
                with source.translating():
                    source.backup(draft)
            else:
                copy(source, draft, metadata, None)
                with closing(sqlite3.connect(draft)) as written:
                    leave_wal(written)
            path = files.create_numbered(folder, f"store-{moment:%Y%m%d-%H%M%S}", ".db")
            return files.move_durably(draft, path)
    except (OSError, sqlite3.Error) as error:
        raise_if_interrupt(error)
        raise StoreUnavailable(f"cannot write a backup into {folder}: {error}") from error


def _refuse_unless_empty(backend: Backend, connection: Connection, metadata: MetaData) -> None:
    present = filter(inspect(connection).has_table, metadata.tables)
    if any(connection.scalar(select(exists().select_from(table(name)))) for name in present):
        raise InvalidState(f"{backend.name} is not empty; copy to a new database")


def _chunks(source: Backend, reader: Connection, each: Table) -> Iterator[list[dict[str, Any]]]:
    raw = _as_stored(each)
    with source.translating():
        size = _rows_per_chunk(reader, raw)
        query = select(raw).order_by(*(raw.c[key.name] for key in each.primary_key))
        with reader.execute(query.execution_options(yield_per=size)) as result:
            for rows in result.partitions():
                yield [row._asdict() for row in rows]


def _rows_per_chunk(reader: Connection, raw: TableClause) -> int:
    """As many as fit in `_MOST_BYTES`, even if each has the longest value of every column."""
    unbounded = [c for c in raw.c if isinstance(c.type, String | LargeBinary)]
    lengths = [func.max(func.length(c)) for c in unbounded]
    # The count keeps the query valid for a table with no such column.
    _, *longest = reader.execute(select(func.count(), *lengths).select_from(raw)).one()
    widest_row = sum(length or 0 for length in longest)
    return max(1, min(_MOST_ROWS, _MOST_BYTES // (widest_row + 1)))


def _count(connection: Connection, each: Table) -> int:
    return connection.execute(select(func.count()).select_from(each)).scalar_one()


def _as_stored(each: Table) -> TableClause:
    """The table with the types that the database has, so that nothing is decoded on the way."""
    return table(each.name, *(column(c.name, _stored_type(c.type)) for c in each.columns))


def _stored_type(type: TypeEngine[Any]) -> TypeEngine[Any]:
    if isinstance(type, TypeDecorator) and not isinstance(type, UtcDateTime):
        return type.impl_instance
    return String() if isinstance(type, Enum) else type


def restore(backup: str | os.PathLike[str], target: Target, metadata: MetaData) -> Path | None:
    """Do what `planstore.restore` says, for a store with these tables."""
    source = files.existing_file(backup, "give the path of a backup")
    with closing(open_backend(target)) as destination, destination.translating():
        if not isinstance(destination, SqliteBackend):
            with tempfile.TemporaryDirectory() as folder, _draft(source, Path(folder)) as draft:
                opening.migrate_copy(draft)
                with closing(open_backend(draft)) as upgraded:
                    copy(upgraded, target, metadata, None)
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
