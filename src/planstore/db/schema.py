"""Which revision a database has, found out without importing Alembic."""

import functools
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection, String, column, inspect, select, table

from planstore.db.backend import VERSION_TABLE, Backend
from planstore.errors import SchemaError

#: What `script_location = planstore:alembic` names.
SCRIPTS = Path(__file__).resolve().parents[1] / "alembic"

REVISION = select(table(VERSION_TABLE, column("version_num", String)))

#: Tables that every version of radioactive-ralph's store has.
_RALPH_TABLES = frozenset(
    {"projects", "project_identifiers", "plans", "tasks", "task_deps", "events"}
)


@functools.cache
def revisions() -> list[str]:
    """Every revision, oldest first. Their files are numbered, which spares us reading them."""
    return sorted(path.name.partition("_")[0] for path in SCRIPTS.glob("versions/[0-9]*.py"))


def current_revision(connection: Connection) -> str | None:
    """The database's revision, or None if it has no planstore tables."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(REVISION)


def stored_revision(backend: Backend) -> str | None:
    """The revision of the backend's database, which is not created by asking."""
    with backend.translating():
        if not backend.exists():
            return None
        with backend.reading(snapshot=True) as connection:
            if (revision := current_revision(connection)) is None:
                _refuse_if_foreign(backend, connection)
            return revision


def _refuse_if_foreign(backend: Backend, connection: Connection) -> None:
    # An application may have tables of the same names, but Ralph also sets `user_version`.
    if backend.user_version(connection) and has_ralph_tables(inspect(connection).get_table_names()):
        raise SchemaError(
            f"{backend.name} is a Ralph database; open a store elsewhere and import it, with "
            "`planstore db import-ralph` or planstore.ralph.import_database()"
        )


def is_outdated(backend: Backend) -> bool:
    """Whether the database holds a store of an earlier revision."""
    return stored_revision(backend) in revisions()[:-1]


def refuse_if_changed(backend: Backend, revision: str | None) -> None:
    """Raise `SchemaError` unless this, which a call has just read, is the latest revision."""
    if revision != revisions()[-1]:
        raise SchemaError(
            f"{backend.name} has been migrated from revision {revisions()[-1]} to {revision} since "
            "it was opened; start this process again, with the planstore that migrated it"
        )


def has_ralph_tables(table_names: Iterable[str]) -> bool:
    """Whether Ralph's tables are among these."""
    return _RALPH_TABLES.issubset(table_names)
