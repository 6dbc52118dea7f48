"""Which worker gets which task: `requires`, `providers` and `different_from`."""

from datetime import UTC, datetime, timedelta

import pytest

from planstore import (
    DependencyCycle,
    InvalidInput,
    InvalidState,
    TaskSpec,
    UnknownDependency,
    models,
)
from planstore.core.claims.request import ClaimScope
from planstore.core.spend.amounts import Amounts
from planstore.testing import ClaimFactory, PlanFactory, TaskFactory, WorkerFactory

from support.filled import rows
from support.processes import in_thread
from support.watching import ids, statements, until_waiting


@pytest.fixture
def codex(store):
    return WorkerFactory(provider="codex")


def add(store, plan, id, **fields):
    return store.tasks.create(plan, TaskSpec(id, id, **fields))


def do(store, worker, plan, id):
    return store.claims.complete(store.claims.take(worker, plan, id))


def reason(store, plan, id, worker=None):
    return store.plans.explain(plan, worker_id=worker)[id].reason


def test_the_new_fields_come_back_as_they_were_given(store, plan, clock):
    add(store, plan, "first")
    fields = {
        "requires": ("gpu", "it's"),
        "providers": ("codex", "claude"),
        "different_from": ("first",),
        "labels": ("ui", "é"),
        "start_after": clock() + timedelta(days=1),
        "time_limit": timedelta(minutes=5),
    }
    task = add(store, plan, "second", **fields)
    assert {name: getattr(task, name) for name in fields} == fields
    assert store.tasks.dependencies(plan)["second"] == ["first"]
    with store.workers.attach("claude", capabilities=["gpu", "mac", "gpu"]) as attached:
        assert store.workers.get(attached).capabilities == ("gpu", "mac")


@pytest.mark.parametrize(
    ("fields", "fits"),
    [
        ({"labels": ["codex"]}, True),
        ({"providers": ["codex", "claude"], "requires": ["mac", "gpu"]}, True),
        ({"providers": ["codex"]}, False),
        ({"requires": ["gpu", "linux"]}, False),
        ({"requires": [f"{n}🙂" * 80 for n in range(99)]}, False),
    ],
)
def test_a_worker_gets_a_task_only_if_it_fits(store, plan, fields, fits):
    worker = WorkerFactory(capabilities=["gpu", "mac"])
    add(store, plan, "task", **fields)
    assert reason(store, plan, "task", worker) == ("claimable" if fits else "wrong_worker")
    assert reason(store, plan, "task") == ("claimable" if fits else "no_capable_worker")
    if fits:
        store.claims.release(store.claims.take(worker, plan, "task"))
    else:
        with pytest.raises(InvalidState, match="needs a worker"):
            store.claims.take(worker, plan, "task")
    assert bool(store.claims.next(worker, plan) or store.claims.next(worker)) == fits


def test_native_fanout_counts_as_a_capability(store, plan, worker):
    add(store, plan, "task", requires=["native_fanout"])
    able = WorkerFactory(native_fanout=True)
    assert reason(store, plan, "task") == reason(store, plan, "task", able) == "claimable"
    assert [bool(store.claims.next(each)) for each in (worker, able)] == [False, True]


def test_with_no_live_worker_none_is_missed(store, plan):
    WorkerFactory(terminated=True)
    add(store, plan, "task", requires=["gpu"])
    assert reason(store, plan, "task") == "claimable"


@pytest.mark.parametrize("limit", [1, 100])
def test_a_worker_gets_the_best_of_what_it_may_take_in_the_usual_order(store, plan, limit):
    worker = WorkerFactory(capabilities=["gpu"])
    routings = [{}, {"providers": ["codex"]}, {"requires": ["gpu"]}, {"providers": ["claude"]}]
    plans, expected = [plan, PlanFactory()], []
    for age, each in enumerate(plans):
        specs = [
            TaskSpec(f"{age}-{n}", "Work", priority=n % 3, **routings[n % 4]) for n in range(16)
        ]
        store.plans.sync(each, specs)
        expected += [(-s.priority, age, n, s.id) for n, s in enumerate(specs) if n % 4 != 1]
    got = []
    while claims := store.claims.batch(worker, limit=limit):
        got += ids(claims)
    assert got == [id for *_, id in sorted(expected)]


