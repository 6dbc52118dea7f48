"""A done task is opened again."""

from decimal import Decimal

import pytest

from planstore import ClaimLost, InvalidState, TaskSpec
from planstore.markdown import parse_plan
from planstore.testing import ClaimFactory, PlanFactory, TaskFactory, WorkerFactory

from support.filled import rows
from support.watching import ids, kinds, now


def statuses(store, plan):
    return {task.id: task.status for task in store.tasks.list(plan)}


def test_it_starts_a_new_run_and_keeps_its_history(store, plan, worker):
    task = TaskFactory(plan=plan)
    store.claims.fail(store.claims.next(worker), "red", max_retries=1)
    first = store.claims.next(worker)
    old_run = store.runs.start(first)
    store.steps.transition(first, store.steps.start(first, "a").id, "completed", output=1)
    store.spend.record(plan.project_id, "claude", cost_usd="0.25", claim=first)
    store.claims.complete(first, {"commit": "a1"})

    store.tasks.reopen(plan, task.id, note="The tests were skipped", actor="ops")
    opened = now(store, task)
    assert (opened.status, opened.retry_count) == ("pending", 0)
    assert (opened.evidence, opened.finished_at) == (None, None)
    assert store.claims.complete(first, {"commit": "a1"}) == []
    assert now(store, task) == opened

    second = store.claims.next(worker)
    run = store.runs.start(second)
    assert (run.created, run.outputs, run.id != old_run.id) == (True, {}, True)
    assert store.claims.context(second).messages[0].content == "The tests were skipped"
    store.claims.complete(second, {"commit": "a2"})
    assert [(a.outcome, a.cost_usd, a.evidence) for a in store.tasks.attempts(plan, task.id)] == [
        ("retried", None, None),
        ("completed", Decimal("0.25"), {"commit": "a1"}),
        ("completed", None, {"commit": "a2"}),
    ]


def test_evidence_that_no_claim_gave_is_kept_in_the_log(store):
    task = TaskFactory(done=True, evidence={"imported": True})
    store.tasks.reopen(task.plan_id, task.id)
    assert store.events.for_task(task.plan_id, task.id)[0].payload["evidence"] == {"imported": True}


def test_only_a_done_task_is_reopened(store, plan):
    claim = ClaimFactory(task__plan=plan, task__id="whole")
    store.claims.decompose(claim, [TaskSpec("part", "Part", done=True)])
    TaskFactory(plan=plan, id="stage", depends_on=["whole"], milestone=True)
    states = ("gated", "running", "blocked", "failed", "skipped", "cancelled")
    others = [TaskFactory(plan=plan, **{state: True}).id for state in states]
    before = rows(store)
    for id in ("whole", "stage"):
        with pytest.raises(InvalidState, match=r"reopen its parts instead: 'part'$"):
            store.tasks.reopen(plan, id, note="Again")
    for id in others:
        with pytest.raises(InvalidState, match="only a done task"):
            store.tasks.reopen(plan, id, note="Again", cascade=True)
    assert rows(store) == before


def test_it_goes_back_behind_its_gate(store, plan, worker):
    task = TaskFactory(plan=plan, approved=True)
    store.claims.complete(store.claims.next(worker))
    store.tasks.reopen(plan, task.id)
    assert store.claims.next(worker) is None
    assert kinds(store, task)[-2:] == ["task.reopened", "task.approval_needed"]


def test_an_approval_that_may_rest_on_the_old_result_is_withdrawn(store, plan, clock):
    claim = ClaimFactory(task__plan=plan, task__id="build")
    TaskFactory(plan=plan, id="stage", depends_on=["build"], milestone=True)
    TaskFactory(plan=plan, id="open", depends_on=["stage", TaskFactory(plan=plan)], milestone=True)
    for id, target in {"early": "build", "late": "build", "behind": "open"}.items():
        TaskFactory(plan=plan, id=id, depends_on=[target], gated=True)
    store.tasks.approve(plan, "early")
    clock.advance(1)
    store.claims.complete(claim)
    store.tasks.approve(plan, "late")
    store.tasks.approve(plan, "behind")

    store.tasks.reopen(plan, "build")
    at_gate = store.tasks.list(plan, ["ready_pending_approval"])
    assert (ids(at_gate), store.tasks.get(plan, "early").status) == (["late", "behind"], "ready")


def test_a_running_dependant_meets_its_gate_again_if_it_comes_back(store, plan, worker):
    TaskFactory(plan=plan, id="build")
    release = TaskFactory(plan=plan, depends_on=["build"], gated=True)
    store.claims.complete(store.claims.next(worker))
    store.tasks.approve(plan, release.id)
    claim = store.claims.next(worker)
    store.tasks.reopen(plan, "build")
    assert list(store.events.for_task(plan, release.id)[0].payload) == ["approved_at"]
    store.claims.release(claim)
    assert now(store, release).status == "ready_pending_approval"


@pytest.fixture
def chain(store, plan, worker):
    """After `a`: a done task and a running one behind a milestone, and some that are set aside."""
    TaskFactory(plan=plan, id="a", done=True)
    TaskFactory(plan=plan, id="done", depends_on=["a"], done=True)
    TaskFactory(plan=plan, id="stage", depends_on=["done"], milestone=True)
    TaskFactory(plan=plan, id="running", depends_on=["stage"])
    claim = store.claims.next(worker)
    store.runs.start(claim)
    TaskFactory(plan=plan, id="waiting", depends_on=["a"])
    for state in ("failed", "skipped", "cancelled", "blocked"):
        TaskFactory(plan=plan, id=state, depends_on=["a"], **{state: True})
    return claim


