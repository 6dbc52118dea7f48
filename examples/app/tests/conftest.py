"""planstore's plugin gives `planstore_store`. These fixtures put it in a migrated database."""

import os
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from fastapi.testclient import TestClient
from sqlalchemy.orm import Session

from helpdesk.web import create_app
from planstore import database_url

INI = Path(__file__).parents[1] / "alembic.ini"


@pytest.fixture
def planstore_target(tmp_path, monkeypatch):
    url = os.environ.get("TEST_DATABASE_URL") or database_url(tmp_path / "test.db")
    monkeypatch.setenv("PLANSTORE_URL", url)
    histories = [Config(INI, ini_section="planstore"), Config(INI)]
    for history in histories:
        command.upgrade(history, "head")
    yield url
    for history in reversed(histories):
        command.downgrade(history, "base")


@pytest.fixture
def session(planstore_store):
    with Session(planstore_store.engine) as session:
        yield session


@pytest.fixture
def client(planstore_store):
    return TestClient(create_app(planstore_store))
