"""At most so many live claims for a provider."""

import os
import signal

import pytest

from planstore import InvalidInput, InvalidState, Store, TaskSpec
from planstore.testing import ProviderLimitFactory, TaskFactory, WorkerFactory

from support.processes import Child, in_thread, race
from support.watching import all_events, only_reads, until_waiting


def fill(store, plan, count):
    store.plans.sync(plan, [TaskSpec(f"{n}", "Work") for n in range(count)])


def test_a_limit_binds_one_provider_in_every_project(store, plan, worker):
    fill(store, plan, 9)
    elsewhere = TaskFactory(priority=1)
    store.claims.next(WorkerFactory(), elsewhere.plan)
    store.workers.set_limit("claude", 3)
    first, _ = store.claims.batch(worker, limit=9)
    with pytest.raises(InvalidState, match=r"free slot of claude \(limit 3\)"):
        store.claims.take(worker, plan, "8")
    assert store.claims.next(WorkerFactory(provider="codex"))

    store.workers.set_limit("claude", 2)
    store.claims.complete(first)
    assert store.claims.next(worker, plan) is None
    store.workers.set_limit("claude", None)
    assert len(store.claims.batch(worker, limit=9)) == 6


def test_each_change_of_a_limit_is_logged(store):
    for limit in (None, 2, 2, 0, None, 1):
        store.workers.set_limit("codex", limit)
    for bad in (-1, 1.5, "2", True):
        with pytest.raises(InvalidInput, match="limit"):
            store.workers.set_limit("codex", bad)
    assert store.workers.limits() == {"codex": 1}
    assert [(event.kind, event.payload) for event in all_events(store)] == [
        ("provider.limited", {"provider": "codex", "limit": limit}) for limit in (2, 0, None, 1)
    ]


def test_a_task_waits_for_a_slot_if_every_worker_that_fits_is_full(store, plan, worker):
    ProviderLimitFactory(max_claims=0)
    WorkerFactory(provider="codex")
    TaskFactory(plan=plan, id="free")
    TaskFactory(plan=plan, id="pinned", providers=["claude"])

    def reasons(**who):
        return [(why.reason, why.provider) for why in store.plans.explain(plan, **who).values()]

    assert reasons() == [("claimable", None), ("provider_full", "claude")]
    assert reasons(worker_id=worker) == [("provider_full", "claude")] * 2


def test_a_waiting_claim_wakes_when_a_slot_frees(store, plan, worker):
    fill(store, plan, 3)
    store.workers.set_limit("claude", 1)
    held = store.claims.next(WorkerFactory())
    for id, free_a_slot in [
        ("1", lambda: store.claims.complete(held)),
        ("2", lambda: store.workers.set_limit("claude", 2)),
    ]:
        waiting = in_thread(store.claims.next, worker, wait=60)
        until_waiting(store)
        assert only_reads(store)
        free_a_slot()
        assert waiting.result().task_id == id


def test_of_16_racing_claimers_3_hold_a_task(store, url, plan):
    fill(store, plan, 32)
    store.workers.set_limit("claude", 3)
    workers = [WorkerFactory().id for _ in range(16)]

    def claim(number, go):
        with Store.open(url) as own:
            go()
            return len(own.claims.batch(workers[number], limit=1 + number % 2))

    assert sum(race(16, claim)) == store.status().running == 3


def test_a_killed_holders_slot_comes_back(store, url, plan, clock):
    fill(store, plan, 2)
    store.workers.set_limit("claude", 1)

    def claim_and_die():
        with Store.open(url, clock=clock) as own, own.workers.attach("claude") as worker:
            own.claims.next(worker)
            os.kill(os.getpid(), signal.SIGKILL)

    Child(claim_and_die).process.join()
    clock.advance(91)
    successor = WorkerFactory()
    assert store.claims.next(successor) is None
    assert store.workers.reap() == 1
    assert store.claims.next(successor).task_id == "0"
