"""The SDKs get a scripted server, a dummy key and a scratch home, and no setting of the user's."""

import os

import pytest

from planstore import Store, TaskSpec

from support.scripted_api import ScriptedApi


@pytest.fixture(autouse=True)
def api(monkeypatch, tmp_path):
    with ScriptedApi() as api:
        for name in list(os.environ):
            if not name.startswith(("PLANSTORE_TEST_", "PYTEST_")):
                monkeypatch.delenv(name)
        (tmp_path / "home").mkdir()
        monkeypatch.chdir(tmp_path / "home")
        for name, value in {
            "PATH": "/usr/bin:/bin",
            "HOME": tmp_path / "home",
            "CLAUDE_CONFIG_DIR": tmp_path / "home/.claude",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_BASE_URL": api.url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_AGENTS_DISABLE_TRACING": 1,
            "HTTPS_PROXY": api.url,
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        yield api
    assert api.other_hosts == []


@pytest.fixture
def store(url):
    """It shares the real clock with other processes."""
    with Store.open(url) as store:
        yield store
        assert store.check() == []


@pytest.fixture
def plan(store):
    tasks = [TaskSpec("fix", "Fix the flaky login test")]
    return store.plans.create(store.projects.create("App"), "p", "P", tasks=tasks, status="active")


@pytest.fixture
def worker(store):
    return store.workers.create(store.sessions.create("test").id, "claude")
