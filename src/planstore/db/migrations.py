"""Runs the Alembic revisions, for `Store.open` and for the `alembic` command alike."""

import logging
import logging.config
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import alembic
from alembic import command
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.util import CommandError, err
from sqlalchemy import MetaData, TypeDecorator

from planstore.db import live_workers, schema
from planstore.db.backend import VERSION_TABLE, Backend
from planstore.db.engines import open_backend
from planstore.errors import PlanstoreError, SchemaError

# `alembic.context` and `alembic.op` are globals.
_ALEMBIC = threading.Lock()

_logger = logging.getLogger("planstore.migrations")


def upgrade(backend: Backend, revision: str = "head", *, is_copy: bool = False) -> None:
    """Run the revisions that the database lacks, all in one transaction."""
    config = Config(attributes={"backend": backend, "is_copy": is_copy})
    config.set_main_option("script_location", str(schema.SCRIPTS).replace("%", "%%"))
    with _ALEMBIC, _keeping_alembics_globals():
        try:
            command.upgrade(config, revision)
        except CommandError as error:
            raise SchemaError(f"cannot migrate {backend.name}: {error}") from error


@contextmanager
def _keeping_alembics_globals() -> Iterator[None]:
    """Restore `alembic.context` and `op`: our run clears them, and may be inside a host's run."""
    before = [(module, dict(vars(module))) for module in (alembic.context, alembic.op)]
    try:
        yield
    finally:
        for module, names in before:
            vars(module).update(names)


def run_environment(context: EnvironmentContext, metadata: MetaData) -> None:
    """All that `env.py` does."""
    config = context.config
    if backend := config.attributes.get("backend"):
        _run(context, metadata, backend)
        return
    if config.cmd_opts is not None:  # It is the `alembic` command. An application has its own log.
        _set_up_logging(config)
    _refuse_others_revisions(context)
    try:
        with closing(open_backend(_target(context))) as backend, backend.translating():
            if not context.is_offline_mode():
                _logger.info("Using %s", backend.name)
                backend.create()
                schema.stored_revision(backend)
                backend.prepare()
            _run(context, metadata, backend)
    except PlanstoreError as error:
        raise CommandError(str(error)) from error  # Alembic prints these without a traceback.


def refuse_unless_in_checkout(config: Config) -> None:
    """For the template of a new revision. In an installed package, every store would get it."""
    if not config.get_main_option("revision_environment"):
        err("these revisions are planstore's; for your own tables, use `alembic init`")


def _refuse_others_revisions(context: EnvironmentContext) -> None:
    """An application's `version_locations` reaches us from pyproject.toml, or from [DEFAULT]."""
    folders = {Path(each.path).resolve().parent for each in context.script.walk_revisions()}
    if folders != {Path(context.script.dir, "versions").resolve()}:
        raise CommandError(
            "version_locations is not where planstore's revisions are; in its section, add "
            "`version_locations = planstore:alembic/versions` and `path_separator = newline`"
        )


def _set_up_logging(config: Config) -> None:
    if config.config_file_name and config.file_config.has_section("formatters"):
        logging.config.fileConfig(config.config_file_name, disable_existing_loggers=False)
    else:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("alembic.runtime.migration").setLevel(logging.INFO)
    _logger.setLevel(logging.getLogger("alembic.runtime.migration").getEffectiveLevel())


def _target(context: EnvironmentContext) -> str | None:
    """The database that the command is for, or None for the default store."""
    ini, section = context.config.file_config, context.config.config_ini_section
    return (
        context.get_x_argument(as_dictionary=True).get("url")
        or ini.get(section, "sqlalchemy.url", fallback=None)
        or os.environ.get("PLANSTORE_URL")
        or ini.get("alembic", "sqlalchemy.url", fallback=None)  # The application's own section.
    )


def _run(context: EnvironmentContext, metadata: MetaData, backend: Backend) -> None:
    options: dict[str, Any] = {
        "target_metadata": metadata,
        "version_table": VERSION_TABLE,
        "transactional_ddl": True,
        "render_as_batch": True,
        "include_name": _is_ours,
        "render_item": _render_plain_type,
        "process_revision_directives": _number_revision,
    }
    if context.is_offline_mode():
        context.configure(dialect_name=backend.engine.dialect.name, literal_binds=True, **options)
        with context.begin_transaction():
            context.run_migrations()
        return
    # Alembic reads the revision under this lock, so the loser of a race finds nothing to do.
    with backend.migrating() as connection:
        context.configure(connection=connection, **options)
        revision = context.get_context().get_current_revision()
        if (
            revision
            and _will_leave(context, revision)
            and not context.config.attributes.get("is_copy")
        ):
            live_workers.refuse_if_any(backend, connection)
            if backup := backend.back_up_before_migrating(revision):
                _logger.info("Backed up to %s", backup)
        context.run_migrations()


def _will_leave(context: EnvironmentContext, revision: str) -> bool:
    try:
        return context.get_revision_argument() not in (revision, (revision,))
    except KeyError:  # A command such as `current` or `check` has no destination.
        return False


def _is_ours(name: str | None, kind: str, parents: object) -> bool:
    return kind != "table" or (name or "").startswith("planstore_")


def _render_plain_type(kind: str, item: Any, context: object) -> str | Literal[False]:
    """Keep our classes out of revisions, which must not change when the package does."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl_instance!r}"
    if kind == "type" and getattr(item, "enum_class", None):
        return f"sa.String({item.length})"
    return False


def _number_revision(context: Any, heads: object, scripts: list[Any]) -> None:
    scripts[0].rev_id = f"{sum(1 for _ in context.script.walk_revisions()) + 1:04}"
