"""Claude Code and Codex themselves, scripted from loopback, with the manual's command lines."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from planstore import TaskSpec

from support.commands import ROOT, in_process
from support.pages import blocks
from support.processes import eventually, is_running
from support.real_agents import Claude, Codex, install
from support.runs import default_store
from support.scripted_api import text, tool_call
from support.watching import outcomes_by_token

pytestmark = pytest.mark.sqlite

GREETING = TaskSpec("greet", "Write hello.txt", acceptance={"command": "diff wanted hello.txt"})


@pytest.fixture(params=[Claude(), Codex()], ids=lambda agent: agent.name)
def agent(request, api, tmp_path, monkeypatch):
    """It is the only one on the PATH. The test's folder is a git repository."""
    agent, folder = request.param, tmp_path / "app"
    install([agent], api, tmp_path, monkeypatch)
    folder.mkdir()
    (folder / "wanted").write_text("Hello\n")
    monkeypatch.chdir(folder)
    subprocess.run(["git", "init", "--quiet"], check=True)
    return agent


@pytest.fixture
def store(agent):
    """The default store, which the agents must find for themselves."""
    yield from default_store()


def plan_of(store, *tasks):
    return store.plans.create(store.projects.ensure("."), "p", "P", tasks=tasks, status="active")


def in_turn(agent, steps):
    """A script that gives each step after the result of the last, in each conversation."""
    return lambda number, request: steps[len(agent.results(request))]


def manuals_line(page, agent, words=""):
    lines = "".join(blocks(ROOT / page, "sh")).splitlines()
    (line,) = (line for line in lines if line.startswith(f"{agent.name} ") and words in line)
    return line


