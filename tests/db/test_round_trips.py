"""What a claim and a completion cost on the wire, counted at a proxy."""

import statistics
from itertools import pairwise

import pytest

from planstore import ClaimLost, Store, TaskSpec
from planstore.core.claims.request import ClaimScope
from planstore.core.spend.amounts import Amounts

from support.proxy import SYNC, Proxy
from support.watching import ids, kinds

pytestmark = pytest.mark.postgres


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def remote(proxy, clock):
    """With a clock of its own, it never asks for the server's."""
    with Store.open(proxy.url, clock=clock) as store:
        yield store


@pytest.fixture
def chain(store, plan):
    tasks = [TaskSpec(f"{n}", "Work", depends_on=[f"{n - 1}"][:n]) for n in range(12)]
    return store.plans.create(plan.project_id, "chain", "Chain", tasks=tasks, status="active")


WAYS = {
    "by plan": lambda claims, worker, plan, n: claims.next(worker, plan),
    "waiting": lambda claims, worker, plan, n: claims.next(worker, plan, wait=60),
    "anywhere": lambda claims, worker, plan, n: claims.next(worker, wait=60),
    "by project": lambda claims, worker, plan, n: claims.next(worker, project_id=plan.project_id),
    "by name": lambda claims, worker, plan, n: claims.take(worker, plan, f"{n}"),
}


@pytest.mark.parametrize("claim", WAYS.values(), ids=WAYS)
def test_a_claim_and_a_completion_take_five(proxy, remote, chain, worker, claim):
    for number in range(10):  # Statements are prepared on the way.
        with proxy.counting() as flights:
            made_ready = remote.claims.complete(claim(remote.claims, worker, chain, number))
        assert (ids(made_ready), len(flights)) == ([f"{number + 1}"], 5)


def test_the_servers_clock_adds_one(proxy, chain, worker):
    with Store.open(proxy.url) as remote, proxy.counting() as flights:
        claim = remote.claims.next(worker, chain)
    assert (claim.task_id, sum(b"planstore" in b"".join(f) for f in flights)) == ("0", 2)
    assert sum(b"clock_timestamp" in b"".join(flight) for flight in flights) == 1


@pytest.mark.parametrize("way", ["next", "take"])
def test_under_a_budget_they_take_at_most_nine(store, proxy, remote, chain, worker, way):
    store.budgets.set(chain.project_id, usd=100, period="day")
    for number in range(10):
        named = {"task_id": f"{number}"} if way == "take" else {}
        with proxy.counting() as flights:
            claim = getattr(remote.claims, way)(worker, chain, wait=60, reserve_usd=1, **named)
            remote.claims.complete(claim)
        assert len(flights) <= 9


def test_completing_and_claiming_the_next_take_three(store, proxy, remote, chain, worker):
    claimer = remote.claims._claimer(worker, ClaimScope(plan_id=chain.id), 1, 0, Amounts(), None)
    (claim,) = claimer.attempt()
    for number in range(1, 10):
        with proxy.counting() as flights:
            (claim,) = claimer.attempt(completing={claim.token: None})
        assert (claim.task_id, len(flights)) == (f"{number}", 3)
    assert [event.kind for event in store.events.recent(None, 2)] == [
        "task.claimed",
        "worker.completed",
    ]

    store.tasks.create(chain, TaskSpec("other", "Other"))
    store.tasks.cancel(chain, claim.task_id)
    with pytest.raises(ClaimLost):
        claimer.attempt(completing={claim.token: None})
    assert store.claims.held(worker) == []
    assert kinds(store, claim)[-1] == "task.cancelled"


@pytest.mark.parametrize("scope", ["plan_id", "project_id", None])
def test_the_loop_takes_three_for_a_task(proxy, remote, chain, scope):
    so_far, named = [], {"plan_id": chain.id, "project_id": chain.project_id}
    with remote.workers.attach("claude") as worker:
        options = {scope: named[scope]} if scope else {}
        worker.run(lambda job: so_far.append(len(proxy.flights)), time_limit=600, **options)
    # If the machine stalls, the loop may also look for a loss.
    assert statistics.median(after - before for before, after in pairwise(so_far)) == 3


@pytest.mark.parametrize("has_budget", [False, True])
def test_a_step_takes_seven_with_or_without_a_budget(store, proxy, remote, chain, has_budget):
    def handler(job):
        worker.stop()
        for _ in range(15):
            job.step("step", lambda: so_far.append(len(proxy.flights)))

    so_far = []
    if has_budget:
        store.budgets.set(chain.project_id, usd=100)
    with remote.workers.attach("claude") as worker:
        worker.run(handler, chain)
    assert min(after - before for before, after in pairwise(so_far)) == 7


def test_each_flight_is_written_at_once_and_ends_with_sync(proxy, remote, chain, worker):
    """So the server's idle timeout runs wherever the process is stopped."""
    with proxy.counting() as flights:
        for _ in range(10):
            remote.claims.complete(remote.claims.next(worker, chain))
    assert {(len(flight), flight[0][-len(SYNC) :]) for flight in flights} == {(1, SYNC)}
