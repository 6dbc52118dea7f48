"""SQLite's write-ahead log: where it is safe to have one, and how it is checkpointed."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from planstore.db.sqlite.file_watch import FileWatch
from planstore.errors import StoreUnavailable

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
