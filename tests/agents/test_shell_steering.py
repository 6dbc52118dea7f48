"""The commands with which a person finds and steers tasks, and `status --watch`."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from planstore import TaskSpec

from support.agents import HOSTILE, outcomes

pytestmark = pytest.mark.sqlite


@pytest.fixture
def worker(store):
    return store.workers.create(store.sessions.create("test").id, "claude")


def listed(run, *arguments):
    return [f"{task['plan']} {task['id']}" for task in run("task", *arguments, "--json")]


@pytest.mark.postgres
def test_ready_tasks_are_listed_in_the_order_of_claims(run, store, plan_of, worker):
    later = datetime.now(UTC) + timedelta(days=1)
    plan_of(
        "a",
        TaskSpec("waits", "x", depends_on=["a"]),
        TaskSpec("later", "x", start_after=later),
        TaskSpec("gated", "x", requires_approval=True),
        TaskSpec("codex", "x", providers=["codex"], priority=-1),
        TaskSpec("first", "x", sequence_ordinal=-1),
    )
    plan_of("b", TaskSpec("urgent", "x", priority=1), slug="q")
    plan_of("c", slug="draft", status="draft")

    assert listed(run, "ready", "draft") == ["draft c"]
    assert listed(run, "ready", "--limit", 1) == ["q urgent"]
    assert run("task", "ready", "--limit", 1).splitlines()[-1].strip().startswith("and more")
    *for_claude, for_codex = listed(run, "ready")
    claims = store.claims.batch(worker, limit=9)
    assert [each.split()[1] for each in for_claude] == [claim.task_id for claim in claims]
    assert for_codex == "p codex"


def test_find_filters_and_its_json_is_not_cut_short(run, plan_of):
    plan_of(*(TaskSpec(f"t{n}", "Port it", labels=["db"] * (n % 2)) for n in range(250)))
    plan_of(TaskSpec("x", "Café", done=True), slug="q")
    assert len(listed(run, "find")) == 251
    assert len(run("task", "find").splitlines()) == 52
    assert len(listed(run, "find", "PORT", "--label", "db", "--plan", "p")) == 125
    assert listed(run, "find", "--status", "done") == listed(run, "find", "café") == ["q x"]
    assert run("task", "find", "nothing") == "No task matches.\n"


@pytest.mark.postgres
def test_an_edit_sets_and_clears_fields_and_edges(run, store, plan_of):
    plan = plan_of("a", "b", TaskSpec("c", "Old", depends_on=["a"]))
    plain = store.tasks.get(plan, "c")
    options = {
        "label": "db",
        "resource": "src",
        "requires": "gpu",
        "provider": "codex",
        "different-from": "a",
        "acceptance": '{"command": "make"}',
        "input": "[1]",
        "start-after": "2099-01-31T09:00Z",
        "time-limit": "10m",
    }
    given = [f"--{name}={value}" for name, value in options.items()]
    run("task", "edit", "p", "c", *given, "--label=api", "--add-dependency=b")
    edited = store.tasks.get(plan, "c")
    assert edited == replace(
        plain,
        labels=("db", "api"),
        resources=("src",),
        requires=("gpu",),
        providers=("codex",),
        different_from=("a",),
        acceptance={"command": "make"},
        input=[1],
        start_after=datetime(2099, 1, 31, 9, tzinfo=UTC),
        time_limit=timedelta(minutes=10),
        unmet_dependencies=2,
        updated_at=edited.updated_at,
    )
    run("task", "edit", "p", "c", *(f"--clear={name}" for name in options), "--remove-dependency=a")
    assert replace(store.tasks.get(plan, "c"), updated_at=plain.updated_at) == plain
    assert store.tasks.dependencies(plan)["c"] == ["b"]
    assert "needs approval" in run(
        "task", "edit", "p", "a", "--gate", "--description=-", stdin="New"
    )
    assert store.tasks.get(plan, "a").description == "New"


def test_an_edit_is_made_whole_or_not_at_all(run, store, plan_of):
    plan = plan_of("a", TaskSpec("b", "x", depends_on=["a"]))
    for option, problem in [
        ("--add-dependency=b", "cycle"),
        ("--remove-dependency=b", "does not depend"),
        ("--start-after=noon", "no time"),
        ("--start-after=", "no time"),
        ("--input={", "takes JSON"),
    ]:
        assert problem in run("task", "edit", "p", "a", "--priority=5", option, status=1)
    assert "say what to change" in run("task", "edit", "p", "a", status=1)
    assert store.tasks.get(plan, "a").priority == 0


def test_blocking_and_reopening(run, store, plan_of):
    plan = plan_of(TaskSpec("a", "x", done=True), TaskSpec("b", "x", depends_on=["a"]))
    run("task", "block", "p", "b", "Waits for legal")
    assert "Waits for legal" in run("status")
    assert "requeue it with a note" in run("task", "answer", "p", "b", "Go", status=1)
    run("task", "requeue", "p", "b")
    run("task", "claim", "--provider", "sh")
    run("task", "reopen", "p", "a", "--cascade", "--note", "Wrong port")
    assert outcomes(store, plan, "b") == ["reopened"]
    assert store.messages.list(plan, "a")[0].content == "Wrong port"
    assert store.workers.list(live=True) == []


def test_limiting_and_pausing_a_provider(run, store):
    assert run("worker", "limit", "claude", 2) == "claude may have 2 tasks at once.\n"
    assert store.workers.limits() == {"claude": 2}
    assert "no limit" in run("worker", "limit", "claude", "two", status=1)
    run("worker", "limit", "claude", "none")
    run("worker", "pause", "claude", "2h")
    assert store.workers.pauses()["claude"] > datetime.now(UTC) + timedelta(hours=1)
    assert run("worker", "resume", "claude") == "claude goes on.\n"
    assert (store.workers.limits(), store.workers.pauses()) == ({}, {})


@contextmanager
def watching(url, folder, *options, stdout):
    command = [sys.executable, "-m", "planstore", "--db", url, "status", "--watch", *options]
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "PYTHONUTF8": "1"}
    place = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=stdout, **place) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_the_live_screen_fits_follows_changes_and_is_put_away(
    url, store, plan_of, worker, tmp_path
):
    plan = plan_of(*(TaskSpec(f"t{n}", HOSTILE * 3, requires_approval=n > 14) for n in range(30)))
    claims = store.claims.batch(worker, limit=15)
    store.spend.record(plan.project_id, "claude", cost_usd=3)
    store.budgets.set(plan.project_id, usd=9)
    for provider in ("claude", "codex"):
        store.workers.set_limit(provider, 15)
        store.workers.pause(provider, 3600)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))

    def read_until(pattern):
        seen = b""
        while not (found := re.search(pattern, seen, re.DOTALL)):
            seen += os.read(ours, 4096)
        return found[0].decode(errors="replace")

    with watching(url, tmp_path, stdout=theirs) as process:
        screen = read_until(rb"\x1b\[H.*?Ctrl-C").rpartition("\x1b[H")[2]
        lines = re.sub(r"\x1b\[[\d;?]*[mhl]", "", screen).splitlines()
        assert (len(lines), max(map(len, lines))) == (24, 80)
        assert all(line.isprintable() for line in lines)
        assert all(part in screen for part in ("0/30", "Running", "more)", "Paused", "of $9.00"))
        store.claims.complete(claims[0])
        read_until(b"1/30")
        process.send_signal(signal.SIGTERM)
        read_until(rb"\x1b\[\?1049l")
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_in_a_pipe_it_prints_a_line_for_each_change(url, store, plan_of, tmp_path):
    plan = plan_of("a")
    with watching(url, tmp_path, "--json", stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["counts"]["blocked"] == 0
        store.tasks.block(plan, "a", "Later")
        assert json.loads(process.stdout.readline())["counts"]["blocked"] == 1


@pytest.mark.sqlite
def test_every_note_and_reason_can_be_piped_in(run, store, plan_of):
    plan = plan_of(TaskSpec("a", "Ship", requires_approval=True))
    for command in ("approve", "cancel", "requeue", "skip"):
        option = "--reason" if command in ("cancel", "skip") else "--note"
        run("task", command, "p", "a", option, "-", stdin=f"To {command}\n")
        if option == "--reason":
            assert store.tasks.get(plan, "a").reason == f"To {command}"
    assert [each.content for each in store.messages.list(plan, "a")] == ["To approve", "To requeue"]


@pytest.mark.sqlite
def test_a_traceback_is_shown_once_and_in_no_table(run, store, plan_of):
    plan = plan_of("a")
    with store.workers.attach("claude") as worker:
        worker.run(lambda job: 1 / 0, plan, max_retries=1, retry_in=0)
    for command, tracebacks in {"status": 0, "plan show p": 0, "task show p a": 1}.items():
        screen = run(*command.split())
        assert "ZeroDivisionError" in screen
        assert screen.count("Traceback") == tracebacks
