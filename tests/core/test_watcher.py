"""Any number of waiters share one watcher."""

import asyncio
import threading
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial

import pytest
from sqlalchemy import create_engine

from planstore import AsyncStore, InvalidState, PlanNotFound, Store, TaskSpec, WorkerLost
from planstore.core import watcher
from planstore.core.claims.request import ClaimScope
from planstore.core.spend.amounts import Amounts
from planstore.testing import ClaimFactory, ProviderPauseFactory, TaskFactory, WorkerFactory

from support.processes import Child, eventually, in_thread
from support.watching import statements, until_waiting

POLLS_A_SECOND = round(1 / watcher.POLL_INTERVAL)


def waiters(store):
    return len(
        {id(each) for some in list(store._shared.watcher._waiters.values()) for each in some}
    )


def statements_in_a_seconds_polls(store):
    until_waiting(store)
    with statements(store) as seen:
        eventually(lambda: sum("AS horizon" in sql for sql in seen[:]) > POLLS_A_SECOND)
    return seen


@contextmanager
def waiting(store, calls):
    """Futures for calls that are all waiting. Those that still are end with the store."""
    futures = [in_thread(call) for call in calls]
    eventually(lambda: waiters(store) == len(futures))
    yield futures
    store.close()
    wait(futures)


@pytest.mark.slow
def test_two_hundred_threads_of_every_kind_cost_no_more_than_a_few(url, store, plan, clock):
    with store.transaction() as tx:
        session = tx.sessions.create("supervisor")
        workers = [tx.workers.create(session.id, "claude") for _ in range(50)]
        gated = [TaskSpec("gated", "Gated", requires_approval=True)]
        plans = [tx.plans.create(plan.project_id, f"{n}", "P", tasks=gated) for n in range(50)]
        projects = [tx.projects.create(f"{n}") for n in range(50)]
    mine = Store.open(url, clock=clock)
    calls = []
    for worker, own_plan, project in zip(workers, plans, projects, strict=True):
        calls += [
            partial(mine.claims.next, worker, wait=600, reserve_tokens=len(calls)),
            partial(mine.claims.next, worker, own_plan, wait=600),
            partial(mine.claims.take, worker, own_plan, "gated", wait=600),
            partial(list, mine.events.follow(project)),
        ]
    with waiting(mine, calls):
        seen = statements_in_a_seconds_polls(mine)
    assert len(seen) < 100
    assert all(sql.startswith("SELECT") for sql in seen)


@pytest.mark.slow
def test_two_hundred_coroutines_follow_as_one(url):
    async def main():
        async with AsyncStore.open(url) as aio:
            followers = [asyncio.create_task(anext(aio.events.follow(None))) for _ in range(200)]
            await asyncio.to_thread(eventually, lambda: waiters(aio.blocking) == 200)
            seen = await asyncio.to_thread(statements_in_a_seconds_polls, aio.blocking)
            await aio.events.emit("news")
            return len(seen), {event.kind for event in await asyncio.gather(*followers)}

    count, kinds = asyncio.run(main())
    assert (count < 100, kinds) == (True, {"news"})


def test_one_new_task_does_not_send_every_waiter_to_claim(url, store, plan, worker, clock):
    mine = Store.open(url, clock=clock)
    with waiting(mine, [lambda: mine.claims.next(worker, wait=600)] * 40) as futures:
        with statements(mine) as seen:
            store.tasks.create(plan, TaskSpec("new", "New"))
            (winner,), _ = wait(futures, return_when="FIRST_COMPLETED")
            until_waiting(mine)
        assert winner.result().task_id == "new"
    # The winner hands on to the next, and a slow claim may be joined by one more each second.
    assert sum(sql.startswith("UPDATE planstore_workers") for sql in seen) < 10


def test_a_waiter_that_cannot_run_delays_no_other(store, plan, worker, monkeypatch):
    monkeypatch.setattr(watcher, "LOOK_INTERVAL", 600)
    claimer = store.claims._claimer(worker, ClaimScope(), 1, 600, Amounts(), None)
    claimer.attempt()
    with store._shared.watcher.watching(watcher.Waiter(lambda: None), claimer.conditions()):
        behind = in_thread(store.claims.next, worker, wait=600)
        eventually(lambda: waiters(store) == 2)
        until_waiting(store)
        store.tasks.create(plan, TaskSpec("new", "New"))
        assert behind.result().task_id == "new"


def test_a_change_that_logs_nothing_is_noticed(store, plan, worker):
    waiter = in_thread(store.claims.next, worker, wait=600)
    until_waiting(store)
    assert TaskFactory(plan=plan).id == waiter.result().task_id


