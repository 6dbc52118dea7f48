"""Puts a backup in a store's place."""

import os
from pathlib import Path

from planstore.db import restoring
from planstore.db.targets import Target
from planstore.models import Base


def restore(backup: str | os.PathLike[str], target: Target = None) -> Path | None:
    """Put a file from `Store.backup` in the place of a store, however damaged that is.

    A SQLite file is replaced whole, and kept under another name, which is returned. A PostgreSQL
    database must be empty. Never copy a backup over a store by hand: SQLite would apply the old
    store's WAL to it.

    Raises:
        InvalidInput: `backup` is no file or is the target, or the target is no file or PostgreSQL.
        SchemaError: The backup is damaged, is not a store, or is newer than this planstore.
        InvalidState: A process has the SQLite store open, or the PostgreSQL one holds data.
        StoreUnavailable: The target cannot be reached or written.
    """
    return restoring.restore(backup, target, Base.metadata)
