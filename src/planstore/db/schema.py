"""Whether a database has today's schema, found out without importing Alembic."""

import functools
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, String, column, inspect, select, table

from planstore import foreign_databases
from planstore.db.backend import VERSION_TABLE, Backend
from planstore.db.engines import open_backend
from planstore.db.targets import Target
from planstore.errors import SchemaError

#: What `script_location = planstore:alembic` names.
SCRIPTS = Path(__file__).resolve().parents[1] / "alembic"

REVISION = select(table(VERSION_TABLE, column("version_num", String)))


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
    tables = inspect(connection).get_table_names()
    if reason := foreign_databases.reason_to_refuse(tables, backend.user_version(connection)):
        raise SchemaError(f"{backend.name} {reason}")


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


def ensure_current(backend: Backend, *, migrate: bool, is_copy: bool = False) -> None:
    """Bring the database to the latest revision, or raise `SchemaError`.

    If it `is_copy`, made just now for our own use, it needs no backup and has no workers.
    """
    with backend.translating():
        if migrate:
            backend.create()
        found, latest = stored_revision(backend), revisions()[-1]
        if found is not None and found not in revisions():
            raise SchemaError(
                f"{backend.name} is at revision {found!r}, which is newer than this planstore "
                f"(revision {latest}); upgrade the planstore package"
            )
        if found != latest and not migrate:
            state = f"is at revision {found}, not {latest}" if found else "holds no store"
            raise SchemaError(
                f"{backend.name} {state}; run `planstore db upgrade` or `alembic upgrade head`, "
                "or call planstore.migrate()"
            )
        backend.prepare()
        if found != latest:
            from planstore.db import migrations

            migrations.upgrade(backend, is_copy=is_copy)


def migrate(target: Target = None) -> None:
    """Create the store at `target`, or bring it to the latest revision. Processes may race.

    A SQLite file such as `store.db` is first copied to `store-revision-0010.db`, by its revision.

    Raises:
        InvalidInput: `target` names no database that planstore runs on.
        SchemaError: The database is newer than this planstore, is not a database, or needs an
            upgrade while attached workers still run.
        StoreBusy, StoreUnavailable: It is locked, or cannot be reached or written.
    """
    with closing(open_backend(target)) as backend:
        ensure_current(backend, migrate=True)


def migrate_copy(file: Path) -> None:
    """Upgrade a copy that we have just made for our own use."""
    with closing(open_backend(file)) as backend:
        ensure_current(backend, migrate=True, is_copy=True)
