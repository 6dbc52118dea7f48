"""Notices when the files that SQLite has open are no longer the ones at their paths.

SQLite goes on writing to a deleted file, and reports success.
"""

import os
from collections.abc import Callable
from pathlib import Path

from planstore.errors import StoreUnavailable

Measure = Callable[[str], object]


class FileWatch:
    """What some files were like when they were opened."""

    def __init__(self) -> None:
        # Replaced and never changed, so that other threads can check without a lock.
        self._expected: dict[str, tuple[Measure, object]] = {}

    def expect_same_file(self, path: Path) -> None:
        """From now on, the file must be neither deleted nor replaced."""
        if str(path) not in self._expected and path.exists():
            self._expect_unchanged(str(path), _identity)

    def expect_no_writes(self, database: Path) -> None:
        """From now on, nobody may write to the database, since we would not see it."""
        self._expect_unchanged(str(database), _version)
        self._expect_unchanged(f"{database}-wal", _size)

    def expect_no_wal(self, database: Path) -> None:
        """From now on, nobody may give the database a WAL, which we could not safely share."""
        self._expected = self._expected | {f"{database}-wal": (os.path.exists, False)}

    def forget(self, path: Path) -> None:
        """Stop watching a file."""
        self._expected = {
            name: entry for name, entry in self._expected.items() if name != str(path)
        }

    def check(self) -> None:
        """Raise `StoreUnavailable` unless every file is as expected."""
        for path, (measure, expected) in self._expected.items():
            # Meanwhile, another thread may have forgotten the WAL and let SQLite delete it.
            if measure(path) != expected and path in self._expected:
                raise StoreUnavailable(f"{path} {_CHANGES.get(measure, _WRITTEN_TO)}")

    def _expect_unchanged(self, path: str, measure: Measure) -> None:
        self._expected = self._expected | {path: (measure, measure(path))}


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _identity(path: str) -> object:
    status = _stat(path)
    return (status.st_dev, status.st_ino) if status else None


def _version(path: str) -> object:
    status = _stat(path)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None


def _size(path: str) -> int:
    status = _stat(path)
    return status.st_size if status else 0


_WRITTEN_TO = "was written to while the store was open; open the store again"
_CHANGES: dict[Measure, str] = {
    _identity: "was moved, deleted or replaced while the store was open; open the store again",
    os.path.exists: (
        "was made by a process for which the file is local, and here it is on a network; open it "
        "from one side only, or use PostgreSQL"
    ),
}
