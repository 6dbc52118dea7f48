"""Edited plans."""

import pytest

from planstore import (
    ClaimLost,
    DependencyCycle,
    DuplicateTask,
    InvalidState,
    PlanChanges,
    TaskNotFound,
    TaskSpec,
)
from planstore.markdown import parse_plan

from support.filled import rows
from support.watching import ids


def spec(id, *depends_on, text=None, **more):
    return TaskSpec(id, text or f"Do {id}", depends_on=depends_on, **more)


def statuses(store, plan):
    return {task.id: str(task.status) for task in store.tasks.list(plan.id)}


def test_sync_adds_rewrites_and_cancels(store, plan):
    store.plans.sync(plan.id, [spec("a"), spec("b", "a"), spec("gone")])
    edited = [spec("a", "b"), spec("b", "new", text="Reworded", input=[1]), spec("new")]
    expected = PlanChanges(
        added=["new"],
        changed={"a": ["depends_on"], "b": ["description", "input", "depends_on"]},
        cancelled=["gone"],
    )
    before = rows(store)
    assert store.plans.sync(plan.id, edited, source_markdown="v2", dry_run=True) == expected
    assert rows(store) == before

    assert store.plans.sync(plan.id, edited, source_markdown="v2") == expected
    assert ids(store.tasks.ready(plan.id)) == ["new"]
    assert store.plans.get(plan.id).source_markdown == "v2"
    assert not store.plans.sync(plan.id, edited)


def test_running_and_finished_tasks_are_left_alone(store, plan, worker):
    store.plans.sync(plan.id, [spec("done", done=True), spec("old", done=True), spec("running")])
    claim = store.claims.next(worker.id)
    changes = store.plans.sync(plan.id, [spec("done", text="New"), spec("running", text="New")])

    assert changes == PlanChanges(kept=["done", "running"])
    assert statuses(store, plan) == {"running": "running", "done": "done", "old": "done"}
    assert store.plans.sync(plan.id, []).cancelled == ["running"]
    with pytest.raises(ClaimLost):
        store.claims.check(claim)


def test_a_tick_completes_a_task_and_a_removed_task_can_come_back(store, plan):
    store.plans.sync(plan.id, [spec("a"), spec("b", "a"), spec("vetoed")])
    store.tasks.cancel(plan.id, "vetoed")
    store.plans.sync(plan.id, [spec("a")])
    changes = store.plans.sync(plan.id, [spec("a", done=True), spec("b", "a"), spec("vetoed")])

    assert (changes.completed, changes.restored) == (["a"], ["b"])
    assert ids(store.tasks.ready(plan.id)) == ["b"]


def test_what_workers_added_stays(store, plan, worker):
    tasks = [spec("whole"), spec("spawner"), spec("after", "whole")]
    store.plans.sync(plan.id, tasks)
    store.claims.decompose(store.claims.next(worker.id), [spec("part")])
    store.claims.spawn(store.claims.next(worker.id), [spec("first")])
    graph = store.tasks.dependencies(plan.id)

    assert not store.plans.sync(plan.id, tasks)
    assert store.tasks.dependencies(plan.id) == graph
    with pytest.raises(DuplicateTask):
        store.plans.sync(plan.id, [*tasks, spec("part")])


def test_a_changed_task_needs_approval_again_and_a_moved_one_does_not(store, plan):
    gate = {"requires_approval": True}
    store.plans.sync(
        plan.id,
        [spec("changed", **gate), spec("moved", **gate), spec("freed", **gate), spec("gated")],
    )
    for id in ("changed", "moved"):
        store.tasks.approve(plan.id, id)
    edited = [
        spec("changed", text="Deploy to production", **gate),
        spec("moved", sequence_ordinal=5, **gate),
        spec("freed"),
        spec("gated", **gate),
    ]
    assert store.plans.sync(plan.id, edited).regated == ["changed"]
    assert ids(store.tasks.ready(plan.id)) == ["moved", "freed"]


@pytest.mark.parametrize(
    ("edited", "error"),
    [
        ([spec("a", "new"), spec("new", "b"), spec("b", "a")], DependencyCycle),
        ([spec("b", "a")], TaskNotFound),
    ],
)
def test_a_bad_edit_changes_nothing(store, plan, edited, error):
    store.plans.sync(plan.id, [spec("a"), spec("b")])
    before = rows(store)
    with pytest.raises(error):
        store.plans.sync(plan.id, edited)
    assert rows(store) == before


@pytest.fixture
def edit(store, plan, worker):
    """Syncs Markdown into a plan whose first step is done."""

    def sync(text):
        return store.plans.sync(plan.id, parse_plan(text).tasks)

    sync("1. Write part 1\n2. Write part 2\n")
    store.claims.complete(store.claims.next(worker.id))
    return sync


@pytest.mark.parametrize(
    "text",
    [
        "1. Write part 0\n2. Write part 1\n3. Write part 2",
        "1. Write part 2",
        "1. Write part X\n2. Write part 1.",
        "1. Deploy it\n2. Write part 2",
        "# Title\n1. Write part 1\n2. Write part 2",
    ],
)
def test_shifted_ids_are_refused(edit, text):
    with pytest.raises(InvalidState, match=r'Pin ids.*"id": "0"'):
        edit(text)


def test_rewording_appending_and_pinning_are_no_shift(edit):
    assert edit("1. Write part one\n2. Write part 2\n3. Review").added == ["2"]
    pinned = (
        '1. Prepare\n2. Write part 1\n   ```ralph-task\n   {"id": "0"}\n   ```\n3. Write part 2'
    )
    assert edit(pinned).added == ["step-0"]


@pytest.mark.parametrize("ids", [("1.", "2.", "3."), ("T1", "T2", "T3")])
def test_an_operators_veto_does_not_pass_to_another_step(store, plan, ids):
    def tasks(*steps):
        return parse_plan(
            "".join(f"- [ ] {n} {s}\n" for n, s in zip(ids, steps, strict=False))
        ).tasks

    store.plans.sync(plan.id, tasks("Build", "Drop the old database"))
    store.tasks.cancel(plan.id, ids[1].strip("."))
    with pytest.raises(InvalidState, match="is cancelled"):
        store.plans.sync(plan.id, tasks("Build", "Back up", "Drop the old databases"))
    assert store.plans.sync(plan.id, tasks("Build", "Archive it instead")).changed


def test_ticking_a_box_revokes_no_approval(store, plan):
    text = "- [ ] T1 Build\n- [ ] T2 Deploy [approval]"
    store.plans.sync(plan.id, parse_plan(text).tasks)
    store.tasks.approve(plan.id, "T2")
    store.plans.sync(plan.id, parse_plan(text.replace("[ ]", "[x]", 1)).tasks)
    assert ids(store.tasks.ready(plan.id)) == ["T2"]
