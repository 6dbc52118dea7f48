"""Database files that only their owner can read."""

import itertools
import os
import threading
from datetime import datetime
from pathlib import Path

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


def publish_backup(draft: Path, moment: datetime) -> Path:
    """Give a finished backup the first free name for its time."""
    for number in itertools.count(1):
        suffix = f"-{number}" if number > 1 else ""
        path = draft.with_name(f"store-{moment:%Y%m%d-%H%M%S}{suffix}.db")
        if create_private(path):
            break
    return draft.replace(path)
