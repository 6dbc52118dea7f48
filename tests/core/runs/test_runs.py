"""Runs: how they start, outlive claims, and end."""

from decimal import Decimal

import pytest

from planstore import (
    ClaimLost,
    Fork,
    InvalidInput,
    InvalidState,
    Receipt,
    RunNotFound,
    TaskNotFound,
    TaskSpec,
    WireFrame,
)
from planstore.testing import ClaimFactory, RunFactory, TaskFactory, WorkerFactory

from support.watching import ids, kinds

FRAME = WireFrame("m", None, "vendor", b"", {})
WRITES = [
    lambda store, claim: store.runs.update_input(claim, {}),
    lambda store, claim: store.runs.finish(claim, "another outcome"),
    lambda store, claim: store.steps.start(claim, "a"),
    lambda store, claim: store.steps.save_stack(claim, "e", []),
    lambda store, claim: store.steps.transition(claim, "e", "completed"),
    lambda store, claim: store.frames.append(claim, FRAME),
    lambda store, claim: store.frames.replace(claim, FRAME),
    lambda store, claim: store.frames.tombstone(claim, "m", "call", "gone"),
    lambda store, claim: store.forks.suspend(claim, Fork("f", 1, "e", [])),
    lambda store, claim: store.forks.resolve(claim, "f#1", "resumed"),
]


def complete_step(store, claim, step_id, output):
    store.steps.transition(claim, store.steps.start(claim, step_id).id, "completed", output=output)


def test_the_life_of_a_run(store):
    claim = ClaimFactory()
    run = store.runs.start(claim, run_id="r", input="v1", prefixes={"g": "P1"}, max_cost_usd=10)
    assert (run.created, run.status, run.current_step_id, run.rewind_to) == (
        True,
        "running",
        None,
        None,
    )
    assert (run.input, run.prefixes, run.outputs) == ("v1", {"g": "P1"}, {})
    assert (run.cost_usd, run.max_cost_usd) == (0, 10)

    store.steps.start(claim, "a", execution_id="e1", executable_id="coder", base_checkpoint="c0")
    store.steps.save_stack(claim, "e1", [{"kind": "agent-frame"}], base_checkpoint="c1")
    store.runs.update_input(claim, "v2", rewind_to="z")
    (live,) = store.runs.interrupted()
    (step,) = live.open_steps
    assert (live.input, live.depends_on, live.has_live_claim) == ("v2", (), True)
    assert (step.id, step.step_id, step.executable_id) == ("e1", "a", "coder")
    assert (step.base_checkpoint, step.head_checkpoint) == ("c1", None)
    assert step.stack == [{"kind": "agent-frame"}]

    store.steps.transition(claim, "e1", "completed", output={"n": 1}, head_checkpoint="c2")
    run = store.runs.start(claim, input="v999", prefixes={"g": "P2"}, max_cost_usd=25)
    assert (run.created, run.current_step_id, run.rewind_to) == (False, "a", "z")
    assert (run.input, run.prefixes, run.max_cost_usd) == ("v2", {"g": "P1"}, 25)
    assert (run.outputs, run.open_steps) == ({"a": {"n": 1}}, [])

    for _ in range(2):
        store.runs.finish(claim, "exhausted", {"scope": "s"})
    receipt = Receipt(claim.task_id, "running", "r", "exhausted", {"scope": "s"})
    assert store.runs.receipts(claim.plan_id, [claim.task_id]) == {claim.task_id: receipt}
    assert store.runs.interrupted() == []
    assert store.runs.start(claim).created


def test_the_next_claimant_resumes_and_the_old_one_cannot_write(store, clock):
    old = ClaimFactory()
    run = store.runs.start(old)
    complete_step(store, old, "1", "one")
    complete_step(store, old, "2", None)
    store.steps.start(old, "3", execution_id="e", stack=["early"])
    store.steps.start(old, "side", execution_id="parallel")
    store.steps.save_stack(old, "e", ["late"])
    store.frames.append(old, FRAME)
    clock.advance(91)
    store.workers.reap()
    (waiting,) = store.runs.interrupted(old.project_id)
    assert (waiting.status, waiting.has_live_claim) == ("queued", False)

    new = store.claims.next(WorkerFactory().id)
    resumed = store.runs.start(new)

    assert (resumed.id, resumed.status) == (run.id, "running")
    assert resumed.outputs == {"1": "one", "2": None}
    assert [(s.id, s.stack) for s in resumed.open_steps] == [("e", ["late"]), ("parallel", [])]
    assert store.frames.chain(run.id, "m") == [FRAME]
    for write in [*WRITES, lambda store, claim: store.runs.start(claim)]:
        with pytest.raises(ClaimLost):
            write(store, old)
    assert store.steps.transition(new, "e", "completed").status == "completed"


def test_writes_need_a_live_run(store):
    claim = ClaimFactory()
    for _ in ("before the first run", "after it"):
        for write in WRITES:
            with pytest.raises(InvalidState, match="no live run"):
                write(store, claim)
        store.runs.start(claim)
        store.runs.finish(claim, "done")


