"""Eight agents drain a plan while two of them are killed, and each task is done once."""

import os
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
from mcp import MCPError

from planstore import TaskSpec

from support.agents import PATH, connected, fall_silent, outcomes, server_process
from support.commands import ROOT
from support.processes import eventually, in_thread
from support.watching import all_events

pytestmark = pytest.mark.long
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="the example needs jq")

LOOP = ROOT / "examples/agent_loop.sh"
AGENTS, KILLS = 8, 2
#: It notes which task it got. The first two to run note their claims instead, and hang.
AGENT = """
for n in 0 1; do
    mkdir hang-$n 2> /dev/null && echo "$NUMBER $PLANSTORE_CLAIM" > hang-$n/who && exec sleep 600
done
sed -n '1s/^# Task `\\([^`]*\\)`.*/\\1/p' | tee -a done
"""


@pytest.fixture
def plan(run, store):
    """A real plan if the samples are there. `DRAIN_PLAN` names another."""
    real = ROOT.parent / "shared/plans/ralph-self-test.md"
    file = os.environ.get("DRAIN_PLAN") or (real if real.exists() else ROOT / "examples/plan.md")
    run("plan", "import", file)
    (plan,) = store.plans.list()
    for task in store.tasks.list(plan):
        if task.check and not task.status.has_succeeded:  # Other people's commands are never run.
            store.tasks.update(plan, task.id, acceptance=None)
        store.tasks.approve(plan, task.id)
    return plan


def assert_each_task_was_done_once(store, plan, done):
    progress = store.plans.progress(plan)
    assert progress.done == progress.total
    worked_on = [task for task in store.tasks.list(plan) if task.attempts]
    assert sorted(done) == sorted(task.id for task in worked_on)
    assert all(task.evidence == task.id for task in worked_on)
    kinds = [event.kind for event in all_events(store)]
    assert (kinds.count("worker.completed"), kinds.count("task.reclaimed")) == (len(done), KILLS)
    assert store.workers.list(live=True) == []


@pytest.mark.sqlite  # Each command is a new Python. test_shell_claims.py races on both databases.
@needs_jq
def test_shell_loops(url, store, plan, tmp_path):
    def start(number):
        command = [LOOP, "sh", "sh", "-c", AGENT]
        environment = os.environ | {"PATH": PATH, "PLANSTORE_URL": url, "NUMBER": str(number)}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)

    def kill(loop):
        if loop.poll() is None:
            os.killpg(loop.pid, signal.SIGKILL)

    with ExitStack() as cleanup:
        loops = [cleanup.enter_context(start(number)) for number in range(AGENTS)]
        for loop in loops:
            cleanup.callback(kill, loop)
        for who in (tmp_path / f"hang-{n}/who" for n in range(KILLS)):
            number, token = eventually(lambda who=who: who.exists() and who.read_text()).split()
            kill(loops[int(number)])
            fall_silent(store, store.claims.check(token).worker_id)
        statuses = sorted(loop.wait() for loop in loops)
    assert statuses == [-signal.SIGKILL] * KILLS + [0] * (AGENTS - KILLS)
    assert_each_task_was_done_once(store, plan, (tmp_path / "done").read_text().split())


def test_mcp_clients(url, store, plan, tmp_path):
    all_connected, kills_left, done = threading.Barrier(AGENTS), threading.Semaphore(KILLS), []

    def work():
        with connected(server_process(url, tmp_path)) as agent, suppress(MCPError):
            all_connected.wait(120)
            while not (found := agent.call("claim_task", wait_seconds=2)).get("finished"):
                if (id := found["task"]) is None:
                    continue
                if kills_left.acquire(blocking=False):
                    holder = store.workers.get(store.tasks.get(plan, id).claimed_by_worker_id)
                    os.kill(holder.pid, signal.SIGKILL)
                agent.call("complete_task", evidence=id)
                done.append(id)
            return "finished"

    agents = [in_thread(work) for _ in range(AGENTS)]
    assert [agent.result() for agent in agents].count("finished") == AGENTS - KILLS
    assert_each_task_was_done_once(store, plan, done)


@pytest.mark.sqlite
@needs_jq
def test_the_loop_needs_a_command_and_passes_on_why_it_failed(url, store, plan_of, tmp_path):
    def loop(*command):
        environment = os.environ | {"PATH": PATH, "PLANSTORE_URL": url}
        return subprocess.call([LOOP, "sh", *command], cwd=tmp_path, env=environment)

    plan = plan_of("a")
    assert (loop(), loop("./missing")) == (2, 2)
    assert loop("sh", "-c", "grep -q 'status 7. Red' || { echo Red; exit 7; }") == 0
    assert outcomes(store, plan, "a") == ["retried", "completed"]

    store.tasks.create(plan, TaskSpec("b", "Write", acceptance={"command": "cat result"}))
    assert loop("sh", "-c", "if grep -q 'result: No such file'; then touch result; fi") == 0
    assert [each.checked for each in store.tasks.attempts(plan, "b")] == [False, True]