def test_routing_and_paths_apply_together(store, plan, worker):
    ClaimFactory(task__plan=plan, task__resources=["src"])
    specs = [TaskSpec(f"{n}", "Work", providers=["claude"], resources=["src"]) for n in range(20)]
    specs += [
        TaskSpec("a", "A", resources=["x"]),
        TaskSpec("b", "B", providers=["claude"], resources=["x"]),
    ]
    specs += [TaskSpec("c", "C", providers=["claude"])]
    other = store.plans.create(plan.project_id, "other", "Other", tasks=specs)
    assert ids(store.claims.batch(worker, other, limit=9)) == ["a", "c"]


def test_a_review_waits_and_goes_to_another_provider(store, plan, worker, codex):
    add(store, plan, "write")
    add(store, plan, "review", different_from=["write"])
    store.claims.fail(store.claims.next(codex), "red", max_retries=1)  # An attempt excludes nobody.
    assert ids(do(store, worker, plan, "write")) == ["review"]
    add(store, plan, "late review", different_from=["write"])

    assert store.claims.next(worker) is None
    why = store.plans.explain(plan, worker_id=worker)["review"]
    assert (why.reason, str(why)) == ("wrong_worker", "needs a worker that is not of claude")
    assert ids(store.claims.batch(codex, limit=3)) == ["review", "late review"]


def test_it_looks_through_milestones_and_decomposed_tasks(store, plan, worker, codex):
    gemini = WorkerFactory(provider="gemini")
    add(store, plan, "whole")
    add(store, plan, "side")
    add(store, plan, "inner", depends_on=["side"], milestone=True)
    add(store, plan, "outer", depends_on=["inner"], milestone=True)
    add(store, plan, "review", different_from=["whole", "outer"])
    store.claims.decompose(store.claims.take(gemini, plan, "whole"), [TaskSpec("part", "Part")])
    store.claims.decompose(store.claims.take(gemini, plan, "part"), [TaskSpec("piece", "Piece")])
    do(store, worker, plan, "piece")
    do(store, codex, plan, "side")
    assert [bool(store.claims.next(each)) for each in (worker, codex, gemini)] == [
        False,
        False,
        True,
    ]


def test_work_that_joins_a_done_milestone_is_looked_at_too(store, plan, worker):
    add(store, plan, "write")
    add(store, plan, "inner", milestone=True)
    add(store, plan, "outer", depends_on=["inner"], milestone=True)
    add(store, plan, "review", different_from=["outer"])
    do(store, worker, plan, "write")
    store.tasks.add_dependency(plan, "inner", "write")
    assert store.claims.next(worker) is None


def test_only_completed_work_that_it_names_excludes(store, plan, worker):
    for id in ("skipped", "other"):
        add(store, plan, id)
    add(store, plan, "ticked", done=True)
    add(store, plan, "dropped", depends_on=["other"], milestone=True)
    add(
        store, plan, "review", depends_on=["other"], different_from=["skipped", "ticked", "dropped"]
    )
    store.claims.release(store.claims.take(worker, plan, "skipped"))
    store.tasks.skip(plan, "skipped")
    store.tasks.skip(plan, "dropped")
    do(store, worker, plan, "other")
    assert store.claims.next(worker).task_id == "review"


def test_a_claim_in_the_completing_transaction_is_routed(store, plan, worker):
    add(store, plan, "write")
    add(store, plan, "review", different_from=["write"], priority=1)
    add(store, plan, "stage", depends_on=["write"], milestone=True, priority=3)
    add(store, plan, "best", depends_on=["stage"], priority=1)
    add(store, plan, "other")
    claimer = store.claims._claimer(worker, ClaimScope(), 1, 0, Amounts(), None)
    (claim,) = claimer.attempt()
    assert ids(claimer.attempt(completing={claim.token: None})) == ["best"]


def test_a_sync_reroutes(store, plan, worker, codex):
    write = TaskSpec("write", "Write")
    store.plans.sync(plan, [write, TaskSpec("next", "Next", providers=["claude"])])
    do(store, worker, plan, "write")
    changes = store.plans.sync(plan, [write, TaskSpec("next", "Next", different_from=["write"])])
    assert changes.changed == {"next": ["providers", "different_from", "depends_on"]}
    assert [bool(store.claims.next(each)) for each in (worker, codex)] == [False, True]


