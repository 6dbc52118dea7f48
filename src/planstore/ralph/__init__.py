"""Imports the database of radioactive-ralph's store."""

import os
from collections.abc import Callable

from planstore.db.retrying import retrying
from planstore.ralph.importer import Importer, ImportReport
from planstore.ralph.source import open_source
from planstore.records import validation
from planstore.store import Store, database_of

__all__ = ["ImportReport", "import_database"]


def import_database(
    store: Store,
    path: str | os.PathLike[str],
    *,
    on_progress: Callable[[int, int], object] | None = None,
) -> ImportReport:
    """Copy a Ralph database into the store, in one transaction. The file is only read.

    Projects that were imported before are passed over, so a repeat changes nothing. `on_progress`
    gets the rows done and their total.

    Raises:
        InvalidInput: There is no such file, or it holds something that a store cannot.
        SchemaError: It is not a Ralph database of `user_version` 1 to 5.
        DependencyCycle: One of its plans has a cycle.
        StoreBusy: The file is locked.
    """
    database = database_of(validation.instance(store, Store, "store"))
    on_progress = validation.optional_function(on_progress, "on_progress")

    def write() -> ImportReport:
        with open_source(path, on_progress) as source, database.write(brief=False) as tx:
            return Importer(tx, source).run()

    return retrying(database, write)
