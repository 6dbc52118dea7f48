"""Our own engines run precompiled statements, and a lent one runs them as SQLAlchemy does."""

import itertools
import logging

from sqlalchemy import create_engine

from planstore import Store

from support.filled import fill, rows
from support.postgres import engine_url


def test_every_way_stores_the_same_rows(database, new_database, clock, monkeypatch, caplog):
    def filled(target):
        numbers = map(str, itertools.count())
        monkeypatch.setattr("planstore.core.claiming.starting.new_token", numbers.__next__)
        with Store.open(target, clock=clock, ids=numbers.__next__) as store:
            claim = fill(store)
            return rows(store), store.claims.check(claim), store.runs.interrupted()

    engine = create_engine(engine_url(new_database(database)))
    expected = filled(engine)
    engine.dispose()
    assert filled(new_database(database)) == expected

    with caplog.at_level(logging.INFO, "sqlalchemy.engine"):
        assert filled(new_database(database)) == expected
    assert "INSERT INTO planstore_claims" in caplog.text
