"""Other programs' databases, which must not be given a store.

It imports nothing of ours, so that both `db` and `ralph` can use it.
"""

from collections.abc import Iterable

#: Tables that every version of radioactive-ralph's store has.
_RALPH_TABLES = frozenset(
    {"projects", "project_identifiers", "plans", "tasks", "task_deps", "events"}
)


def has_ralph_tables(table_names: Iterable[str]) -> bool:
    """Whether Ralph's tables are among these."""
    return _RALPH_TABLES.issubset(table_names)


def reason_to_refuse(table_names: Iterable[str], user_version: int) -> str | None:
    """What to say of a database that is another program's, after its name. None if it is not."""
    # An application may have tables of the same names, but Ralph also sets `user_version`.
    if user_version and has_ralph_tables(table_names):
        return (
            "is a Ralph database; open a store elsewhere and import it, with "
            "`planstore db import-ralph` or planstore.ralph.import_database()"
        )
    return None
