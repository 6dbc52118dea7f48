"""Several reads of one moment."""

import pytest

from planstore import InvalidState, Store, TaskNotFound, TaskSpec
from planstore.testing import TaskFactory

from support.watching import all_events


def reads(store, plan):
    return [
        store.tasks.list(plan),
        store.tasks.find(claimable=True),
        store.tasks.attempts(plan, "a"),
        store.plans.progress(plan),
        store.plans.explain(plan),
        store.workers.list(),
        store.events.after(None),
        store.events.last_id(None),
        store.status(),
    ]


def sees_one_moment(store, clock):
    project = store.projects.create("App")
    plan = store.plans.create(project, "p", "P", tasks=[TaskSpec("a", "A")], status="active")
    worker = store.workers.create(store.sessions.create("test").id, "claude")
    before = reads(store, plan)
    with store.snapshot() as view:
        store.claims.complete(store.claims.next(worker))
        clock.advance(days=1)
        with pytest.raises(TaskNotFound):
            view.tasks.get(plan, "nobody")
        assert reads(view, plan) == before
    return reads(store, plan) != before


def test_writers_go_on_and_it_does_not_see_them(store, clock):
    assert sees_one_moment(store, clock)


def test_a_store_in_memory_does_the_same(clock):
    with Store.open(":memory:", clock=clock) as store:
        assert sees_one_moment(store, clock)


def test_it_neither_writes_nor_waits_nor_outlives_its_block(store, plan, worker):
    with store.snapshot() as view:
        for call in (
            lambda: view.plans.set_status(plan, "paused"),
            lambda: view.claims.next(worker),
            lambda: view.transaction().__enter__(),
            lambda: next(view.events.follow(None, timeout=1)),
        ):
            with pytest.raises(InvalidState):
                call()
        assert view.plans.get(plan).status == "active"
    with pytest.raises(InvalidState, match="ended"):
        view.plans.get(plan)


def test_the_blocks_own_error_passes_unchanged(store):
    with pytest.raises(OSError, match="ours"), store.snapshot():
        raise OSError("ours")


def test_inside_a_transaction_it_sees_what_that_has_written(store):
    task = TaskFactory()
    with store.transaction() as tx:
        tx.tasks.skip(task.plan_id, task.id)
        with tx.snapshot() as view:
            assert view.tasks.get(task.plan_id, task.id).status == "skipped"
        tx.tasks.requeue(task.plan_id, task.id)


@pytest.mark.postgres
def test_its_cursor_passes_no_event_that_it_cannot_see(store):
    store.events.emit("first")
    with store.engine.connect() as slow:
        store.using(slow).events.emit("second")
        store.events.emit("third")
        with store.snapshot() as view:
            slow.commit()
            seen, cursor = view.events.after(None), view.events.last_id(None)
    assert seen + store.events.after(None, cursor) == all_events(store)