def shell(line):
    done = subprocess.run(line, shell=True, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def example(name, **environment):
    command = [sys.executable, ROOT / "examples" / name]
    with subprocess.Popen(command, env=os.environ | environment) as supervisor:
        try:
            yield supervisor
        finally:
            supervisor.kill()


def log_of(*options):
    """Without the attempts' times and costs."""
    log = in_process("task", "log", "p", "greet", *options, cwd=".")
    return re.sub(r"; (\d+m )?\d+s(; \$[\d.]+)?\)", ")", log)


def assert_in_order(log, *parts):
    assert re.search(".*".join(map(re.escape, parts)), log, re.DOTALL), log
    assert '"session_id"' not in log


def verdicts(store, plan):
    return [(each.outcome, each.checked) for each in store.tasks.attempts(plan, "greet")]


EACH_SUPERVISOR = pytest.mark.parametrize(
    ("agent", "name"),
    [(Claude(), "supervisor.py"), (Codex(), "supervisor.py"), (Claude(), "claude_agent.py")],
    ids=["claude", "codex", "sdk"],
    indirect=["agent"],
)


def test_the_example_has_the_manuals_command_line(agent):
    line = manuals_line("docs/programs.md", agent)
    assert f'{agent.name.upper()} = "{line}"' in (ROOT / "examples/supervisor.py").read_text()


def test_a_task_whose_agent_was_denied_its_write_is_not_done(agent, api, store):
    plan = plan_of(store, GREETING)
    api.script = in_turn(agent, [agent.write("Hello"), text("It is all done")])
    line = manuals_line("docs/programs.md", agent).replace(agent.allowing, agent.denying)
    with example("supervisor.py", **{f"{agent.name.upper()}_COMMAND": line}) as supervisor:
        assert supervisor.wait() == 0
    assert not Path("hello.txt").exists()
    assert verdicts(store, plan) == [("retried", False), ("retried", False), ("failed", False)]
    assert_in_order(
        log_of(),
        f"p greet, attempt 3 of 3 by {agent.name}",
        f"$ {line}\n",
        agent.denial,
        "It is all done",
        "[exited with status 0",
        "$ diff wanted hello.txt\ndiff: hello.txt: No such file",
        "Attempt 3: failed (the check failed: it exited with status 2)",
    )


@pytest.mark.parametrize("agent", [Claude()], indirect=True)
@pytest.mark.parametrize("name", ["supervisor.py", "claude_agent.py"])
def test_nor_is_one_with_no_check_if_claude_reports_a_denial(agent, api, store, name):
    plan = plan_of(store, TaskSpec("greet", "Write ../hello.txt"))
    write = tool_call("Write", file_path="../hello.txt", content="Hello")
    api.script = in_turn(agent, [write, text("It is all done")])
    with example(name) as supervisor:
        assert supervisor.wait() == 0
    assert not Path("../hello.txt").exists()
    assert verdicts(store, plan) == [("blocked", None)]


@EACH_SUPERVISOR
def test_the_second_try_is_shown_the_checks_output_and_passes(agent, api, store, name):
    def script(number, request):
        was_shown = "> > Helo" in json.dumps(request)
        reading = [tool_call("Read", file_path="hello.txt")] * (agent.name == "claude")
        steps = [*reading, agent.write("Hello")] if was_shown else [agent.write("Helo")]
        return in_turn(agent, [*steps, text("I wrote it")])(number, request)

    plan, api.script = plan_of(store, GREETING), script
    with example(name) as supervisor:
        assert supervisor.wait() == 0
    assert Path("hello.txt").read_text() == "Hello\n"
    assert verdicts(store, plan) == [("retried", False), ("completed", True)]
    assert store.tasks.get(plan, "greet").evidence["answer"].strip() == "I wrote it"
    failure = "Attempt 1: retried (the check failed: it exited with status 1)"
    assert_in_order(log_of("--attempt", "1"), "Helo", "I wrote it", "< Hello\n---\n> Helo", failure)
    passed = ["[the check passed]", "Attempt 2: completed (check passed)"]
    assert_in_order(log_of(), failure, "hello.txt", "I wrote it", "$ diff wanted", *passed)


@EACH_SUPERVISOR
def test_a_persons_note_reaches_it_and_uses_no_retry(agent, api, store, name):
    def script(number, request):
        if number == 1:
            store.messages.append(plan, "greet", "operator", "Say Hello instead")
        if "Say Hello instead" not in json.dumps(request):
            return text("There is nothing to do")
        return in_turn(agent, [agent.write("Hello"), text("I wrote it")])(number, request)

    plan, api.script = plan_of(store, TaskSpec("greet", "Write hello.txt")), script
    with example(name) as supervisor:
        assert supervisor.wait() == 0
    assert Path("hello.txt").read_text() == "Hello\n"
    assert verdicts(store, plan) == [("released", None), ("completed", None)]
    assert log_of().count("[Write]") == (agent.name == "claude")


def processes_here():
    """Codex's sandbox has pids of its own, so a pid that a command writes down would not do."""
    found = psutil.process_iter(["cwd", "cmdline"])
    here = (p for p in found if p.info["cwd"] == os.getcwd() and p.pid != os.getpid())
    return {p.pid: p.info["cmdline"] for p in here if is_running(p.pid)}


def start_a_long_command(agent, api):
    """It has a child that forks away, and both ignore SIGTERM."""
    Path("long.sh").write_text("trap '' TERM; (setsid sleep 601 &); touch begun; sleep 602")
    allowed = {"permissions": {"allow": ["Bash(sh long.sh)"]}}
    (Path.home() / ".claude").mkdir(exist_ok=True)
    (Path.home() / ".claude/settings.json").write_text(json.dumps(allowed))
    api.script = in_turn(agent, [agent.run("sh long.sh"), text("It has ended")])


def until_both_sleep():
    eventually(lambda: all(["sleep", n] in processes_here().values() for n in ("601", "602")))


@EACH_SUPERVISOR
def test_a_cancel_leaves_no_process_of_the_agents(agent, api, store, name):
    plan = plan_of(store, GREETING)
    start_a_long_command(agent, api)
    with example(name) as supervisor:
        until_both_sleep()
        eventually(lambda: "sh long.sh" in store.tasks.log(plan, "greet"))
        store.tasks.cancel(plan, "greet", reason="Not needed")
        assert supervisor.wait() == 0
    assert processes_here() == {}
    assert_in_order(log_of(), "sh long.sh", "Attempt 1: cancelled (Not needed)")


def test_nor_does_a_kill_once_the_next_supervisor_has_begun(agent, api, store):
    plan = plan_of(store, GREETING)
    start_a_long_command(agent, api)
    with example("supervisor.py"):
        until_both_sleep()
    api.script = in_turn(agent, [agent.write("Hello"), text("I wrote it")])
    with example("supervisor.py") as supervisor:
        assert supervisor.wait() == 0
    assert processes_here() == {}
    assert Path("hello.txt").read_text() == "Hello\n"
    assert verdicts(store, plan) == [("reaped", None), ("completed", True)]


def test_the_manuals_set_up_for_mcp(agent, api, store):
    plan = plan_of(store, GREETING, TaskSpec("review", "Review it", depends_on=["greet"]))

    def tool(name, **arguments):
        return tool_call(f"mcp__planstore__{name}", **arguments)

    steps = [
        tool("claim_task"),
        tool("complete_task", evidence="Too soon"),
        agent.write("Hello"),
        tool("complete_task", evidence="It is written"),
        tool("claim_task"),
        tool("send_back", tasks=["greet"], note="Once more"),
        tool("claim_task"),
        text("I stop here."),
    ]
    api.script = in_turn(agent, steps)
    adding = manuals_line("docs/agents.md", agent, "mcp add")
    shell(adding)
    if agent.name == "codex":
        settings, entry = Path.home() / ".codex/config.toml", "[mcp_servers.planstore]\n"
        (more,) = blocks(ROOT / "docs/agents.md", "toml")
        settings.write_text(settings.read_text().replace(entry, entry + more))

    assert shell(manuals_line("docs/agents.md", agent, "Do the next task")) == "I stop here.\n"
    assert Path("hello.txt").read_text() == "Hello\n"
    results = agent.results(api.requests[-1])
    assert "Write hello.txt" in results[0]
    assert "hello.txt: No such file" in results[1]
    assert "Once more" in results[6]
    eventually(lambda: not store.workers.list(live=True))
    assert verdicts(store, plan) == [("completed", True), ("released", None)]
    assert store.tasks.attempts(plan, "greet")[0].evidence == "It is written"
    tokens = outcomes_by_token(store, plan.id, "greet")
    assert not any(token in json.dumps(api.requests) for token in tokens)


def test_the_manuals_set_up_for_a_shell(agent, api, store):
    def script(number, request):
        if not (results := agent.results(request)):
            return agent.run(f"planstore task claim --provider {agent.name}")
        token = re.search(r"Token: ([\w-]+)", results[0])[1]
        done = agent.run(f"planstore task done --claim {shlex.quote(token)}")
        return [done, agent.write("Hello"), done, text("I stop here.")][len(results) - 1]

    plan, api.script = plan_of(store, GREETING), script
    assert shell(manuals_line("docs/agents.md", agent, "AGENTS.md")) == "I stop here.\n"
    assert Path("hello.txt").read_text() == "Hello\n"
    assert "hello.txt: No such file" in agent.results(api.requests[-1])[1]
    assert verdicts(store, plan) == [("completed", True)]
