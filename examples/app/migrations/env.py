"""The application's own history. planstore's is the section [planstore] of alembic.ini."""

import os

from alembic import context
from sqlalchemy import NullPool, create_engine

from helpdesk.models import Base


def is_ours(name, kind, parents):
    """Or autogenerate would drop planstore's tables, which it does not find in our models."""
    return not (kind == "table" and name.startswith("planstore_"))


url = os.environ.get("PLANSTORE_URL") or context.config.get_main_option("sqlalchemy.url")
options = {"target_metadata": Base.metadata, "include_name": is_ours, "render_as_batch": True}


def run(**how):
    context.configure(**how, **options)
    with context.begin_transaction():
        context.run_migrations()


if context.is_offline_mode():
    run(url=url, literal_binds=True)
else:
    with create_engine(url, poolclass=NullPool).connect() as connection:
        run(connection=connection)
