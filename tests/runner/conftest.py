"""These tests share the real clock and the default store with `planstore run`."""

from datetime import timedelta

import pytest

from planstore.core.claims.retries import RetryPolicy
from planstore.runner import run

from support.runs import app_in, default_store


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Away from the user's settings for git.
    monkeypatch.setattr(RetryPolicy, "delay", lambda *_: timedelta(0))
    monkeypatch.setattr(run, "_TICK", 0.03)
    yield from app_in(tmp_path)


@pytest.fixture
def store(app):
    yield from default_store()