@pytest.mark.postgres
def test_a_log_that_is_held_back_delays_no_claim(store, plan, worker):
    waiter = in_thread(store.claims.next, worker, wait=600)
    with store.engine.begin() as connection:
        store.using(connection).events.emit("uncommitted")
        until_waiting(store)
        store.tasks.create(plan, TaskSpec("new", "New"))
        assert waiter.result().task_id == "new"


def test_waiting_beats(store, plan, worker, clock):
    waiter = in_thread(store.claims.next, worker, plan, wait=600)
    until_waiting(store)
    later = clock.advance(80)
    eventually(lambda: store.workers.get(worker).last_heartbeat == later)
    clock.advance(80)
    store.workers.reap()
    store.tasks.create(plan, TaskSpec("new", "New"))
    assert waiter.result().task_id == "new"


@pytest.mark.parametrize("error", [WorkerLost, PlanNotFound, InvalidState])
def test_a_wait_ends_with_its_worker_its_plan_or_its_store(url, store, plan, worker, error):
    with Store.open(url) as mine:
        waiter = in_thread(mine.claims.next, worker.id, plan.id, wait=600)
        until_waiting(mine)
        {
            WorkerLost: lambda: store.workers.reclaim(worker),
            PlanNotFound: lambda: store.plans.delete(plan),
            InvalidState: mine.close,
        }[error]()
        assert isinstance(waiter.exception(), error)
    eventually(lambda: "planstore-watcher" not in [t.name for t in threading.enumerate()])


def test_what_comes_due_just_before_the_end_of_a_wait_is_claimed(store, worker, clock, monkeypatch):
    monkeypatch.setattr(watcher, "LOOK_INTERVAL", 600)
    claim = ClaimFactory()
    store.claims.release(claim, retry_in=60)
    waiter = in_thread(store.claims.next, worker, wait=1)
    until_waiting(store)
    clock.advance(60)
    assert waiter.result().task_id == claim.task_id


def test_an_idle_store_does_not_search_a_long_queue_again(store, plan, worker):
    holder = ClaimFactory(task__plan=plan, task__resources=["src"])
    tasks = [TaskSpec(f"{n}", "Edit", resources=[f"src/{n}"]) for n in range(100)]
    long = store.plans.create(plan.project_id, "long", "Long", tasks=tasks)
    assert store.claims.next(worker, long, wait=0.01) is None

    with statements(store) as seen:
        assert store.claims.next(worker, long, wait=0.01) is None
        waiter = in_thread(store.claims.next, worker, long, wait=600)
        until_waiting(store)
    assert not any("AS needs" in sql for sql in seen)
    store.claims.complete(holder)
    assert waiter.result().task_id == "0"


@pytest.mark.parametrize("queued_by_another", [False, True])
def test_a_delay_that_ends_has_a_long_queue_searched_again(
    store, plan, worker, clock, queued_by_another
):
    ClaimFactory(task__plan=plan, task__resources=["src"])
    tasks = [TaskSpec(f"{n}", "Edit", resources=["src"]) for n in range(20)]
    long = store.plans.create(plan.project_id, "l", "L", tasks=[*tasks, TaskSpec("free", "Free")])
    store.claims.release(store.claims.next(worker, long), retry_in=60)
    assert store.claims.next(worker, long, wait=0.01) is None

    paused = WorkerFactory(provider=ProviderPauseFactory(provider="codex").provider)
    clock.advance(60)
    if queued_by_another:
        store.claims.next(paused, long)
    assert store.claims.next(worker, long, wait=0.01).task_id == "free"


def test_a_forked_child_waits_by_itself(store, plan, worker):
    parent = in_thread(store.claims.next, worker, wait=600)
    until_waiting(store)
    cursor = store.events.last_id(None)
    child = Child(lambda: next(store.events.follow(None, cursor)).kind)
    store.tasks.create(plan, TaskSpec("new", "New"))
    assert (child.result(), parent.result().task_id) == ("task.created", "new")


def test_a_database_that_only_one_thread_reaches_can_be_waited_on():
    with Store.open(create_engine("sqlite://")) as store:
        plan = store.plans.create(store.projects.create("P"), "p", "P", tasks=[TaskSpec("a", "A")])
        worker = store.workers.create(store.sessions.create("s").id, "claude")
        store.claims.release(store.claims.next(worker, plan), retry_in=0.1)
        assert store.claims.next(worker, plan, wait=600).attempt == 2
