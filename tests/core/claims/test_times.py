"""When a task may start, how long an attempt may last, and the times that are recorded."""

from datetime import timedelta

import pytest

from planstore import ClaimLost, ClaimNotFound, InvalidInput, InvalidState, TaskSpec
from planstore.testing import TaskFactory, WorkerFactory

from support.processes import in_thread
from support.watching import ids, kinds, now, only_reads, until_waiting

MINUTE = timedelta(minutes=1)


@pytest.fixture
def worker(store):
    """It is never stale."""
    return WorkerFactory(stale_after=timedelta(days=1))


def test_a_task_is_not_claimed_before_start_after_whatever_happens_to_it(
    store, plan, worker, clock
):
    start = clock() + MINUTE
    store.tasks.create(plan, TaskSpec("later", "Later", start_after=start, priority=1))
    store.tasks.cancel(plan, "later")
    store.tasks.requeue(plan, "later")
    why = store.plans.explain(plan)["later"]
    assert (why.reason, why.until, store.status().ready) == ("not_before", start, 1)
    assert store.claims.next(worker) is None
    with pytest.raises(InvalidState, match="may not start before"):
        store.claims.take(worker, plan, "later")

    TaskFactory(plan=plan, id="other")
    clock.set(start)
    claim = store.claims.next(worker)
    assert (claim.task_id, claim.task.start_after, claim.task.not_before) == ("later", start, None)


def test_a_sync_moves_the_start_and_leaves_a_retry_delay(store, plan, worker, clock):
    def sync(start):
        store.plans.sync(plan, [TaskSpec("a", "A", start_after=start)])

    sync(clock() + MINUTE)
    sync(None)
    store.claims.release(store.claims.next(worker), retry_in=60)
    sync(clock() + 2 * MINUTE)
    assert store.status().ready == 1
    clock.advance(60)
    assert store.claims.next(worker) is None
    clock.advance(60)
    assert store.claims.next(worker).task_id == "a"


def test_a_waiting_claim_wakes_at_the_start(store, plan, worker, clock):
    TaskFactory(plan=plan, id="later", start_after=clock() + MINUTE)
    waiting = in_thread(store.claims.next, worker, wait=60)
    until_waiting(store)
    assert only_reads(store)
    clock.advance(60)
    assert waiting.result().task_id == "later"


def test_the_shorter_time_limit_gives_the_deadline(store, plan, worker, clock):
    for id, limit in {"a": None, "b": None, "c": 60, "d": 60, "e": 600}.items():
        store.tasks.create(plan, TaskSpec(id, id, time_limit=limit))
    with pytest.raises(InvalidInput, match="time_limit"):
        store.claims.next(worker, time_limit=-1)
    claims = [
        store.claims.next(worker),
        store.claims.next(worker, time_limit=2 * MINUTE),
        store.claims.take(worker, plan, "c"),
        *store.claims.batch(worker, limit=2, time_limit=300),
    ]
    assert [claim.deadline for claim in claims] == [
        None,
        *(clock() + n * MINUTE for n in (2, 1, 1, 5)),
    ]
    assert store.claims.held(worker) == claims


def test_an_overdue_claim_ends_though_its_worker_beats(store, plan, worker, clock):
    TaskFactory(plan=plan, id="slow", time_limit=60)
    TaskFactory(plan=plan, id="other")
    slow, other = store.claims.batch(worker, limit=2)
    run = store.runs.start(slow)
    clock.advance(60)
    store.claims.heartbeat(slow)
    assert store.workers.reap() == 0
    clock.advance(1)
    assert store.workers.reap() == 1

    with pytest.raises(ClaimLost, match="timed_out"):
        store.claims.complete(slow)
    task = now(store, slow)
    assert (task.status, task.reclaim_count, task.retry_count) == ("pending", 1, 0)
    assert "task.timed_out" in kinds(store, slow)
    assert store.claims.check(other)
    assert store.runs.start(store.claims.next(worker)).id == run.id


def test_a_task_that_always_overruns_is_blocked(store, plan, worker, clock):
    task = TaskFactory(plan=plan, time_limit=1)
    for _ in range(2):
        store.claims.next(worker)
        clock.advance(2)
        store.workers.reap(max_reclaims=1)
    task = now(store, task)
    assert (task.status, task.reason) == ("blocked", "reaped 2 times: it overran its time limit")


def test_a_late_report_stands_if_it_comes_before_the_reaper(store, plan, worker, clock):
    task = TaskFactory(plan=plan, time_limit=1)
    claim = store.claims.next(worker)
    clock.advance(2)
    store.claims.complete(claim)
    assert (store.workers.reap(), now(store, task).status) == (0, "done")


def test_an_overdue_claim_of_a_dead_worker_counts_once(store, plan, clock):
    task, worker = TaskFactory(plan=plan, time_limit=1), WorkerFactory()
    store.claims.next(worker)
    clock.advance(100)
    assert (store.workers.reap(), now(store, task).reclaim_count) == (1, 1)
    assert store.workers.get(worker).status == "crashed"


def test_a_token_is_enough_to_beat(store, plan, clock):
    TaskFactory(plan=plan)
    claim = store.claims.next(WorkerFactory())
    for _ in range(2):
        clock.advance(80)
        store.claims.heartbeat(claim.token)
        assert store.workers.reap() == 0
    store.claims.release(claim)
    clock.advance(80)
    with pytest.raises(ClaimLost):
        store.claims.heartbeat(claim.token)
    with pytest.raises(ClaimNotFound):
        store.claims.heartbeat("unknown")
    assert store.workers.get(claim.worker_id).last_heartbeat == clock() - timedelta(seconds=80)


def test_a_task_records_its_first_start_and_its_end(store, plan, worker, clock):
    task, began = TaskFactory(plan=plan), clock()

    def times():
        return now(store, task).started_at, now(store, task).finished_at

    assert times() == (None, None)
    claim = store.claims.next(worker)
    clock.advance(60)
    store.claims.fail(claim, "red", max_retries=0)
    assert times() == (began, began + MINUTE)
    store.tasks.requeue(plan, task.id)
    assert times() == (began, None)
    clock.advance(60)
    assert ids(store.claims.complete(store.claims.next(worker))) == []
    assert times() == (began, began + 2 * MINUTE)
    assert store.tasks.create(plan, TaskSpec("ticked", "Ticked", done=True)).finished_at == clock()
