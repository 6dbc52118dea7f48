"""Tasks that nobody runs, which are done once all that they wait for is."""

from dataclasses import replace
from datetime import timedelta

import pytest

from planstore import InvalidInput, InvalidState, TaskSpec
from planstore.testing import DependencyFactory, TaskFactory

from support.watching import all_events, ids, statements


def work(id, *depends_on, **fields):
    return TaskSpec(id, id, depends_on=depends_on, **fields)


def milestone(id, *depends_on, **fields):
    return work(id, *depends_on, milestone=True, **fields)


@pytest.fixture
def create(store, plan):
    return lambda *specs: store.plans.create(plan.project_id, "p", "P", tasks=specs)


def done(store, plan):
    return ids(store.tasks.list(plan, ["done"]))


def do(store, worker, plan, id):
    return ids(store.claims.complete(store.claims.take(worker, plan, id)))


def test_it_is_done_with_its_last_dependency_and_never_handed_out(store, create, worker, clock):
    plan = create(work("a"), work("b"), milestone("built", "a", "b"), work("ship", "built"))
    assert do(store, worker, plan, "a") == []
    with pytest.raises(InvalidState, match="waits for 'b'"):
        store.claims.take(worker, plan, "built")
    assert do(store, worker, plan, "b") == ["ship"]
    built = store.tasks.get(plan, "built")
    assert (built.status, built.attempts, built.finished_at) == ("done", 0, clock())
    last_two = [(event.kind, event.task_id) for event in all_events(store)[-2:]]
    assert last_two == [("worker.completed", "b"), ("task.marked_done", "built")]


def test_it_is_done_at_once_however_it_is_created(store, create, worker):
    plan = create(work("a", done=True), milestone("m", "a"), milestone("n", "m"), work("b", "n"))
    assert all_events(store)[-3].kind == "plan.created"
    assert store.tasks.create(plan, milestone("by hand", "n")).status == "done"
    (spawned,) = store.claims.spawn(store.claims.next(worker, plan), [milestone("spawned")])
    (part,) = store.claims.decompose(store.claims.next(worker, plan), [milestone("part")])
    assert (spawned.status, part.status) == ("done", "done")
    assert store.plans.progress(plan).finished


@pytest.mark.parametrize("order", [1, -1])
def test_it_waits_for_its_gate_and_its_dependencies(store, create, worker, order):
    plan = create(work("a"), milestone("signed", "a", requires_approval=True), work("b", "signed"))
    steps = [lambda: store.tasks.approve(plan, "signed"), lambda: do(store, worker, plan, "a")]
    for step in steps[::order]:
        assert "signed" not in done(store, plan)
        step()
    assert ids(store.tasks.ready(plan)) == ["b"]


def test_it_opens_again_for_a_new_dependency_behind_its_gate(store, create, worker):
    plan = create(
        milestone("m"),
        milestone("signed", "m", requires_approval=True),
        work("b", "signed"),
        work("new"),
    )
    store.tasks.approve(plan, "signed")
    store.tasks.add_dependency(plan, "m", "new")
    assert (done(store, plan), ids(store.tasks.ready(plan))) == ([], ["new"])
    event = store.events.for_task(plan, "signed")[0]
    assert (event.kind, event.payload["to"]) == ("task.reopened", "ready_pending_approval")
    assert do(store, worker, plan, "new") == []
    assert store.plans.explain(plan)["signed"].reason == "awaiting_approval"


def test_it_opens_again_for_a_requeued_dependency_unless_work_went_ahead(store, create, worker):
    plan = create(work("a"), milestone("m", "a"), work("b", "m"))
    store.tasks.skip(plan, "a")
    assert done(store, plan) == ["m"]
    store.tasks.requeue(plan, "a")
    assert (done(store, plan), ids(store.tasks.ready(plan))) == ([], ["a"])
    store.tasks.skip(plan, "a")
    store.claims.next(worker, plan)
    with pytest.raises(InvalidState, match="'b' has started"):
        store.tasks.requeue(plan, "a")


@pytest.mark.parametrize(("call", "status"), [("skip", "skipped"), ("cancel", "cancelled")])
def test_skipped_or_cancelled_it_stays_so_until_it_is_requeued(store, create, worker, call, status):
    plan = create(work("a"), milestone("m", "a"))
    getattr(store.tasks, call)(plan, "m")
    do(store, worker, plan, "a")
    assert store.tasks.get(plan, "m").status == status
    store.tasks.requeue(plan, "m")
    assert done(store, plan) == ["a", "m"]


def test_a_spawner_wakes_if_a_failure_keeps_its_milestone_open(store, create, worker):
    plan = create(work("spawner"), work("a"), milestone("m", "a"))
    store.claims.spawn(store.claims.next(worker, plan), depends_on=["m"])
    store.claims.fail(store.claims.next(worker, plan), "red", max_retries=0)
    assert ids(store.tasks.ready(plan)) == ["spawner"]
    store.tasks.skip(plan, "a")
    assert (done(store, plan), ids(store.tasks.ready(plan))) == (["m"], ["spawner"])


