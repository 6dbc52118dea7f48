"""`planstore mcp` as a process: what it prints, and what its end does to a claim."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from planstore import TaskSpec

from support.agents import connected, fall_silent, outcomes, server_process
from support.commands import in_fork, python, without
from support.processes import eventually

pytestmark = pytest.mark.sqlite


class Wire:
    """The protocol by hand, so that a test can break the connection in any way."""

    def __init__(self, process):
        self.process = process
        client = {"name": "test", "version": "1"}
        self.send("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        assert self.receive()["serverInfo"]["name"] == "planstore"
        self.write(method="notifications/initialized")

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        self.write(id=os.urandom(4).hex(), method=method, params=params)

    def receive(self):
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool, **arguments):
        self.send("tools/call", name=tool, arguments=arguments)
        return self.receive()


@pytest.fixture
def serve(url, tmp_path):
    @contextmanager
    def start(**environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "planstore", "--db", url, "mcp"]
        place = {"cwd": tmp_path, "env": os.environ | environment}
        with subprocess.Popen(command, text=True, **pipes, **place) as process:
            try:
                yield Wire(process)
            finally:
                process.kill()

    return start


def close_its_input(process):
    process.stdin.close()


def close_both_pipes(process):
    process.stdout.close()
    process.stdin.close()


def signal_it_as_claude_code_does(process):
    """Its SIGTERM may come at any moment after its SIGINT, so here it comes at all of them."""
    process.send_signal(signal.SIGINT)
    while process.poll() is None:
        process.send_signal(signal.SIGTERM)
        time.sleep(0.0005)


@pytest.mark.parametrize(
    "go_away",
    [
        pytest.param(close_its_input, marks=pytest.mark.long),
        close_both_pipes,
        signal_it_as_claude_code_does,
    ],
)
@pytest.mark.slow
def test_when_the_client_goes_away_in_mid_call_its_task_goes_back(serve, store, plan_of, go_away):
    plan = plan_of("a")
    with serve() as wire:
        wire.call("claim_task")
        wire.send("tools/call", name="ask", arguments={"question": "Why?", "wait_seconds": 3600})
        eventually(lambda: store.plans.explain(plan)["a"].question)
        go_away(wire.process)
        assert wire.process.wait() == 0
        if not wire.process.stdout.closed:  # Otherwise Python 3.13 notes the SDK's broken pipe.
            assert wire.process.stderr.read() == ""
            assert all(json.loads(line)["jsonrpc"] == "2.0" for line in wire.process.stdout)
    task = store.tasks.get(plan, "a")
    assert (task.status, task.retry_count, task.reclaim_count) == ("pending", 0, 0)
    assert [each.outcome for each in store.tasks.attempts(plan, "a")] == ["released"]
    assert store.workers.list(live=True) == []


@pytest.mark.slow
def test_a_given_claim_is_kept_while_the_client_is_there_and_left_live(serve, run, store, plan_of):
    plan = plan_of("a")
    token = run("task", "claim", "--provider", "sh", "--lease", "1s", "--json")["token"]
    with serve(PLANSTORE_CLAIM=token) as wire:
        assert wire.call("show_task")["structuredContent"]["held_by_you"]
        (worker,) = store.workers.list()
        fall_silent(store, worker.id)
        eventually(lambda: store.workers.get(worker).last_heartbeat > worker.last_heartbeat)
        wire.process.stdin.close()
        assert wire.process.wait() == 0
    assert outcomes(store, plan, "a") == [None]


def test_it_starts_before_the_folder_is_a_project_and_a_kill_loses_nothing(
    url, run, store, tmp_path
):
    options = ("--provider", "codex", "--capability", "gpu")
    with connected(server_process(url, tmp_path, *options)) as agent:
        assert "planstore plan import" in agent.error("claim_task")
        tasks = [TaskSpec("a", "Train", requires=["gpu"], providers=["codex"])]
        project = store.projects.ensure(tmp_path)
        plan = store.plans.create(project, "p", "P", tasks=tasks, status="active")
        assert agent.call("claim_task")["task"] == "a"
        os.kill(store.workers.running()[0].pid, signal.SIGKILL)
    run("task", "claim", *options)
    assert outcomes(store, plan, "a") == ["reaped", None]


@pytest.mark.sqlite
@pytest.mark.slow
def test_an_mcp_package_that_is_too_old_names_the_extra(url):
    main = without("mcp.server.mcpserver") + "from planstore.cli import main; main()"
    assert "planstore[mcp]" in python("-c", main, "--db", url, "mcp", status=1).stderr


def test_what_keeps_it_from_starting_is_one_line_on_stderr(url):
    main = without("mcp") + "from planstore.cli import main; main()"
    done = python("-c", main, "--db", url, "mcp", status=1)
    assert (done.stdout, "planstore[mcp]" in done.stderr) == ("", True)
    command = ("planstore", "--db", url, "mcp")
    assert "no claim has this token" in in_fork(*command, "--claim", "nope", status=4).stderr
    assert "no project is called" in in_fork(*command, "--project", "nope", status=1).stderr