@pytest.mark.parametrize(
    ("end", "status", "outcome"),
    [
        (lambda s, c: s.claims.release(c), "queued", None),
        (lambda s, c: s.claims.block(c, "stuck"), "queued", None),
        (lambda s, c: s.sessions.close(c.session_id), "queued", None),
        (lambda s, c: s.claims.fail(c, "no", max_retries=1, resume=True), "queued", None),
        (lambda s, c: s.claims.spawn(c, [TaskSpec("first", "First")]), "waiting", None),
        (lambda s, c: s.claims.complete(c), "finished", "done"),
        (lambda s, c: s.claims.fail(c, "no", max_retries=1), "finished", "failed"),
        (lambda s, c: s.claims.fail(c, "no", max_retries=0, resume=True), "finished", "failed"),
        (lambda s, c: s.claims.decompose(c, [TaskSpec("x", "X")]), "finished", "decomposed"),
        (lambda s, c: s.tasks.cancel(c.plan_id, c.task_id), "finished", "cancelled"),
        (
            lambda s, c: (s.claims.release(c), s.tasks.skip(c.plan_id, c.task_id)),
            "finished",
            "skipped",
        ),
    ],
)
def test_what_the_end_of_a_claim_does_to_its_run(store, end, status, outcome):
    claim = ClaimFactory()
    run = store.runs.start(claim)
    store.steps.start(claim, "a", execution_id="e")
    store.forks.suspend(claim, Fork("f", 1, "e", []))
    end(store, claim)

    run = store.runs.get(run.id)
    assert (run.status, run.outcome) == (status, outcome)
    assert len(run.open_steps) == len(store.forks.suspended(run.id)) == (outcome is None)
    assert ("run.finished" if outcome else "run.status_changed") in kinds(store, claim)


def test_a_retry_starts_afresh(store, worker):
    claim = ClaimFactory()
    first = store.runs.start(claim)
    complete_step(store, claim, "a", 1)
    store.claims.fail(claim, "red", max_retries=1)

    second = store.runs.start(store.claims.next(worker.id))
    assert (second.created, second.outputs) == (True, {})
    assert [run.id for run in store.runs.list(claim.plan_id, claim.task_id)] == [
        first.id,
        second.id,
    ]


def test_a_run_id_is_used_once(store):
    claim, other = ClaimFactory.create_batch(2)
    store.runs.start(claim, run_id="r")
    with pytest.raises(InvalidInput, match="another task"):
        store.runs.start(other, run_id="r")
    store.runs.finish(claim, "done")
    with pytest.raises(InvalidState, match="finished"):
        store.runs.start(claim, run_id="r")
    for read in (store.runs.get, store.runs.compact, store.steps.list, store.frames.leaves):
        with pytest.raises(RunNotFound):
            read("nothing")


def test_a_runs_cost_is_the_spend_under_its_claims(store, worker):
    def spend(claim, cost):
        store.spend.record(claim.project_id, "claude", cost_usd=cost, claim=claim)

    first = ClaimFactory()
    spend(first, "0.01")
    run = store.runs.start(first)
    store.claims.release(first)
    second = store.claims.next(worker.id)
    spend(second, "0.02")
    store.claims.fail(second, "red", max_retries=1)
    third = store.claims.next(worker.id)
    spend(third, 5)
    retry = store.runs.start(third)
    spend(first, "0.04")

    assert (store.runs.get(run.id).cost_usd, retry.cost_usd) == (Decimal("0.07"), 5)


def test_a_receipt_tells_how_the_task_ended_and_not_an_earlier_try(store, plan, worker):
    claim = ClaimFactory(task__plan=plan, task__id="retried")
    run = store.runs.start(claim)
    store.claims.fail(claim, "red", max_retries=1)
    assert store.runs.receipts(plan.id, ["retried"])["retried"].run_id == run.id
    store.claims.complete(store.claims.next(worker.id), "green")
    TaskFactory(plan=plan, id="open")
    store.tasks.skip(plan.id, TaskFactory(plan=plan, id="skipped", blocked=True).id)
    assert store.runs.receipts(plan.id, ["skipped"])["skipped"].receipt is None
    TaskFactory(plan=plan, id="failed", failed=True, reason="no")

    receipts = store.runs.receipts(plan.id, ["failed", "open", "retried", "failed"])
    assert [(id, r.outcome, r.receipt) for id, r in receipts.items()] == [
        ("failed", "failed", {"reason": "no"}),
        ("retried", "done", "green"),
    ]
    with pytest.raises(TaskNotFound):
        store.runs.receipts(plan.id, ["nothing"])


def test_interrupted_lists_live_runs_oldest_first(store):
    tasks = TaskFactory.create_batch(3)
    for task in reversed(tasks):
        RunFactory(task=task)
    RunFactory(finished=True)
    assert ids(store.runs.interrupted()) == ids(reversed(tasks))
    assert ids(store.runs.interrupted(tasks[1].project_id)) == [tasks[1].id]


def test_ledger_writes_commit_together(store):
    claim = ClaimFactory()
    run = store.runs.start(claim)
    step = store.steps.start(claim, "a")

    def checkpoint(*spawned):
        with store.transaction() as tx:
            tx.frames.append(claim, FRAME)
            tx.steps.save_stack(claim, step.id, ["after m"])
            tx.claims.spawn(claim, spawned)

    with pytest.raises(InvalidInput):
        checkpoint()
    assert (store.frames.leaves(run.id), store.steps.list(run.id)) == ([], [step])
    checkpoint(TaskSpec("first", "First"))
    assert (store.frames.leaves(run.id), store.steps.list(run.id)[0].stack) == (["m"], ["after m"])
