"""Handlers that finish while the store is locked or down."""

import signal
import sqlite3
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import pytest
from sqlalchemy import make_url

from planstore import JobCounts, Store, TaskSpec
from planstore.core.claims.wait_conditions import ClaimIsLost
from planstore.core.workers import reaper

from support.processes import eventually


@pytest.fixture
def url(request, database, new_database):
    if database == "sqlite":
        return new_database(database)
    return request.getfixturevalue("own_server").url


@pytest.mark.postgres
def test_a_restart_of_postgresql_drops_no_finished_work(store, own_server, plan_of, supervise):
    plan = plan_of(
        "returns", "raises", "steps", "outlasts", TaskSpec("z", "Z", depends_on=["steps"])
    )

    async def handler(job, desk):
        if job.task.id == "z" or job.claim.attempt > 1:
            return "afterwards"
        await desk.pause(job.task.id)
        if job.task.id == "raises":
            raise ValueError("red")
        if job.task.id == "steps":
            await job.step("build", lambda: "built")
        if job.task.id == "outlasts":
            await desk.pause("again")
        return bool(job.lost)

    supervisor = supervise(handler, plan, concurrency=4, retry_in=0)
    assert len({supervisor.hear() for _ in range(4)}) == 4
    own_server.stop()
    for _ in range(4):
        supervisor.go_on()
    eventually(lambda: supervisor.logged("waiting for the store"))
    own_server.start()
    eventually(lambda: supervisor.logged("the store is back"))
    supervisor.go_on()
    eventually(lambda: store.plans.progress(plan).finished or supervisor.go_on())

    assert supervisor.result() == JobCounts(completed=5, retried=1)
    evidence = Counter(task.evidence for task in store.tasks.list(plan))
    assert evidence == {False: 3, "afterwards": 2}
    assert len(supervisor.logged("waiting for the store")) == 1


@pytest.mark.postgres
def test_busy_loops_do_each_task_once_through_a_restart(store, own_server, plan_of, supervise):
    gate = TaskSpec("gate", "Keeps the loops until the restart", requires_approval=True)
    plan = plan_of(*map(str, range(300)), gate)

    async def handler(job, desk):
        desk.say(job.task.id)

    supervisors = [supervise(handler, plan, concurrency=n) for n in (1, 4)]
    eventually(lambda: len(store.workers.list()) == 2)
    handled = []
    while len(handled) < 5:
        handled += [each.hear() for each in supervisors if each.has_said_more()]
    own_server.stop()
    own_server.start()
    store.tasks.approve(plan, "gate")
    while any(each.is_running() or each.has_said_more() for each in supervisors):
        handled += [each.hear() for each in supervisors if each.has_said_more()]

    assert sum(each.result().completed for each in supervisors) == 301
    assert sorted(handled) == sorted(task.id for task in store.tasks.list(plan, ["done"]))


def test_a_reaper_that_is_back_first_leaves_a_loop_time_to_report(new_database, database, clock):
    def overdue_claims_ended():
        return reaper.reap(store._db, stalls=stalls)

    def handler(job):
        worker.stop()
        clock.advance(minutes=10)  # An outage, in which the deadline passes.
        ended.append(overdue_claims_ended())
        clock.advance(seconds=2)
        ended.append(overdue_claims_ended())
        clock.advance(seconds=2)
        ended.append(overdue_claims_ended())

    with Store.open(new_database(database), clock=clock) as store:
        tasks = [TaskSpec(id, "Work", time_limit=60) for id in ("by hand", "in a loop")]
        store.plans.create(store.projects.create("App"), "p", "P", tasks=tasks, status="active")
        stalls, ended = reaper.Stalls(clock(), interval=20), []
        # The loop would notice the deadline by the store's clock, which it cannot in an outage.
        with (
            patch.object(ClaimIsLost, "look", return_value=[]),
            store.workers.attach("claude", stale_after=3600, reap=False) as worker,
        ):
            store.claims.next(worker)
            worker.run(handler, max_retries=0)
    assert ended == [1, 0, 1]


@pytest.mark.long
@pytest.mark.postgres
def test_the_time_limit_and_ctrl_c_need_no_store(store, own_server, plan_of, supervise):
    plan = plan_of(TaskSpec("short", "Work", time_limit=1), "endless")
    supervisor = supervise(lambda job, desk: desk.until_lost(job), plan, concurrency=2)
    assert {supervisor.hear(), supervisor.hear()} == {"short", "endless"}
    own_server.stop()
    assert supervisor.hear() == "lost"
    supervisor.signal(signal.SIGINT)
    assert supervisor.hear() == "lost"
    assert supervisor.result() == "KeyboardInterrupt"
    own_server.start()
    store.workers.recover()
    assert store.plans.progress(plan).counts["pending"] == 2


@pytest.mark.sqlite
def test_a_report_is_repeated_while_the_file_is_locked(store, url, plan, supervise):
    async def handler(job, desk):
        await desk.pause()
        return "kept"

    supervisor = supervise(handler, plan, busy_timeout=0.05)
    supervisor.hear()
    with closing(sqlite3.connect(make_url(url).database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        supervisor.go_on()
        eventually(lambda: supervisor.logged("waiting for the store"))
    assert supervisor.result() == JobCounts(completed=1)
    assert store.tasks.get(plan, "a").evidence == "kept"
