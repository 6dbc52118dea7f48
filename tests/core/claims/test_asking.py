"""A holder asks, and a person answers."""

import pytest

from planstore import ClaimLost, EventPayload, InvalidState, TaskSpec
from planstore.testing import ClaimFactory, PlanFactory, QuestionFactory, TaskFactory

from support.filled import rows
from support.processes import eventually, in_thread
from support.watching import kinds, now, only_reads, until_waiting


def open_question(store, task):
    return store.plans.explain(task.plan_id)[getattr(task, "task_id", None) or task.id].question


def waiting(store, claim, question="Which?"):
    future = in_thread(store.claims.ask, claim.token, question, wait=60)
    eventually(lambda: future.done() or open_question(store, claim) == question)
    return future


def test_an_answer_in_time_lets_the_claim_go_on(store):
    claim = store.claims.check(ClaimFactory())
    asking = waiting(store, claim)
    assert "asks: Which?" in str(store.plans.explain(claim.plan_id)[claim.task_id])
    until_waiting(store)
    assert only_reads(store)
    store.tasks.answer(claim.plan_id, claim.task_id, "This")
    assert asking.result() == "This"
    assert open_question(store, claim) is None
    store.claims.complete(claim)
    messages = store.messages.list(claim.plan_id, claim.task_id)
    assert [(m.role, m.content) for m in messages] == [("question", "Which?"), ("answer", "This")]


@pytest.mark.parametrize("wait", [0, 0.05])
def test_a_late_answer_queues_the_task_with_its_counters_and_its_run(store, plan, worker, wait):
    task = TaskFactory(plan=plan, retry_count=2, reclaim_count=1)
    claim = store.claims.next(worker)
    run = store.runs.start(claim)
    assert store.claims.ask(claim, "Which?", wait=wait) is None
    before = rows(store)
    assert store.claims.ask(claim, "Which?", wait=wait) is None
    with pytest.raises(ClaimLost):
        store.claims.ask(claim, "Another?")
    assert rows(store) == before
    assert (now(store, task).status, open_question(store, task)) == ("blocked", "Which?")

    store.tasks.answer(plan, task.id, "This", actor="ops")
    claim = store.claims.next(worker)
    assert (claim.task.retry_count, claim.task.reclaim_count) == (2, 1)
    assert store.runs.start(claim).id == run.id
    assert store.claims.ask(claim, "Which?") == "This"
    assert kinds(store, task).count("task.question") == 1


def test_answers_are_forgotten_when_the_task_is_reopened(store, worker):
    question = QuestionFactory(text="Which?", answer="This", task__status="done")
    store.tasks.reopen(question.task.plan_id, question.task.id)
    assert store.claims.ask(store.claims.next(worker), "Which?") is None


def test_an_answer_needs_an_open_question(store, plan):
    answered, requeued, cancelled, blocked = QuestionFactory.create_batch(4, task__plan=plan)
    store.tasks.answer(plan, answered.task.id, "First")
    store.tasks.requeue(plan, requeued.task.id)
    store.tasks.cancel(plan, cancelled.task.id)
    store.tasks.block(plan, blocked.task.id, "Not now")
    others = [TaskFactory(plan=plan, **{state: True}) for state in ("running", "blocked", "gated")]
    before = rows(store)
    for task in [each.task for each in (answered, requeued, cancelled, blocked)] + others:
        with pytest.raises(InvalidState, match="no open question"):
            store.tasks.answer(plan, task.id, "Second")
    assert rows(store) == before


def test_a_block_that_needs_context_is_a_question(store):
    claim = ClaimFactory()
    store.claims.block(claim, EventPayload(reason="Which theme?", needs_context=["theme"]))
    store.tasks.answer(claim.plan_id, claim.task_id, "Dark")
    assert now(store, claim).status == "pending"


def test_an_answer_passes_no_gate(store, worker):
    plan = store.plans.create(PlanFactory().project_id, "p", "P", tasks=[TaskSpec("a", "A")])
    claim = store.claims.next(worker, plan)
    store.plans.sync(plan, [TaskSpec("a", "A", requires_approval=True)])
    store.claims.ask(claim, "May I?")
    store.tasks.answer(plan, "a", "Yes")
    assert now(store, claim).status == "ready_pending_approval"


def test_the_wait_ends_with_the_claim(store):
    claim = store.claims.check(ClaimFactory())
    asking = waiting(store, claim)
    store.tasks.cancel(claim.plan_id, claim.task_id)
    assert isinstance(asking.exception(), ClaimLost)


def test_a_question_outlives_its_worker_until_the_task_is_claimed_again(store, plan, worker):
    answered, ignored = (
        store.claims.check(c) for c in ClaimFactory.create_batch(2, task__plan=plan)
    )
    for claim in (answered, ignored):
        asking = waiting(store, claim)
        store.workers.reclaim(claim.worker_id)
        assert isinstance(asking.exception(), ClaimLost)
    store.tasks.answer(plan, answered.task_id, "This")
    first, second = store.claims.batch(worker, limit=2)
    assert store.claims.ask(first, "Which?") == "This"
    assert open_question(store, second) is None
    assert store.claims.ask(second, "Which?") is None
    assert open_question(store, second) == "Which?"


def test_a_second_question_replaces_the_first(store):
    claim = store.claims.check(ClaimFactory())
    first = waiting(store, claim)
    second = waiting(store, claim, "Or else?")
    assert isinstance(first.exception(), InvalidState)
    store.tasks.answer(claim.plan_id, claim.task_id, "This")
    assert second.result() == "This"


def test_waiting_keeps_the_worker_alive(store, clock):
    claim = store.claims.check(ClaimFactory())
    asking = waiting(store, claim)
    for _ in range(2):
        clock.advance(60)
        eventually(lambda: store.workers.get(claim.worker_id).last_heartbeat == clock())
    assert store.workers.reap() == 0
    store.tasks.answer(claim.plan_id, claim.task_id, "This")
    assert asking.result() == "This"


def test_in_a_transaction_it_asks_but_does_not_wait(store):
    claim = ClaimFactory()
    with store.transaction() as tx:
        with pytest.raises(InvalidState):
            tx.claims.ask(claim, "Which?", wait=1)
        assert tx.claims.ask(claim, "Which?") is None
    assert open_question(store, claim) == "Which?"
