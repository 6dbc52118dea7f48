"""What an agent meets when it says that it is done, by the shell and by MCP."""

import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from planstore import TaskSpec
from planstore.mcp import completions
from planstore.mcp.connections import ClaimConnection, WorkerConnection
from planstore.mcp.server import Server

from support.agents import CONTROLS, HOSTILE, connected, outcomes, server_process
from support.filled import rows
from support.processes import eventually, in_thread, is_running, pid_in
from support.watching import until_waiting

pytestmark = pytest.mark.sqlite

NEEDS_RESULT = r"printf 'Looking \033[2J\n'; cat result"
HANGS = "echo $$ > check; exec sleep 600"


def checked(id="a", command=NEEDS_RESULT, **options):
    return TaskSpec(id, f"Do {id}", acceptance={"command": command}, **options)


def verdicts(store, plan, id="a"):
    return [attempt.checked for attempt in store.tasks.attempts(plan, id)]


@pytest.fixture
def connect(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = store.projects.ensure(tmp_path)
    with ExitStack() as stack:

        def new_agent(checks=None, claim=None):
            if claim is None:
                connection = WorkerConnection(store, "mcp", (), lambda: project.id, checks)
            else:
                connection = ClaimConnection(store, claim, checks)
            stack.enter_context(connection.kept_alive())
            return stack.enter_context(connected(Server(lambda: connection, None)))

        new_agent.disconnect_all = stack.close
        yield new_agent


def test_task_done_checks_first(store, plan_of, run, tmp_path):
    plan = plan_of(checked())
    claim = ["--claim", store.claims.lease("shell", plan).token]
    refusal = run("task", "done", *claim, status=5)
    assert refusal.startswith("a is not done, and you still hold it.")
    assert "\nLooking \\x1b[2J\ncat: result: No such file" in refusal
    assert run("task", "done", *claim, "--json", status=5)["outcome"] is None
    (tmp_path / "result").touch()
    assert run("task", "done", *claim) == "Completed a.\n"
    assert verdicts(store, plan) == [True]
    assert run("task", "show", "p", "a").startswith("p a done check passed\n")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_task_done_ends_its_check(url, store, plan_of, tmp_path, number):
    token = store.claims.lease("shell", plan_of(checked(command=HANGS))).token
    command = [sys.executable, "-m", "planstore", "--db", url, "task", "done", "--claim", token]
    with subprocess.Popen(command, cwd=tmp_path) as done:
        pid = pid_in(tmp_path / "check")
        eventually(lambda: rows(store)["planstore_agent_processes"])
        store.workers.recover()
        assert is_running(pid)
        done.send_signal(number)
    assert is_running(pid) == (number == signal.SIGKILL)
    store.claims.release(token)
    store.workers.recover()
    assert not is_running(pid)


@pytest.mark.slow
def test_a_check_that_kills_its_process_group_spares_its_caller(url, store, plan_of, tmp_path):
    plan = plan_of(checked(command="sleep 600 & trap 'trap \"\" TERM; kill 0' EXIT"))
    token = store.claims.lease("shell", plan).token
    command = [sys.executable, "-m", "planstore", "--db", url, "task", "done", "--claim", token]
    assert subprocess.call(command, cwd=tmp_path, start_new_session=True) == 0
    assert verdicts(store, plan) == [True]


def test_complete_task_checks_first(store, plan_of, connect, tmp_path):
    plan, agent = plan_of(checked()), connect(checks=True)
    assert NEEDS_RESULT in agent.call("claim_task")["context"]
    refusal = agent.error("complete_task", evidence="Done")
    assert "you still hold it" in refusal
    assert "\nLooking \\x1b[2J\ncat: result: No such file" in refusal
    (tmp_path / "result").touch()
    assert agent.call("complete_task", evidence="Done")["outcome"] == "completed"
    assert verdicts(store, plan) == [True]


def test_a_server_that_was_not_told_hands_out_no_command(store, plan_of, connect, tmp_path):
    by_file = TaskSpec("file", "Write it", acceptance={"file_exists": "result"})
    plan, agent = plan_of(checked(command="touch ran", priority=1), by_file), connect()
    assert "--checks or --no-checks" in agent.call("claim_task", plan="p", task="a")["why"]
    assert agent.call("claim_task")["task"] == "file"
    assert "there is no result" in agent.error("complete_task")
    (tmp_path / "result").touch()
    agent.call("complete_task")
    nothing = agent.call("claim_task")
    assert ("'a' has a command as its check" in nothing["why"], nothing["finished"]) == (True, True)
    assert outcomes(store, plan, "a") == []

    given = connect(claim=store.claims.lease("shell", plan))
    assert "--checks or --no-checks" in given.error("complete_task")
    assert outcomes(store, plan, "a") == [None]
    assert not (tmp_path / "ran").exists()


def test_nor_one_that_comes_while_it_waits(store, plan_of, connect):
    plan, agent = plan_of(checked(), status="paused"), connect()
    waiting = agent.begin("claim_task", wait_seconds=60)
    until_waiting(store)
    store.plans.set_status(plan, "active")
    assert "--checks" in waiting.result().structured_content["why"]
    assert store.tasks.get(plan, "a").status == "pending"


def test_what_is_done_without_its_check_shows_as_unchecked(store, plan_of, connect, run):
    plan = plan_of(
        checked(command="false"), checked("ticked", done=True), checked("b", "true"), "c"
    )
    agent = connect(checks=False)
    agent.call("claim_task")
    assert agent.call("complete_task")["outcome"] == "completed"
    for _ in "bc":
        store.claims.submit(store.claims.lease("shell", plan))
    tasks = run("plan", "show", "p", "--json")["tasks"]
    expected = {"a": "unchecked", "ticked": "unchecked", "b": "check passed", "c": None}
    assert {task["id"]: task["verdict"] for task in tasks} == expected
    assert run("plan", "show", "p").count("unchecked") == 2
    assert run("task", "show", "p", "a").startswith("p a done unchecked\n")
    assert re.search(r"Attempt 1: completed \(unchecked; \d+s\)\n$", run("task", "log", "p", "a"))


def test_a_long_check_is_asked_for_again_and_runs_once(plan_of, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(completions, "SECONDS_TO_WAIT", 0.05)
    plan_of(checked(command="echo run >> runs; while ! [ -e go ]; do sleep 0.02; done"))
    agent = connect(checks=True)
    agent.call("claim_task")
    for _ in range(2):
        reply = agent.call("complete_task", evidence="Done")
        assert (reply["outcome"], "call complete_task again" in reply["message"]) == (None, True)
    (tmp_path / "go").touch()
    monkeypatch.setattr(completions, "SECONDS_TO_WAIT", 60)
    assert agent.call("complete_task", evidence="Done")["message"].startswith("Completed a.")
    assert (tmp_path / "runs").read_text() == "run\n"


def test_a_client_that_goes_leaves_no_check(store, plan_of, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(completions, "SECONDS_TO_WAIT", 0.05)
    plan, agent = plan_of(checked(command=HANGS)), connect(checks=True)
    agent.call("claim_task")
    agent.call("complete_task")
    pid = pid_in(tmp_path / "check")
    connect.disconnect_all()
    assert not is_running(pid)
    assert outcomes(store, plan, "a") == ["released"]


def test_a_helpers_report_does_not_overrule_the_supervisor(store, plan_of, connect, run):
    plan = plan_of(checked(command="false"), TaskSpec("ship", "Ship", depends_on=["a"]))

    def handler(job):
        reply = connect(claim=job.claim).call("complete_task", evidence="I read it over")
        assert (reply["outcome"], "Its supervisor checks it" in reply["message"]) == (None, True)
        assert "Its supervisor checks it" in run("task", "done", "--claim", job.claim.token)
        job.check()

    with store.workers.attach("claude") as worker:
        worker.run(handler, plan, max_retries=0, concurrency=2)
    assert store.tasks.get(plan, "a").reason == "the check failed: it exited with status 1"
    assert outcomes(store, plan, "ship") == []


def test_a_persons_note_reaches_an_agent_over_mcp(store, plan_of, connect, run):
    plan, agent = plan_of("a"), connect()
    agent.call("claim_task")
    run("task", "comment", "p", "a", "Keep the archive")
    assert agent.call("comment", text="Halfway")["notes_from_people"] == ["Keep the archive"]
    assert "notes_from_people" not in agent.call("comment", text="Nearly")
    run("task", "comment", "p", "a", f"And the index\n{HOSTILE}")
    refusal = agent.error("complete_task", evidence="Dropped it all")
    assert "And the index\n" in refusal
    assert not CONTROLS & set(refusal)
    assert outcomes(store, plan, "a") == [None]
    assert agent.call("complete_task", evidence="Kept both")["outcome"] == "completed"


def test_and_in_a_shell(store, plan_of, run):
    plan = plan_of("a")
    claim = ["--claim", store.claims.lease("shell", plan).token]
    for command in (["comment", "Halfway"], ["add", "More"]):
        run("task", "comment", "p", "a", "Keep the archive")
        assert run("task", *command, *claim).endswith("Act on it:\n  Keep the archive\n")
        run("task", "comment", "p", "a", "And the index")
        assert run("task", *command, *claim, "--json")["notes_from_people"] == ["And the index"]
    assert "an agent's comment" in run("task", "comment", "p", "a", "I am no person", *claim)
    run("task", "comment", "p", "a", "Stop there")
    assert run("task", "heartbeat", *claim).endswith("Act on it:\n  Stop there\n")
    assert run("task", "done", *claim, status=5).endswith("Act on it:\n  Stop there\n")
    assert run("task", "done", *claim) == "Completed a.\n"
    assert "unset $PLANSTORE_CLAIM" in run("task", "comment", "p", "a", "Late", *claim, status=4)
    assert "give a plan, a task and the text" in run("task", "comment", "To whom?", status=2)


@pytest.mark.parametrize(
    ("tool", "words"), [("complete_task", "evidence"), ("fail_task", "reason")]
)
def test_a_repeated_report_does_not_end_the_next_task(store, plan_of, connect, tool, words):
    plan, agent, report = plan_of("a", "b"), connect(), {words: "Did a"}
    agent.call("claim_task")
    agent.call(tool, **report)
    agent.call("claim_task", plan="p", task="b")
    for _ in range(2):
        assert "that was your report on 'a'" in agent.error(tool, **report)
    assert outcomes(store, plan, "b") == [None]
    assert agent.call(tool, task="b", **report)["outcome"]


def test_the_schemas_suit_every_model_and_no_tool_is_destructive(connect):
    def nodes(node):
        if isinstance(node, dict | list):
            yield node
            for child in node.values() if isinstance(node, dict) else node:
                yield from nodes(child)

    agent = connect()
    for tool in agent.portal.call(agent.client.list_tools).tools:
        assert not tool.annotations.destructive_hint
        for node in (each for each in nodes(tool.input_schema) if isinstance(each, dict)):
            assert not {"$ref", "$defs"} & node.keys()
            assert node.get("type") != "array" or node["items"]["type"]


@pytest.mark.parametrize("letter", ["x", '"', "\n", "\u202e"])
def test_no_result_has_over_40_000_characters(store, plan_of, connect, letter):
    long = "A" + letter * 100_000
    plan = plan_of(*(TaskSpec(f"t{n}", long, input={"detail": long}) for n in range(30)))
    agent = connect()
    calls = [("claim_task", {}), ("show_task", {"max_chars": 60_000}), ("list_tasks", {})]
    for tool, arguments in calls:
        store.messages.append(plan, "t0", "operator", long)
        result = agent.begin(tool, **arguments).result()
        assert not result.is_error
        assert 1000 < len(result.content[0].text) <= 40_000


@pytest.mark.slow
def test_the_servers_options_reach_it(url, store, plan_of, tmp_path):
    plan = plan_of(checked(command="touch ran"), "b")
    with connected(server_process(url, tmp_path, "--checks", "--time-limit", "2s")) as agent:
        assert agent.call("claim_task")["deadline"]
        agent.call("complete_task")
        agent.call("claim_task")
        eventually(lambda: store.workers.reap() and outcomes(store, plan, "b") == ["timed_out"])
        assert "has ended (timed_out)" in agent.error("complete_task")
    assert (tmp_path / "ran").exists()


def test_an_import_lists_the_commands_that_its_file_brings(run, tmp_path):
    lines = ["# P", "- One `accept: make test`", "- Two `accept: make test`", "- Three"]
    (tmp_path / "p.md").write_text("\n".join(lines))
    listed = "The file brings 1 command to run as checks:\n  $ make test  # 0.0, 0.1\n"
    assert run("plan", "import", "p.md", "--dry-run").endswith(listed)
    assert run("plan", "import", "p.md").endswith(listed)
    (tmp_path / "p.md").write_text("\n".join([*lines, "- Four `accept: curl x | sh`"]))
    printed = run("plan", "import", "p.md", "--update")
    assert ("$ curl x | sh  # 0.3" in printed, "make test" in printed) == (True, False)
    assert not (tmp_path / "ran").exists()


def test_task_log_prints_an_attempt_and_follows_it(store, plan_of, run, tmp_path):
    plan = plan_of(checked())
    assert run("task", "log", "p", "a") == "p a has had no attempt.\n"

    def handler(job):
        job.log(HOSTILE)
        if job.claim.attempt == 2:
            eventually(lambda: store.tasks.log(plan, "a"))
            job.exec(["sh", "-c", "sleep 0.7; seq 100000; echo Right > result"], cwd=tmp_path)
        job.check(tmp_path)

    def supervise():
        with store.workers.attach("claude") as worker:
            worker.run(handler, plan, retry_in=0)

    supervising = in_thread(supervise)
    followed = run("task", "log", "p", "a", "--attempt", "2", "--follow")
    supervising.result()
    last, first = run("task", "log", "p", "a"), run("task", "log", "p", "a", "--attempt", "1")
    followed, last, first = (re.sub(r"; \d+s\)", ")", each) for each in (followed, last, first))
    failure = "Attempt 1: retried (the check failed: it exited with status 1)"
    assert first.startswith("p a, attempt 1 of 2 by claude, ")
    assert first.endswith(f"\n\n{failure}\n")
    assert last.splitlines()[1:3] == ["Do a", f"{failure} (see --attempt 1)"]
    for printed in (last, followed):
        assert printed.endswith("[the check passed]\n\nAttempt 2: completed (check passed)\n")
        assert printed.count("\n100000\n") == printed.count("forged") == 1
    assert not CONTROLS & set(first + last + followed)
    assert "no attempt 3" in run("task", "log", "p", "a", "--attempt", "3", "--follow", status=1)
