"""Eight agents drain a plan while two of them are killed, and each task is done once."""

import os
import signal
import threading
from contextlib import suppress

import pytest
from mcp import MCPError

from support.agents import connected, server_process
from support.commands import ROOT
from support.processes import in_thread
from support.watching import all_events

pytestmark = pytest.mark.long

AGENTS, KILLS = 8, 2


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
