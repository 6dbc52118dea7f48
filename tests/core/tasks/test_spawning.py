"""Prerequisites that a task finds out about in mid-run."""

import pytest

from planstore import ClaimLost, DependencyCycle, DepthExceeded, TaskNotFound, TaskSpec
from planstore.testing import ClaimFactory, TaskFactory

from support.watching import ids, now


def specs(*names):
    return [TaskSpec(name, name) for name in names]


@pytest.fixture
def claim(plan):
    return ClaimFactory(task__plan=plan, task__id="P")


def test_a_spawner_goes_on_once_its_chain_has_succeeded_or_failed(store, plan, worker, claim):
    run = store.runs.start(claim)
    spawned = store.claims.spawn(claim, specs("A", "B"), chain=True)
    assert store.claims.spawn(claim, specs("A", "B"), chain=True) == spawned
    assert store.tasks.dependencies(plan.id) == {"P": ["A", "B"], "A": [], "B": ["A"]}
    with pytest.raises(ClaimLost):
        store.claims.spawn(claim, specs("C"))

    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)
    assert store.runs.get(run.id).status == "waiting"
    assert ids(store.claims.complete(store.claims.next(worker.id))) == ["P"]
    assert store.runs.get(run.id).status == "queued"

    resumed = store.runs.start(store.claims.next(worker.id))
    receipts = store.runs.receipts(plan.id, resumed.depends_on)
    assert {id: receipt.outcome for id, receipt in receipts.items()} == {"A": "failed", "B": "done"}
    assert (resumed.id, now(store, claim).retry_count) == (run.id, 0)


def test_an_authors_edge_still_needs_success(store, plan, worker, claim):
    TaskFactory(id="authored", depends_on=[TaskFactory(plan=plan, id="X")])
    assert store.claims.spawn(claim, depends_on=["X"]) == []
    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)
    assert ids(store.tasks.ready(plan.id)) == ["P"]

    store.tasks.add_dependency(plan.id, "P", "X")
    assert store.tasks.ready(plan.id) == []


def test_requeuing_a_failed_prerequisite_makes_the_spawner_wait_again(store, plan, worker, claim):
    run = store.runs.start(claim)
    store.claims.spawn(claim, specs("A"))
    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)
    store.tasks.requeue(plan.id, "A")
    assert (ids(store.tasks.ready(plan.id)), store.runs.get(run.id).status) == (["A"], "waiting")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"tasks": specs("A"), "depends_on": ["after"]}, DependencyCycle),
        ({"tasks": [TaskSpec("A", "A", depends_on=["P"])]}, DependencyCycle),
        ({"depends_on": ["P"]}, DependencyCycle),
        ({"depends_on": ["nothing"]}, TaskNotFound),
        ({"tasks": specs("A", "B", "C"), "chain": True, "max_depth": 2}, DepthExceeded),
    ],
)
def test_a_bad_spawn_writes_nothing(store, plan, claim, arguments, error):
    TaskFactory(id="after", depends_on=[claim.task])
    with pytest.raises(error):
        store.claims.spawn(claim, **arguments)
    assert store.tasks.dependencies(plan.id) == {"P": [], "after": ["P"]}
    assert store.claims.check(claim)


def test_endless_spawning_ends(store, worker, claim):
    for depth in range(8):
        store.claims.spawn(claim, specs(f"level-{depth}"))
        claim = store.claims.next(worker.id)
    with pytest.raises(DepthExceeded, match="8"):
        store.claims.spawn(claim, specs("one too many"))


def test_authored_and_finished_edges_are_no_depth(store, plan, worker):
    chain = [TaskSpec(f"{n}", "Step", depends_on=[f"{n - 1}"][:n], done=n < 49) for n in range(99)]
    store.plans.create(plan.project_id, "chain", "Chain", tasks=chain, status="active")
    for round in range(3):
        claim = store.claims.next(worker.id)
        assert claim.task_id == "49"
        store.claims.spawn(claim, specs(f"extra-{round}"), max_depth=1)
        store.claims.complete(store.claims.next(worker.id))


@pytest.mark.parametrize("chain", [False, True])
def test_an_edge_that_the_caller_wrote_needs_success(store, plan, worker, claim, chain):
    run = store.runs.start(claim)
    deploy = TaskSpec("deploy", "Deploy", depends_on=["migrate"])
    announce = TaskSpec("announce", "Announce", depends_on=["deploy"])
    store.claims.spawn(claim, [*specs("migrate"), deploy, announce], chain=chain)
    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)

    assert (ids(store.tasks.ready(plan.id)), store.runs.get(run.id).status) == (["P"], "queued")
    receipts = store.runs.receipts(plan.id, store.runs.get(run.id).depends_on)
    assert [each.outcome for each in receipts.values()] == ["failed", "unreachable", "unreachable"]
    assert receipts["announce"].receipt == {"reason": "cannot run, as 'migrate' has failed"}
    why = store.plans.explain(plan.id)
    assert (why["P"].reason, why["deploy"].reason) == ("claimable", "unreachable")

    store.tasks.requeue(plan.id, "migrate")
    assert store.runs.receipts(plan.id, ["deploy"]) == {}
    for expected in ("migrate", "deploy", "announce", "P"):
        assert ids(store.tasks.ready(plan.id)) == [expected]
        store.claims.complete(store.claims.next(worker.id))


@pytest.mark.parametrize(
    ("decide", "id", "ready"),
    [("skip", "base", ["needed"]), ("skip", "needed", ["P"]), ("cancel", "needed", [])],
)
def test_a_stored_prerequisite_that_cannot_run_wakes_its_spawner(
    store, plan, claim, decide, id, ready
):
    TaskFactory(id="needed", depends_on=[TaskFactory(plan=plan, id="base", failed=True)])
    store.claims.spawn(claim, depends_on=["needed"])
    assert ids(store.tasks.ready(plan.id)) == ["P"]
    getattr(store.tasks, decide)(plan.id, id)
    assert ids(store.tasks.ready(plan.id)) == ready


def test_a_new_edge_and_a_sync_change_whether_a_prerequisite_can_run(store, plan, worker):
    def sync(*depends_on):
        store.plans.sync(plan.id, [*specs("P", "base"), TaskSpec("X", "X", depends_on=depends_on)])
        return ids(store.tasks.ready(plan.id))

    sync()
    store.claims.spawn(store.claims.next(worker.id), depends_on=["X"])
    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)
    assert (sync("base"), sync()) == (["P"], ["X"])
    store.tasks.add_dependency(plan.id, "X", "base")
    assert ids(store.tasks.ready(plan.id)) == ["P"]


def test_a_chain_keeps_its_order_around_a_task_that_cannot_run(store, plan, worker, claim):
    sign_off = TaskSpec("sign-off", "Sign off", requires_approval=True)
    deploy = TaskSpec("deploy", "Deploy", depends_on=["migrate"])
    store.claims.spawn(claim, [*specs("migrate"), sign_off, deploy, *specs("tell")], chain=True)
    store.claims.fail(store.claims.next(worker.id), "no", max_retries=0)
    assert store.tasks.ready(plan.id) == []

    store.tasks.approve(plan.id, "sign-off")
    for expected in ("sign-off", "tell", "P"):
        assert ids(store.tasks.ready(plan.id)) == [expected]
        store.claims.complete(store.claims.next(worker.id))
