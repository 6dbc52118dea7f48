"""What an operator does to tasks."""

import pytest

from planstore import ClaimLost, InvalidState, TaskStatus
from planstore.testing import ClaimFactory, TaskFactory, WorkerFactory

from support.watching import ids, kinds, now

GATE = "ready_pending_approval"
ALLOWED = {
    "skip": dict.fromkeys(
        ["pending", "ready", GATE, "blocked", "failed", "cancelled", "skipped"], "skipped"
    ),
    "cancel": dict.fromkeys(
        ["pending", "ready", GATE, "running", "blocked", "failed", "cancelled"], "cancelled"
    ),
    "requeue": dict.fromkeys(["blocked", "failed", "cancelled", "skipped"], "pending"),
}


@pytest.mark.parametrize("call", ALLOWED)
def test_each_call_from_each_status(store, plan, call):
    for status in TaskStatus:
        task = TaskFactory(plan=plan, status=status)
        TaskFactory(depends_on=[task])
        if status in ALLOWED[call]:
            getattr(store.tasks, call)(plan.id, task.id, actor="ops")
        else:
            with pytest.raises(InvalidState, match=status):
                getattr(store.tasks, call)(plan.id, task.id)
        after = ALLOWED[call].get(status, status)
        assert now(store, task).status == after
        actors = [event.actor for event in store.events.for_task(plan.id, task.id)]
        assert actors == ["ops"] * (after != status)


def test_a_gate_holds_until_it_is_approved(store, plan, worker, clock):
    first = ClaimFactory(task__plan=plan)
    gated = TaskFactory(depends_on=[first.task], gated=True)
    assert store.claims.complete(first) == []
    store.tasks.cancel(plan.id, gated.id)
    with pytest.raises(InvalidState, match="requeue"):
        store.tasks.approve(plan.id, gated.id)
    store.tasks.requeue(plan.id, gated.id)
    clock.advance(hours=1)
    store.workers.reap()
    worker = WorkerFactory()
    assert store.claims.next(worker.id) is None
    assert not store.plans.progress(plan.id).finished

    assert store.tasks.approve(plan.id, gated.id, actor="release-manager")
    assert not store.tasks.approve(plan.id, gated.id)
    (event,) = store.events.for_task(plan.id, gated.id, limit=1)
    assert (event.kind, event.actor) == ("task.approved", "release-manager")
    assert store.claims.next(worker.id).task_id == gated.id


def test_approval_is_not_asked_twice(store, worker):
    task = TaskFactory(approved=True)
    store.claims.block(store.claims.next(worker.id), "stuck")
    store.tasks.requeue(task.plan_id, task.id)
    assert store.claims.next(worker.id).task_id == task.id


def test_cancelling_a_running_task_ends_its_claim(store, worker):
    claim = ClaimFactory()
    dependant = TaskFactory(depends_on=[claim.task])
    store.tasks.cancel(claim.plan_id, claim.task_id, reason="not needed")

    with pytest.raises(ClaimLost, match="cancelled"):
        store.claims.check(claim)
    assert store.claims.next(worker.id) is None
    assert now(store, dependant).unmet_dependencies == 1
    assert now(store, claim).reason == "not needed"
    assert store.workers.running() == []
    assert store.plans.progress(claim.plan_id).finished


def test_requeue_zeroes_the_counters_and_leaves_a_note(store):
    task = TaskFactory(failed=True, retry_count=3, reclaim_count=2)
    store.tasks.requeue(task.plan_id, task.id, note="Use port 8080")

    assert (now(store, task).retry_count, now(store, task).reclaim_count) == (0, 0)
    (message,) = store.messages.list(task.plan_id, task.id)
    assert (message.role, message.content) == ("operator", "Use port 8080")


def test_a_skip_can_be_undone_until_a_dependant_starts(store, plan, worker):
    first = TaskFactory(plan=plan)
    second = TaskFactory(depends_on=[first])
    store.tasks.skip(plan.id, first.id)
    assert ids(store.tasks.ready(plan.id)) == [second.id]
    store.tasks.requeue(plan.id, first.id)
    assert ids(store.tasks.ready(plan.id)) == [first.id]

    store.tasks.skip(plan.id, first.id)
    store.claims.next(worker.id)
    with pytest.raises(InvalidState, match=second.id):
        store.tasks.requeue(plan.id, first.id)
    assert kinds(store, first) == ["task.skipped", "task.requeued", "task.skipped"]


def test_tasks_that_need_a_person_are_listed_first(store, plan):
    order = [GATE, "blocked", "running", "pending", "done", "failed", "skipped"]
    for status in reversed(order):
        TaskFactory(plan=plan, id=status, status=status)
    assert ids(store.tasks.list(plan.id)) == order
    assert ids(store.tasks.list(plan.id, ["done", TaskStatus.BLOCKED])) == ["blocked", "done"]
    assert store.tasks.list(plan.id, []) == []