def test_dependants_that_have_started_are_left_alone(store, plan, chain):
    before = statuses(store, plan)
    store.tasks.reopen(plan, "a")
    assert statuses(store, plan) == before | {"a": "pending"}
    assert ids(store.tasks.ready(plan)) == ["a"]
    store.claims.complete(chain)


def test_a_cascade_reopens_them_and_ends_their_claims(store, plan, worker, chain):
    before = statuses(store, plan)
    store.tasks.reopen(plan, "a", note="Wrong branch", cascade=True)
    reopened = ["a", "done", "stage", "running", "failed"]
    assert statuses(store, plan) == before | dict.fromkeys(reopened, "pending")
    with pytest.raises(ClaimLost, match="reopened"):
        store.claims.complete(chain)
    assert store.runs.interrupted() == []

    order = []
    while claim := store.claims.next(worker):
        order.append(claim.task_id)
        is_told = "Wrong branch" in store.claims.context(claim).as_markdown()
        assert is_told == (claim.task_id != "waiting")
        store.claims.complete(claim)
    assert order == ["a", "done", "running", "waiting", "failed"]


def test_a_running_dependant_that_gives_up_waits_for_the_reopened_task(store, plan):
    TaskFactory(plan=plan, id="a", done=True)
    claim = ClaimFactory(task__plan=plan, task__depends_on=["a"])
    store.tasks.reopen(plan, "a")
    store.claims.release(claim)
    assert ids(store.tasks.ready(plan)) == ["a"]


def test_a_cascade_has_the_parts_of_a_dependant_wait(store, plan, worker):
    TaskFactory(plan=plan, id="a", done=True)
    whole = ClaimFactory(task__plan=plan, task__depends_on=["a"])
    store.claims.decompose(whole, [TaskSpec("first", "First"), TaskSpec("second", "Second")])
    store.claims.complete(store.claims.next(worker))
    store.tasks.reopen(plan, "a", cascade=True)
    assert ids(store.tasks.ready(plan)) == ["a"]
    assert ids(store.claims.complete(store.claims.next(worker))) == ["first", "second"]


def test_a_cascade_ends_the_run_of_a_blocked_dependant(store, plan):
    TaskFactory(plan=plan, id="a", done=True)
    claim = ClaimFactory(task__plan=plan, task__depends_on=["a"])
    store.runs.start(claim)
    store.claims.ask(claim, "Which?")
    store.tasks.reopen(plan, "a", cascade=True)
    assert (now(store, claim).status, store.runs.interrupted()) == ("blocked", [])


def test_the_parts_of_an_approved_task_can_lose_its_approval(store, plan, worker):
    TaskFactory(plan=plan, id="write")
    TaskFactory(plan=plan, id="release", depends_on=["write"], gated=True)
    store.claims.complete(store.claims.next(worker))
    store.tasks.approve(plan, "release")
    parts = [TaskSpec(id, id) for id in ("done", "edited", "waiting")]
    store.claims.decompose(store.claims.next(worker), parts)
    store.claims.complete(store.claims.next(worker))

    store.tasks.update(plan, "edited", description="Something else")
    assert ids(store.tasks.ready(plan)) == ["waiting"]
    store.tasks.reopen(plan, "write", cascade=True)
    assert ids(store.tasks.list(plan, ["ready_pending_approval"])) == ids(parts)


def test_whoever_completed_it_last_is_the_one_to_differ_from(store, plan):
    claude, codex = WorkerFactory(), WorkerFactory(provider="codex")
    TaskFactory(plan=plan, id="review", different_from=[TaskFactory(plan=plan, id="work")])
    store.claims.complete(store.claims.next(claude))
    store.tasks.reopen(plan, "work")
    store.claims.complete(store.claims.next(codex))
    assert store.claims.next(codex) is None
    assert store.claims.next(claude).task_id == "review"


def test_a_spawner_gets_no_receipt_from_before_the_reopening(store, plan, worker):
    spawner = ClaimFactory(task__plan=plan)
    store.claims.spawn(spawner, [TaskSpec("child", "Child")])
    child = store.claims.next(worker)
    store.runs.start(child)
    store.claims.complete(child, "first")
    store.tasks.reopen(plan, "child")
    assert ids(store.tasks.ready(plan)) == ["child"]
    store.claims.complete(store.claims.next(worker), "second")
    assert store.runs.receipts(plan, ["child"])["child"].receipt == "second"


@pytest.mark.parametrize("ticked_while_running", [False, True])
def test_an_unchanged_tick_does_not_complete_it_and_its_edges_stay(
    store, worker, ticked_while_running
):
    def boxes(first):
        return parse_plan(f"- [{first}] T1 Build\n- [ ] T2 Test\n").tasks

    plan = store.plans.create(PlanFactory().project_id, "p", "P", tasks=boxes(" "))
    claim = store.claims.next(worker, plan)
    steps = [lambda: store.claims.complete(claim), lambda: store.plans.sync(plan, boxes("x"))]
    for step in reversed(steps) if ticked_while_running else steps:
        step()
    store.tasks.reopen(plan, "T1")
    assert not store.plans.sync(plan, boxes("x"))
    assert ids(store.tasks.ready(plan)) == ["T1"]
    store.plans.sync(plan, boxes(" "))
    assert ids(store.tasks.ready(plan)) == ["T1"]
    assert store.plans.sync(plan, boxes("x")).completed == ["T1"]


def test_a_gate_that_was_listed_after_it_was_done_holds_when_it_is_reopened(store, worker):
    plan = store.plans.create(PlanFactory().project_id, "p", "P", tasks=[TaskSpec("a", "A")])
    store.claims.complete(store.claims.next(worker, plan))
    store.plans.sync(plan, [TaskSpec("a", "A", requires_approval=True)])
    store.tasks.reopen(plan, "a")
    assert store.claims.next(worker, plan) is None
