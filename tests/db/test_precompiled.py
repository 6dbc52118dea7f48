"""Our own engines run precompiled statements, and a lent one runs them as SQLAlchemy does."""

import itertools
import logging

import pytest
from sqlalchemy import create_engine, event, text

from planstore import PlanstoreError, Store

from support.filled import fill, rows
from support.postgres import engine_url


def test_every_way_stores_the_same_rows(database, new_database, clock, monkeypatch, caplog):
    def filled(target):
        numbers = map(str, itertools.count())
        monkeypatch.setattr("planstore.core.claims.dequeue.new_token", numbers.__next__)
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


def test_a_listener_for_errors_hears_of_ours(store):
    heard = []
    event.listen(store.engine, "handle_error", heard.append)
    with store.engine.begin() as connection:
        connection.execute(text("ALTER TABLE planstore_plans RENAME TO elsewhere"))
    with pytest.raises(PlanstoreError):
        store.plans.get("any")
    with store.engine.begin() as connection:
        connection.execute(text("ALTER TABLE elsewhere RENAME TO planstore_plans"))
    assert ["planstore_plans" in each.statement for each in heard] == [True]
