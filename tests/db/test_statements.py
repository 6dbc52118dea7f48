"""What mypy and precompiling take on trust of the statements and the models."""

import importlib
import pkgutil
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from sqlalchemy import Column, Integer, MetaData, Table, bindparam, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import InvalidRequestError

from planstore import core
from planstore.db.channel import Precompiled
from planstore.db.statements import Query, _Statement, column_names
from planstore.models import Base

from support.commands import ROOT


def statements(kind):
    for found in pkgutil.walk_packages(core.__path__, "planstore.core."):
        for name, value in vars(importlib.import_module(found.name)).items():
            for each in value.values() if isinstance(value, dict) else [value]:
                if isinstance(each, kind):
                    yield f"{found.name}.{name}", each


def test_every_query_returns_the_columns_of_its_row():
    found = dict(statements(Query))
    assert len(found) > 100
    for name, query in found.items():
        columns = [column.key for column in query.form().exported_columns]
        if fields := column_names(query.row_type):
            assert columns == fields, name
        else:
            assert len(columns) == 1, name


DIALECTS = [sqlite.dialect(), postgresql.psycopg.dialect()]


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_every_statement_and_model_can_be_precompiled(dialect):
    for _, statement in statements(_Statement):
        for form in (statement.form(), statement.form(*statement._lists, *statement._limits)):
            Precompiled(form, tuple(statement._keys.values()), dialect)
    for table in Base.metadata.tables.values():
        keys = tuple(column.key for column in table.primary_key if column.default is None)
        Precompiled(insert(table), keys, dialect)  # The other columns get their defaults.
        Precompiled(update(table), (table.columns[0].key,), dialect)


def table_with(**options):
    return Table("t", MetaData(), Column("a", Integer), Column("b", Integer, **options))


@pytest.mark.parametrize(
    "statement",
    [
        update(table_with(onupdate=1)),
        insert(table_with(default=lambda context: 1)),
        select(table_with().c.a.in_([1, 2])),
        select(bindparam("x", 1, literal_execute=True)),
        select(bindparam("x", callable_=lambda: 1)),
        select(bindparam("x (y)", 1)),
    ],
)
def test_what_precompiling_would_get_wrong_is_refused(statement):
    for dialect in DIALECTS:
        with pytest.raises(InvalidRequestError, match="precompiled statement cannot"):
            Precompiled(statement, ("a",), dialect)


@pytest.mark.parametrize("name", ["sqlalchemy", "psycopg"])
def test_a_package_whose_internals_we_use_is_bounded_by_the_versions_tested(name):
    """`make test` installs the newest that is allowed, and `make test-versions` the lowest."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["postgres"]
    )
    (bounds,) = ({s.operator: s.version for s in r.specifier} for r in declared if r.name == name)
    tested = Version(version(name))
    assert bounds.keys() == {">=", "<"}
    assert str(tested) == bounds[">="] or f"{tested.major}.{tested.minor + 1}" == bounds["<"]
