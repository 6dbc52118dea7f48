"""SQLite's write-ahead log: where it is safe, how it is checkpointed, and a watch on its files."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from planstore.errors import StoreUnavailable

Measure = Callable[[str], object]

#: A WAL that has outgrown this many bytes is checkpointed, and then cut back to them.
WAL_LIMIT = 4 * 2**20
#: The pragmas of a connection that leaves its checkpoints to a `Checkpointer`.
NO_AUTOMATIC_CHECKPOINTS = {"wal_autocheckpoint": 0, "journal_size_limit": WAL_LIMIT}

#: While a reader holds a checkpoint back, the WAL grows by this much between two tries.
_GROWTH_BETWEEN_TRIES = WAL_LIMIT // 16

#: As Linux, macOS and the BSDs name them. A virtual machine's shared folders are among them.
_NETWORK_FILE_SYSTEMS = frozenset(
    "9p afpfs afs beegfs ceph ceph-fuse cifs davfs gcsfuse glusterfs gpfs gvfsd-fuse juicefs "  # noqa: SIM905
    "lustre nfs nfs4 prl_fs rclone s3fs smb3 smbfs sshfs vboxsf virtiofs vmhgfs-fuse webdav".split()
)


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


class Checkpointer:
    """Checkpoints a WAL while it holds the write lock.

    SQLite's automatic checkpoints take no write lock. If another connection's commit restarts the
    WAL just as one begins, a SQLite with the WAL-reset bug marks pages as copied that never were.
    """

    def __init__(self, database: Path, watch: FileWatch) -> None:
        self._watch = watch
        self._uri = f"{database.resolve().as_uri()}?mode=rw"
        self._wal = str(wal_files_of(database)[0])
        self._size_at_last_try = 0

    def run_if_due(self) -> None:
        """Call this after a commit. It waits for nobody, and leaves an error to the next commit."""
        with suppress(FileNotFoundError, sqlite3.Error, StoreUnavailable):
            size = os.stat(self._wal).st_size
            if size > WAL_LIMIT and not 0 <= size - self._size_at_last_try < _GROWTH_BETWEEN_TRIES:
                self._watch.check()  # New connections must open the same files.
                self._checkpoint()
                self._size_at_last_try = size

    def _checkpoint(self) -> None:
        # Two connections, since one cannot checkpoint inside its own transaction.
        with self._connect() as lock, self._connect() as copier:
            lock.execute("BEGIN IMMEDIATE")
            copier.execute("PRAGMA checkpoint_fullfsync = ON")
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self._uri, uri=True, timeout=0, isolation_level=None))


class ObservedConnection(sqlite3.Connection):
    """Calls `after_write` once it has committed changes, whoever has borrowed it."""

    after_write: Callable[[], None]
    _changes_reported = 0

    def commit(self) -> None:
        super().commit()
        self._report_changes()

    def cursor(self, *given: Any, **named: Any) -> Any:
        self._report_changes()  # In autocommit mode, `commit` is never called.
        return super().cursor(*given, **named)

    def _report_changes(self) -> None:
        if self.total_changes != self._changes_reported and not self.in_transaction:
            self._changes_reported = self.total_changes
            self.after_write()


def wal_files_of(database: Path) -> list[Path]:
    """The two files that SQLite keeps beside a database in WAL mode while it is open."""
    return [Path(f"{database.resolve()}-{kind}") for kind in ("wal", "shm")]


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """Whether this SQLite's automatic checkpoints can corrupt a file that two connections write."""
    has_backport = (3, 44, 6) <= version < (3, 45) or (3, 50, 7) <= version < (3, 51)
    return version < (3, 51, 3) and not has_backport


def is_on_a_network(database: Path) -> bool:
    """Whether other machines may open the file. They would not share the memory of a WAL."""
    path = database.resolve()
    if path.drive.startswith("\\\\"):  # On Windows, a mapped drive resolves to its share.
        return True
    try:
        mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    except FileNotFoundError:  # A sandbox may have no /proc.
        return False
    kind = next((mounts[folder] for folder in (path, *path.parents) if folder in mounts), "")
    return kind.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS
