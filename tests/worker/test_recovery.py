"""`workers.recover` and `orphans`. No worker here goes stale, so heartbeats explain nothing."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from sqlalchemy import func, select, update

from planstore import InvalidInput, JobCounts, Orphan, models
from planstore.worker import processes

from support.processes import Child, eventually
from support.watching import ids

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="they rely on Linux's start times")
on_threads = pytest.mark.parametrize("face", ["threads"])


def hangs(job, desk):
    return desk.until_lost(job)


@pytest.fixture
def agent():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


@pytest.fixture
def with_agent(supervise, plan, agent):
    """A supervisor whose first attempt has tracked the agent."""

    async def handler(job, desk):
        if job.claim.attempt == 1:
            await job.track(agent.pid)
            await job.track(agent.pid)
            await desk.until_lost(job)

    supervisor = supervise(handler, plan)
    assert supervisor.hear() == "a"
    return supervisor


@on_threads
def test_attach_has_a_dead_supervisors_tasks_back_before_it_returns(store, plan_of, supervise):
    plan = plan_of("a", "b", "by hand")
    dead = supervise(hangs, plan)
    assert dead.hear() == "a"
    alive = supervise(hangs, plan)
    assert alive.hear() == "b"
    dead.kill()
    by_hand = store.workers.create(store.sessions.create("other", pid=dead.pid).id, "codex")
    store.claims.next(by_hand, plan)

    with store.workers.attach("claude", reap=False):
        assert store.plans.progress(plan).running == 3
    with store.workers.attach("claude"):
        assert ids(store.tasks.ready(plan)) == ["a"]
        assert store.plans.progress(plan).running == 2
    (attempt,) = store.tasks.attempts(plan, "a")
    assert (attempt.outcome, attempt.reason) == ("reaped", "its worker's process ended")
    assert store.tasks.get(plan, "a").reclaim_count == 1
    assert store.workers.recover() == 0


@on_threads
def test_an_attached_worker_recovers_on_each_pass(store, plan, supervise):
    supervisor = supervise(hangs, plan)
    supervisor.hear()
    with store.workers.attach("claude", heartbeat=0.05, stale_after=3600) as worker:
        supervisor.signal(signal.SIGKILL)  # Nobody waits for it, so it stays a zombie.
        assert store.claims.next(worker, plan, wait=60).attempt == 2


@pytest.mark.slow
def test_a_live_agent_keeps_its_dead_supervisors_task(store, plan, supervise, with_agent, agent):
    assert store.workers.orphans() == []
    with_agent.kill()
    (dead,) = store.workers.list()
    assert store.workers.orphans() == [Orphan(agent.pid, plan.id, "a", dead.id)]
    assert store.workers.recover() == 0

    successor = supervise(lambda job, desk: desk.pause(job.claim.attempt), plan)
    eventually(lambda: successor.logged("(running)") and successor.logged("workers.orphans()"))
    agent.kill()
    assert successor.hear() == 2
    successor.go_on()
    assert successor.result() == JobCounts(completed=1)
    assert store.workers.orphans() == []
    with store.orm() as session:
        assert session.scalar(select(func.count(models.AgentProcess.pk))) == 0


@on_threads
@pytest.mark.parametrize("ending", ["reap", "cancel"])
def test_an_agent_that_outlives_its_claim_is_an_orphan(store, plan, with_agent, agent, ending):
    if ending == "reap":
        with_agent.kill()
        assert store.workers.reap(0) == 1
    else:
        store.tasks.cancel(plan, "a")
    store.workers.recover()
    assert [orphan.pid for orphan in store.workers.orphans()] == [agent.pid]
    agent.send_signal(signal.SIGSTOP)
    assert len(store.workers.orphans()) == 1
    agent.kill()
    eventually(lambda: store.workers.orphans() == [])


@on_threads
def test_a_stopped_supervisor_is_alive(store, with_agent, agent):
    agent.kill()
    with_agent.signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(with_agent.pid).status() == psutil.STATUS_STOPPED)
    assert store.workers.recover() == 0


@on_threads
def test_a_reused_pid_is_another_process(store, with_agent, agent):
    """The rows are made to say that the pids' earlier owners started at another time."""
    with store.engine.begin() as connection:
        connection.execute(update(models.AgentProcess).values(pid_start_time="0.01"))
        connection.execute(update(models.Session).values(pid_start_time="0.01"))
    assert store.workers.orphans() == []
    assert store.workers.recover() == 1


CONTAINED = """
import sys
from planstore import Store
with Store.open(sys.argv[1]) as store, store.workers.attach("claude", stale_after=3600) as worker:
    print(store.claims.next(worker).task_id, store.workers.recover(), flush=True)
    sys.stdin.read()
"""


@on_threads
@pytest.mark.sqlite
@pytest.mark.parametrize("own_proc", [["--mount-proc"], pytest.param([], marks=pytest.mark.long)])
def test_containers_that_share_a_host_name_leave_each_other_alone(
    store, url, plan_of, supervise, own_proc
):
    unshare = ["unshare", "--map-root-user", "--pid", "--fork", *own_proc]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("no pid namespaces")
    plan = plan_of("outside", "inside")
    assert supervise(hangs, plan).hear() == "outside"
    command = [*unshare, sys.executable, "-c", CONTAINED, url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        assert container.stdout.readline() == b"inside 0\n"
        assert store.workers.recover() == 0
        assert len({worker.host for worker in store.workers.list()}) == 1
        assert store.plans.progress(plan).running == 2


def test_setting_the_clock_does_not_change_a_start_time(tmp_path):
    def after_the_clock_is_set():
        # The kernel works out the time of the boot from the clock. This /proc has a later one.
        booted = psutil.boot_time()
        (tmp_path / "stat").write_text(f"btime {booted + 3600}")
        (tmp_path / str(os.getppid())).symlink_to(f"/proc/{os.getppid()}")
        psutil.PROCFS_PATH = str(tmp_path)
        assert psutil.boot_time() == booted + 3600
        return processes.find(os.getppid()), processes.machine()

    assert Child(after_the_clock_is_set).result() == (
        processes.find(os.getpid()),
        processes.machine(),
    )


@pytest.mark.sqlite
def test_track_takes_an_ended_process_and_refuses_what_is_no_pid(store, plan, agent):
    def handler(job):
        job.track(agent.pid)
        for pid in (0, -1, "1", None, 2**40):
            with pytest.raises(InvalidInput, match="pid"):
                job.track(pid)

    agent.kill()
    agent.wait()
    with store.workers.attach("claude") as worker:
        assert worker.run(handler, max_retries=0) == JobCounts(completed=1)
