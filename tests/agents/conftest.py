"""The shell commands and the MCP server."""

import json

import pytest

from planstore import Store, TaskSpec

from support.commands import in_process


@pytest.fixture
def store(url):
    """It shares the real clock with the commands."""
    with Store.open(url) as store:
        yield store
        assert store.check() == []


@pytest.fixture
def plan_of(store, tmp_path):
    """Makes an active plan of specs, or of tasks with these ids, in the project of `tmp_path`."""
    project = store.projects.ensure(tmp_path)

    def make(*tasks, slug="p", status="active"):
        specs = [TaskSpec(each, f"Do {each}") if isinstance(each, str) else each for each in tasks]
        return store.plans.create(project, slug, "Plan", tasks=specs, status=status)

    return make


@pytest.fixture
def run(url, tmp_path):
    """Runs a command. It gives what that prints or, with `--json`, the value."""

    def command(*arguments, **options):
        printed = in_process("--db", url, *arguments, cwd=tmp_path, **options)
        return json.JSONDecoder().raw_decode(printed)[0] if "--json" in arguments else printed

    return command
