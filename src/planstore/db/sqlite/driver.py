"""Waiting for locks, copying and reading errors, on connections of `sqlite3` itself."""

import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from sqlalchemy.exc import OperationalError

from planstore.db import files

T = TypeVar("T")

#: The seconds for which SQLite may wait by itself, before `wait_for_lock` has it try again.
LOCK_WAIT_SLICE = 0.25
_PAGES_AT_ONCE = 4096


def wait_for_lock(attempt: Callable[[], T], seconds: float) -> T:
    """Repeat a call while the database is locked. Ctrl-C cannot interrupt SQLite's own waiting."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except (sqlite3.OperationalError, OperationalError) as error:
            if not is_busy(error) or time.monotonic() >= deadline:
                raise
        time.sleep(0.001)  # Some statements fail at once, without any waiting of their own.


def copy_pages(source: sqlite3.Connection, copy: sqlite3.Connection) -> None:
    """Copy a database on which a transaction has begun, in steps that Ctrl-C can come between."""
    take_read_lock(source)  # `backup` itself would wait for a lock for ever.
    source.backup(copy, pages=_PAGES_AT_ONCE, progress=lambda *_: None)


def set_pragmas(driver: sqlite3.Connection, values: Mapping[str, object]) -> None:
    """Change settings of the connection."""
    for name, value in values.items():
        driver.execute(f"PRAGMA {name} = {value}").fetchall()


def take_read_lock(driver: sqlite3.Connection) -> None:
    """Have the open transaction start reading."""
    driver.execute("SELECT count(*) FROM sqlite_master").fetchall()


def leave_wal(driver: sqlite3.Connection) -> None:
    """Make the database one file, which needs no WAL beside it to be read."""
    driver.execute("PRAGMA fullfsync = ON")
    driver.execute("PRAGMA journal_mode = DELETE")


def needs_a_wal_it_cannot_make(database: Path) -> bool:
    """Whether the file is in WAL mode, idle, and in a folder that we cannot write."""
    if not files.is_idle_in_read_only_folder(database):
        return False
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            take_read_lock(probe)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        return result_code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
    return False


def is_damage(error: BaseException) -> bool:
    """Whether an error of the driver's says that the file is corrupt, or no database at all."""
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return isinstance(error, UnicodeDecodeError) or result_code(error) in codes


def is_busy(error: BaseException) -> bool:
    """Whether an error, SQLAlchemy's or the driver's, says that the database is locked."""
    return result_code(getattr(error, "orig", error)) == sqlite3.SQLITE_BUSY


def result_code(error: BaseException) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
