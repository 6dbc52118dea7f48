"""Tasks that make tasks: what they inherit, and where that ends."""

from datetime import timedelta

import pytest

from planstore import DepthExceeded, InvalidInput, InvalidState, TaskSpec
from planstore.testing import ClaimFactory, TaskFactory, WorkerFactory

from support.watching import ids

ROUTED = {"providers": ("codex",), "requires": ("gpu",), "time_limit": timedelta(minutes=1)}
OF_PARTS = {"different_from": ("write",), "resources": ("src",), "priority": 3}
MAKERS = {
    "decompose": lambda store, claim, spec: store.claims.decompose(claim, [spec])[0],
    "spawn": lambda store, claim, spec: store.claims.spawn(claim, [spec])[0],
    "add": lambda store, claim, spec: store.tasks.add(claim.plan_id, spec, claim=claim)[0],
}


@pytest.fixture
def review(store, plan, worker):
    store.tasks.create(plan, TaskSpec("write", "Write"))
    store.tasks.create(plan, TaskSpec("review", "Review", **ROUTED, **OF_PARTS))
    store.claims.complete(store.claims.next(worker))
    return store.claims.next(WorkerFactory(provider="codex", capabilities=["gpu"]))


@pytest.mark.parametrize("way", MAKERS)
def test_what_a_child_inherits(store, review, way):
    child = MAKERS[way](store, review, TaskSpec("child", "Child"))
    inherited = {name: value for name in ROUTED | OF_PARTS if (value := getattr(child, name))}
    assert inherited == (ROUTED | OF_PARTS if way == "decompose" else ROUTED)


@pytest.mark.parametrize("way", MAKERS)
def test_a_specs_own_value_wins(store, review, worker, way):
    spec = TaskSpec("child", "Child", providers=["claude"], requires=["disk"], time_limit=5)
    child = MAKERS[way](store, review, spec)
    assert (child.providers, child.requires, child.time_limit.seconds) == (
        ("claude",),
        ("disk",),
        5,
    )
    author = WorkerFactory(capabilities=["disk"])
    assert (store.claims.next(author) is None) == (way == "decompose")


def test_a_milestone_inherits_nothing(store, review):
    parts = store.claims.decompose(review, [TaskSpec("stage", "Stage", milestone=True)])
    assert (parts[0].status, parts[0].providers) == ("done", ())


def test_parts_nest_eight_deep(store, plan, worker):
    TaskFactory(plan=plan)
    for number in range(8):
        store.claims.decompose(store.claims.next(worker), [TaskSpec(f"{number}", "Part")])
    claim = store.claims.next(worker)
    with pytest.raises(DepthExceeded, match="8 parts deep"):
        store.claims.decompose(claim, [TaskSpec("last", "Part")])
    assert store.claims.decompose(claim, [TaskSpec("last", "Part")], max_depth=9)


@pytest.mark.parametrize("each_files", [1, 3, 30])
def test_what_agents_file_needs_approval_past_twenty(store, plan, worker, each_files):
    store.plans.sync(plan, [TaskSpec("epic", "Epic"), TaskSpec("a", "A", parent_task_id="epic")])
    store.tasks.skip(plan, "epic")
    while claim := store.claims.next(worker):
        for number in range(each_files):
            store.tasks.add(plan, TaskSpec("", f"Check {number}"), claim=claim)
        store.claims.complete(claim)
    assert store.plans.progress(plan).done == 21
    assert {item.kind for item in store.attention()} == {"approval"}

    other = ClaimFactory(task__plan=plan)
    assert store.tasks.add(plan, TaskSpec("", "Check"), claim=other)[0].status == "pending"


def test_spawning_without_end_comes_to_need_approval(store, plan, worker):
    TaskFactory(plan=plan, id="root")
    while claim := store.claims.next(worker):
        if claim.task_id == "root":
            store.claims.spawn(claim, [TaskSpec(f"{claim.attempt}", "One more")])
        else:
            store.claims.complete(claim)
    assert [(item.kind, item.task_id) for item in store.attention()] == [("approval", "101")]


def test_a_task_waits_for_a_blocking_one_that_it_files(store, plan, worker):
    claim = ClaimFactory(task__plan=plan)
    with pytest.raises(InvalidInput, match="needs the claim"):
        store.tasks.add(plan, TaskSpec("", "Fix the build"), blocking=True)
    filed, _ = store.tasks.add(plan, TaskSpec("", "Fix the build"), claim=claim, blocking=True)
    assert store.claims.get(claim.token).outcome == "spawned"
    (first,) = store.claims.batch(worker, limit=2)
    assert first.task_id == filed.id
    assert ids(store.claims.complete(first)) == [claim.task_id]


def test_a_cancel_names_the_open_children_or_takes_them_too(store, plan, worker):
    claim = ClaimFactory(task__plan=plan)
    store.claims.spawn(claim, [TaskSpec(id, id) for id in ("done", "split", "running")])
    store.claims.complete(store.claims.next(worker))
    store.claims.decompose(store.claims.next(worker), [TaskSpec("part", "Part")])
    running = store.claims.next(worker)

    children = store.tasks.cancel(plan, claim.task_id)
    assert [(t.id, t.status) for t in children] == [("running", "running"), ("part", "pending")]
    children = store.tasks.cancel(plan, claim.task_id, cascade=True)
    assert [(t.id, t.status) for t in children] == [("running", "cancelled"), ("part", "cancelled")]
    assert store.claims.get(running).outcome == "cancelled"
    assert store.tasks.get(plan, "done").status == "done"


def test_cascade_cancels_the_parts_of_a_decomposed_task(store, worker):
    task = TaskFactory()
    store.claims.decompose(store.claims.next(worker), [TaskSpec(id, "Part") for id in "ab"])
    with pytest.raises(InvalidState, match="with cascade, its open children can"):
        store.tasks.cancel(task.plan_id, task.id)
    parts = store.tasks.cancel(task.plan_id, task.id, cascade=True)
    assert [part.status for part in parts] == ["cancelled"] * 2
    assert store.tasks.get(task.plan_id, task.id).status == "decomposed"


@pytest.mark.parametrize("call", ["decompose", "spawn"])
def test_tasks_that_each_make_three_come_to_need_approval(store, worker, call):
    task, made = TaskFactory(), 0
    while claim := store.claims.next(worker):
        specs = [TaskSpec(f"more-{made + n}", "More") for n in range(3)]
        made += len(getattr(store.claims, call)(claim, specs))
        assert made < 400
    assert {item.kind for item in store.attention(task.project_id)} == {"approval"}
