"""Sessions, workers and the reaper."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from planstore import InvalidInput, InvalidState, SessionNotFound, Store, WorkerLost
from planstore.testing import ClaimFactory, TaskFactory, WorkerFactory

from support.processes import Child, eventually
from support.watching import all_events, ids, just_before, kinds, now, statements


def test_a_running_worker_shows_its_host_process_and_tasks(store, plan):
    session = store.sessions.create("supervisor", id="s", pid=10, host="build-1")
    worker = store.workers.create(session.id, "codex", model="large", native_fanout=True)
    assert (worker.status, worker.tasks, store.workers.count_running()) == ("idle", (), 0)
    tasks = TaskFactory.create_batch(2, plan=plan)
    store.workers.set_process(worker.id, 11, "boot+5")
    claims = store.claims.batch(worker.id, limit=2)

    (running,) = store.workers.running()
    assert (running.host, running.pid, running.pid_start_time) == ("build-1", 11, "boot+5")
    assert ids(running.tasks) == ids(tasks)
    store.claims.complete(claims[1])
    assert store.workers.get(worker.id).task_id == tasks[0].id
    store.claims.complete(claims[0])
    assert store.workers.count_running() == 0


def test_a_task_can_be_shown_without_a_claim(store, worker):
    task = TaskFactory()
    store.workers.set_task(worker.id, task.plan_id, task.id)
    assert [each.task_id for each in store.workers.running()] == [task.id]
    assert now(store, task).status == "pending"
    store.workers.clear_task(worker.id)
    assert store.workers.running() == []


ENDINGS = {
    "close": lambda store, worker: store.sessions.close(worker.session_id),
    "reclaim": lambda store, worker: store.workers.reclaim(worker.id),
    "clear_task": lambda store, worker: store.workers.clear_task(worker.id, "terminated"),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_ending_a_worker_requeues_its_tasks_uncharged(store, worker, end):
    claims = ClaimFactory.create_batch(2, worker=worker)
    end(store, worker)
    end(store, worker)

    for task in (now(store, claim) for claim in claims):
        assert (task.status, task.retry_count, task.reclaim_count) == ("pending", 0, 0)
    assert store.workers.get(worker.id).status == "terminated"
    assert [e.kind for e in all_events(store)] == ["task.reclaimed"] * 2 + ["worker.terminated"]


@pytest.mark.parametrize("end", [*ENDINGS.values(), lambda store, _: store.workers.reap()])
def test_an_ended_worker_can_only_record_spend(store, worker, clock, end):
    claim = ClaimFactory(worker=worker)
    clock.advance(91)
    end(store, worker)

    for call in (store.workers.heartbeat, store.claims.next, store.workers.clear_task):
        with pytest.raises(WorkerLost):
            call(worker.id)
    store.spend.record(claim.project_id, "claude", cost_usd="1.50", claim=claim)
    assert store.spend.by_provider(claim.project_id) == {"claude": Decimal("1.50")}


def test_unknown_and_ended_sessions(store):
    session = store.sessions.create("client")
    with pytest.raises(InvalidState, match="already"):
        store.sessions.create("client", id=session.id)
    store.sessions.close(session.id)
    for call in (store.sessions.heartbeat, lambda id: store.workers.create(id, "claude")):
        with pytest.raises(InvalidState, match="ended"):
            call(session.id)
        with pytest.raises(SessionNotFound):
            call("nothing")
    assert store.workers.reclaim("nobody") is False
    assert (ids(store.sessions.list()), store.sessions.list(live=True)) == ([session.id], [])


def test_a_worker_is_stale_only_past_its_own_limit(store, clock):
    patient = ClaimFactory(worker__stale_after=timedelta(hours=1))
    claim = ClaimFactory()
    clock.advance(90)
    assert store.workers.reap() == 0
    clock.advance(microseconds=1)
    assert store.workers.reap() == 1

    assert store.workers.get(claim.worker_id).status == "crashed"
    (event,) = store.events.for_task(claim.plan_id, claim.task_id)
    assert (event.kind, event.stream, event.actor) == ("task.reclaimed", "service", None)
    assert event.payload["reason"] == "stale_heartbeat"
    assert store.claims.check(patient)
    assert store.workers.reap(stale_after=90) == 1


def test_a_workers_beats_keep_its_session_alive(store, clock):
    claim, idle = ClaimFactory(), store.sessions.create("client")
    for _ in range(60):
        clock.advance(60)
        store.workers.heartbeat(claim.worker_id)
        assert store.workers.reap() == 0
    assert store.claims.check(claim)
    assert ids(store.sessions.list(live=True)) == [claim.session_id] != [idle.id]


def test_a_claim_counts_as_a_beat(store, worker, clock):
    TaskFactory()
    clock.advance(hours=1)
    claim = store.claims.next(worker.id)
    assert store.workers.reap() == 0
    assert store.claims.check(claim)


@pytest.mark.parametrize("landing", ["heartbeat", "completion"])
def test_what_lands_between_the_reapers_read_and_write_stands(store, url, clock, database, landing):
    claim = ClaimFactory()
    clock.advance(91)

    def land():
        with Store.open(url, clock=clock) as other:
            if landing == "heartbeat":
                other.workers.heartbeat(claim.worker_id)
            else:
                other.claims.complete(claim)

    first_write = {"sqlite": "BEGIN IMMEDIATE", "postgres": "SKIP LOCKED"}[database]
    with just_before(store, first_write, land):
        assert store.workers.reap() == 0
    assert now(store, claim).status == {"heartbeat": "running", "completion": "done"}[landing]


def test_a_reap_that_finds_nothing_takes_no_lock(store, worker):
    with statements(store) as seen:
        assert store.workers.reap() == 0
    assert all(sql.startswith("SELECT") for sql in seen)


def test_a_task_that_kills_its_workers_is_blocked(store, plan, clock):
    poison, sibling = TaskFactory.create_batch(2, plan=plan)
    for _ in range(3):
        assert store.claims.next(WorkerFactory().id).task_id == poison.id
        clock.advance(91)
        assert store.workers.reap(max_reclaims=2) == 1

    assert now(store, poison).status == "blocked"
    assert "reaped 3 times" in now(store, poison).reason
    assert kinds(store, poison)[-1] == "task.blocked"
    assert store.claims.next(WorkerFactory().id).task_id == sibling.id


def beats(store, worker, count=4):
    """Wait until the attached worker has beaten and reaped again."""
    with statements(store) as seen:
        eventually(
            lambda: (
                sum("last_heartbeat, planstore_workers.stale_after" in s for s in seen[:]) >= count
            )
        )
    assert not worker.lost


def test_attach_registers_beats_and_cleans_up(store, clock):
    task = TaskFactory()
    with store.workers.attach("claude", heartbeat=0.01) as worker:
        store.claims.next(worker.id)
        clock.advance(5)
        eventually(lambda: store.workers.get(worker.id).last_heartbeat == clock())
        assert store.workers.get(worker.id).pid == os.getpid()

    assert now(store, task).status == "pending"
    assert store.sessions.list(live=True) == []
    assert [event.kind for event in all_events(store)] == [
        "worker.started",
        "task.claimed",
        "task.reclaimed",
        "worker.terminated",
    ]


def test_a_task_that_always_breaks_its_worker_is_blocked_and_the_rest_go_on(store, plan):
    poison, other = TaskFactory.create_batch(2, plan=plan)
    for _ in range(7):
        with suppress(KeyError), store.workers.attach("claude") as worker:
            claim = store.claims.next(worker.id)
            store.claims.complete(claim, {other.id: "done"}[claim.task_id])

    assert (now(store, poison).status, now(store, other).status) == ("blocked", "done")
    assert now(store, poison).reason == "reaped 6 times: worker raised KeyError"
    assert {claim.outcome for claim in store.claims.list(plan.id, poison.id)} == {"reaped"}
    assert Counter(each.status for each in store.workers.list()) == {"crashed": 6, "terminated": 1}
    assert store.sessions.list(live=True) == []


@pytest.mark.parametrize("exit", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_ctrl_c_exit_and_cancellation_charge_nothing(store, exit):
    task = TaskFactory()
    with suppress(exit), store.workers.attach("claude") as worker:
        store.claims.next(worker.id)
        raise exit
    assert (now(store, task).status, now(store, task).reclaim_count) == ("pending", 0)
    assert store.workers.get(worker.id).status == "terminated"


def test_an_attached_worker_learns_that_it_was_ended(store):
    with store.workers.attach("claude", heartbeat=0.01) as worker:
        store.workers.reclaim(worker.id)
        assert eventually(lambda: worker.lost)


def test_after_a_sleep_workers_get_one_stale_period_to_beat(store, clock):
    alive, dead = ClaimFactory(), ClaimFactory()
    with store.workers.attach("claude", heartbeat=0.01) as worker:
        clock.advance(hours=8)
        for _ in range(4):
            beats(store, worker)
            assert store.claims.check(dead)
            store.workers.heartbeat(alive.worker_id)
            clock.advance(30)
        eventually(lambda: now(store, dead).status == "pending")
        assert store.claims.check(alive)


def test_an_impatient_script_does_not_reap_patient_workers(store, clock):
    claim = ClaimFactory()
    with store.workers.attach("script", heartbeat=0.01, stale_after=2) as worker:
        for _ in range(19):
            clock.advance(1)
            beats(store, worker)
    assert store.claims.check(claim)


def test_attach_refuses_a_heartbeat_that_would_get_it_reaped(store):
    with pytest.raises(InvalidInput, match="shorter"):
        store.workers.attach("claude", heartbeat=20, stale_after=2)


def test_a_killed_workers_task_goes_to_another(store, url):
    task = TaskFactory()

    def claim_and_die():
        with Store.open(url) as mine, mine.workers.attach("doomed", stale_after=0.5) as doomed:
            mine.claims.next(doomed.id)
            os.kill(os.getpid(), signal.SIGKILL)

    Child(claim_and_die).process.join()
    with Store.open(url) as mine, mine.workers.attach("heir", heartbeat=0.05) as heir:
        claim = mine.claims.next(heir.id, wait=60)
        mine.claims.complete(claim)
    assert (claim.attempt, now(store, task).reclaim_count) == (2, 1)
