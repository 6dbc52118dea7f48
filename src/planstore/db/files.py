"""Database files that only their owner can read."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from planstore.db.interrupts import raise_if_interrupt
from planstore.errors import InvalidInput

# Closing any descriptor of a file drops all of the process's POSIX locks on it. So no thread may
# connect to a new file until the descriptor that created it is closed.
_CREATING = threading.Lock()


def folder(name: object) -> Path:
    """The absolute path of a folder that a caller names."""
    path = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(path, str) or not path or "\0" in path:
        raise InvalidInput("directory must be the path of a folder")
    return Path(os.path.expanduser(path)).absolute()


def existing_file(name: object, advice: str) -> Path:
    """The real path of a file that a caller names."""
    if not isinstance(name, str | os.PathLike) or not os.path.isfile(os.path.expanduser(name)):
        may_hold_password = "@" in str(name) or "=" in str(name)
        shown = "that" if may_hold_password else repr(str(name))
        raise InvalidInput(f"{shown} is not a file; {advice}")
    return Path(os.fsdecode(name)).expanduser().resolve()


def has_journal(database: Path) -> bool:
    """Whether a database is in use, or was left by a crash."""
    return any(os.path.exists(f"{database}-{kind}") for kind in ("wal", "journal"))


def is_read_only(database: Path) -> bool:
    """Whether the file is there, and we cannot write to it."""
    if not os.path.isfile(database):
        return False
    return not _can_write(database) or is_idle_in_read_only_folder(database)


def is_idle_in_read_only_folder(database: Path) -> bool:
    """Whether the file has no journal, and we could not give it one."""
    real = Path(os.path.realpath(database))
    return os.path.isfile(real) and not _can_write(real.parent) and not has_journal(real)


def _can_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def create_private(path: Path) -> bool:
    """Create an empty file and its folders. False if the file was there."""
    with _CREATING:
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
        try:
            os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            return False
        return True


def create_numbered(folder: Path, stem: str, suffix: str) -> Path:
    """Create an empty file under the first free name, with `-2` and so on after the stem."""
    path, number = folder / f"{stem}{suffix}", 1
    while not create_private(path):
        number += 1
        path = folder / f"{stem}-{number}{suffix}"
    return path


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A hidden, empty file, which is removed unless the block moves it."""
    draft = folder / f".store-{uuid.uuid4().hex}.partial"
    create_private(draft)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def move_durably(draft: Path, path: Path) -> Path:
    """Give a finished file its name, in a way that outlasts a power cut where that can be done."""
    draft.replace(path)
    try:
        _sync_folder(path.parent)
    except OSError as error:  # Not every system can sync a folder.
        raise_if_interrupt(error)
    return path


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