def test_a_sync_opens_and_completes_them(store, create):
    a, m, n, b = work("a"), milestone("m", "a"), milestone("n", "m"), work("b", "n")
    plan, ticked = create(a, m, n, b), replace(a, done=True)
    for specs, expected_done, expected_ready in [
        ([ticked, m, n, b], ["a", "m", "n"], ["b"]),
        ([ticked, work("c"), milestone("m", "a", "c"), n, b], ["a"], ["c"]),
        ([ticked, m, n, b], ["a", "m", "n"], ["b"]),
        ([ticked, replace(m, requires_approval=True), n, b], ["a"], []),
        ([ticked, m, replace(n, description="Reworded"), b], ["a", "m", "n"], ["b"]),
        ([ticked, work("m", "a"), n, b], ["a"], ["m"]),
        ([ticked, m, n, replace(b, milestone=True)], ["a", "m", "n", "b"], []),
    ]:
        assert store.plans.sync(plan, specs, force=True)
        assert (done(store, plan), ids(store.tasks.ready(plan))) == (expected_done, expected_ready)
        assert not store.plans.sync(plan, specs)
        assert store.check() == []


def test_a_sync_that_ticks_its_dependency_and_removes_it_cancels_it(store, create):
    plan = create(work("a"), milestone("m", "a"))
    store.tasks.create(plan, work("by hand", "m"))
    assert store.plans.sync(plan, [work("a", done=True)]).cancelled == ["m"]
    assert store.tasks.ready(plan) == []


def test_one_that_is_ticked_early_is_done_like_any_ticked_task(store, create, worker):
    specs = [work("a"), milestone("m", "a", done=True), work("b", different_from=["m"])]
    plan = create(*specs)
    store.claims.decompose(store.claims.take(worker, plan, "a"), [work("part")])
    assert not store.plans.sync(plan, specs)
    assert ids(store.tasks.ready(plan)) == ["b", "part"]
    do(store, worker, plan, "part")
    assert store.plans.explain(plan, worker_id=worker)["b"].reason == "claimable"

    store.tasks.create(plan, work("new"))
    store.tasks.add_dependency(plan, "m", "new")
    assert ids(store.tasks.ready(plan)) == ["new"]


def test_one_that_is_ticked_with_its_dependencies_goes_by_them(store, create):
    plan = create(work("a"), work("b"), milestone("m", "a", "b"))
    store.tasks.skip(plan, "b")
    store.plans.sync(plan, [work("a", done=True), work("b"), milestone("m", "a", "b", done=True)])
    store.tasks.requeue(plan, "b")
    assert done(store, plan) == ["a"]


def test_a_tick_holds_though_the_same_sync_opens_a_dependency(store, create):
    plan = create(work("a"), milestone("m"), milestone("n", "m", "a"))
    specs = [work("a"), milestone("m", "a"), milestone("n", "m", "a", done=True)]
    assert store.plans.sync(plan, specs).completed == done(store, plan) == ["n"]


def test_a_sync_withdraws_a_later_approval_only_for_open_work_and_says_so(store, create):
    gate = milestone("gate", "m", requires_approval=True)
    plan = create(milestone("m"), gate)
    store.tasks.approve(plan, "gate")
    assert store.plans.sync(plan, [milestone("new"), milestone("m", "new"), gate]).regated == []
    assert done(store, plan) == ["m", "gate", "new"]
    assert store.plans.sync(plan, [work("new"), milestone("m", "new"), gate]).regated == ["gate"]


def test_they_are_logged_after_those_that_they_wait_for(store, create):
    create(milestone("second", "first"), milestone("first"))
    assert [event.task_id for event in all_events(store)[-2:]] == ["first", "second"]


def test_the_factories_settle_them(store, plan):
    stage = TaskFactory(plan=plan, milestone=True)
    after = TaskFactory(depends_on=[stage])
    assert (stage.status, ids(store.tasks.ready(plan))) == ("done", [after.id])
    later = TaskFactory(depends_on=[stage], milestone=True)
    edge = DependencyFactory(task=stage)
    assert (later.status, ids(store.tasks.ready(plan))) == ("pending", [edge.depends_on.id])
    assert TaskFactory(depends_on=[after], milestone=True, done=True).status == "done"
    for bad in ({"milestone": True, "resources": ["src"]}, {"time_limit": timedelta.max}):
        with pytest.raises(InvalidInput):
            TaskFactory(plan=plan, **bad)


@pytest.mark.parametrize("length", [1100, pytest.param(35_000, marks=pytest.mark.long)])
def test_a_long_chain_settles_and_opens_in_a_few_statements(store, create, worker, length):
    chain = [milestone(f"{n}", f"{n - 1}") for n in range(1, length + 1)]
    plan = create(work("0"), *chain, work("last", f"{length}"), work("new"))
    with statements(store) as seen:
        assert do(store, worker, plan, "0") == ["last"]
        store.tasks.add_dependency(plan, "1", "new")
    assert store.plans.progress(plan).done == 1
    assert len([sql for sql in seen if not sql.startswith("INSERT")]) < 80


def test_a_ladder_of_joins_settles(store, create, worker):
    rungs = [milestone(f"{n}{s}", f"{n - 1}a", f"{n - 1}b") for n in range(1, 30) for s in "ab"]
    plan = create(work("0a"), work("0b", done=True), *rungs, work("last", "29a", "29b"))
    assert do(store, worker, plan, "0a") == ["last"]
