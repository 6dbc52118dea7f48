"""Another program's database is refused at every way in, and left as it was."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from planstore import SchemaError, Store, database_url, migrate, restore
from planstore.db import schema

from support import ralph


@pytest.fixture
def path(tmp_path):
    ralph.write(tmp_path / "ralph.db").close()
    return tmp_path / "ralph.db"


def alembic_upgrade(path):
    config = Config()
    config.set_main_option("script_location", str(schema.SCRIPTS))
    config.set_main_option("sqlalchemy.url", database_url(path).replace("%", "%%"))
    command.upgrade(config, "head")


def restore_from(path):
    restore(path, path.with_name("store.db"))


@pytest.mark.parametrize("way_in", [Store.open, migrate, alembic_upgrade, restore_from])
def test_a_ralph_database_is_refused(path, way_in):
    before = path.read_bytes()
    with pytest.raises((SchemaError, CommandError)) as refusal:
        way_in(path)
    assert str(refusal.value) == (
        f"{path} is a Ralph database; open a store elsewhere and import it, with "
        "`planstore db import-ralph` or planstore.ralph.import_database()"
    )
    assert path.read_bytes() == before


def test_an_application_with_the_same_table_names_is_given_a_store(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 0")
    with Store.open(path) as store:
        assert store.check() == []
