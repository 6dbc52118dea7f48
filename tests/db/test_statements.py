"""What mypy takes on trust: that each query's columns are those of its row."""

import importlib
import pkgutil

from planstore import core, maintenance
from planstore.db.statements import Query, column_names


def queries():
    for package in (core, maintenance):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, value in vars(importlib.import_module(found.name)).items():
                for each in value.values() if isinstance(value, dict) else [value]:
                    if isinstance(each, Query):
                        yield f"{found.name}.{name}", each


def test_every_query_returns_the_columns_of_its_row():
    found = dict(queries())
    assert len(found) > 100
    for name, query in found.items():
        columns = [column.key for column in query.form().exported_columns]
        if fields := column_names(query.row_type):
            assert columns == fields, name
        else:
            assert len(columns) == 1, name
