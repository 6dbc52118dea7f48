"""A task that keeps coming back with no progress."""

import pytest

from planstore import BudgetExceeded, StoreUnavailable
from planstore.testing import TaskFactory

from support.watching import now

WAYS = {
    "release": lambda store, claim: store.claims.release(claim),
    "idle spawn": lambda store, claim: store.claims.spawn(claim, depends_on=["done"]),
    "the store": lambda store, claim: store.claims.fail(claim, StoreUnavailable("Down")),
    "no such budget": lambda store, claim: store.claims.fail(claim, BudgetExceeded("Mine")),
}


@pytest.fixture
def task(plan):
    TaskFactory(plan=plan, id="done", done=True)
    return TaskFactory(plan=plan)


@pytest.mark.parametrize("give_back", WAYS.values(), ids=WAYS)
def test_the_third_waits_and_the_tenth_blocks(store, clock, task, worker, give_back):
    waits = []
    while claim := store.claims.next(worker):
        give_back(store, claim)
        waits.append(((now(store, task).not_before or clock()) - clock()).total_seconds())
        clock.advance(waits[-1])
    assert (len(waits), waits[:2]) == (10, [0, 0])
    assert all(2**n <= wait <= 2 ** (n + 1) for n, wait in enumerate(waits[2:9]))
    (item,) = store.attention()
    assert item.about.startswith("given back 10 times in a row with no progress")
    assert (item.kind, now(store, task).retry_count) == ("blocked", 0)

    store.tasks.requeue(task.plan_id, task.id)
    give_back(store, store.claims.next(worker))
    assert store.claims.next(worker)


def test_a_new_step_or_a_stated_delay_does_not_count(store, clock, task, worker):
    for number in range(24):
        claim = store.claims.next(worker)
        if number % 3 == 2:
            store.runs.start(claim)
            store.steps.transition(claim, store.steps.start(claim, f"{number}").id, "completed")
        store.claims.release(claim)
    for _ in range(12):
        store.claims.release(store.claims.next(worker), retry_in=1)
        clock.advance(1)
    assert now(store, task).status == "pending"