def test_labels_do_not_withdraw_an_approval_and_routing_does(store, plan):
    def regated(**fields):
        return store.plans.sync(
            plan, [TaskSpec("a", "A", requires_approval=True, **fields)]
        ).regated

    regated()
    store.tasks.approve(plan, "a")
    assert (regated(labels=["ui"]), regated(providers=["x", "y"])) == ([], ["a"])
    store.tasks.approve(plan, "a")
    assert regated(providers=["y", "x"]) == []


def test_edits_through_the_orm_route_and_outlast_a_sync(store, plan, worker, codex, clock):
    specs = [
        TaskSpec("write", "Write"),
        TaskSpec("next", "Next", start_after=clock(), time_limit=5),
    ]
    store.plans.sync(plan, specs)
    with store.orm() as session, session.begin():
        task = session.query(models.Task).filter_by(id="next").one()
        task.different_from, task.time_limit = ["write"], None
        task.start_after = clock() + timedelta(seconds=9)
    assert not store.plans.sync(plan, specs)
    assert ids(store.tasks.ready(plan)) == ["write"]
    do(store, worker, plan, "write")
    assert store.claims.next(codex) is None
    clock.advance(9)
    assert [bool(store.claims.next(each)) for each in (worker, codex)] == [False, True]


def test_the_factories_route(store, worker, codex):
    write = TaskFactory(done=True)
    review = TaskFactory(different_from=[write], time_limit=60)
    ClaimFactory(task=write, worker=worker, outcome="completed")
    assert store.claims.next(worker) is None
    assert store.claims.next(codex).task_id == review.id
    claim = ClaimFactory(task__time_limit=60)
    assert claim.deadline == claim.claimed_at + timedelta(seconds=60)
    with pytest.raises(InvalidInput, match="must be a list"):
        WorkerFactory(capabilities="gpu")
    with pytest.raises(InvalidState, match="milestone"):
        ClaimFactory(task__milestone=True)


def test_a_waiter_wakes_for_its_own_kind_of_task_only(store, plan, worker):
    plain = in_thread(store.claims.next, worker, wait=60)
    with_gpu = in_thread(store.claims.next, WorkerFactory(capabilities=["gpu"]), wait=60)
    until_waiting(store)
    add(store, plan, "train", requires=["gpu"])
    assert with_gpu.result().task_id == "train"
    add(store, plan, "train more", requires=["gpu"])
    until_waiting(store)
    with statements(store) as seen:
        until_waiting(store)
    assert [sql for sql in seen if "UPDATE" in sql] == []
    add(store, plan, "write")
    assert plain.result().task_id == "write"


@pytest.mark.sqlite
def test_bad_input_is_refused_and_writes_nothing(store, plan):
    add(store, plan, "old")
    before = rows(store)
    for fields, error in [
        ({"different_from": ["unknown"]}, UnknownDependency),
        ({"different_from": ["new"]}, DependencyCycle),
        ({"different_from": "old"}, InvalidInput),
        ({"requires": "gpu"}, InvalidInput),
        ({"providers": [""]}, InvalidInput),
        ({"labels": [1]}, InvalidInput),
        ({"start_after": datetime.fromisoformat("2030-01-01")}, InvalidInput),
        ({"start_after": datetime.max.replace(tzinfo=UTC)}, InvalidInput),
        ({"start_after": 60}, InvalidInput),
        ({"time_limit": 0}, InvalidInput),
        ({"time_limit": 1e-9}, InvalidInput),
        ({"time_limit": timedelta(seconds=-1)}, InvalidInput),
        ({"milestone": "yes"}, InvalidInput),
        ({"milestone": True, "resources": ["src"]}, InvalidInput),
        ({"milestone": True, "start_after": datetime.now(UTC)}, InvalidInput),
    ]:
        with pytest.raises(error, match="new"):
            add(store, plan, "new", **fields)
    circle = [TaskSpec("a", "A", different_from=["b"]), TaskSpec("b", "B", depends_on=["a"])]
    with pytest.raises(DependencyCycle):
        store.plans.sync(plan, circle)
    with pytest.raises(InvalidInput, match="capabilities"):
        store.workers.attach("claude", capabilities="gpu")
    assert rows(store) == before
