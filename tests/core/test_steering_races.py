"""An edit, a reopening or an answer meets a worker's call, in each of their bad orders."""

import random
from contextlib import suppress
from functools import partial

import pytest

from planstore import (
    ClaimLost,
    DependencyCycle,
    InvalidInput,
    InvalidState,
    Store,
    StoreBusy,
    TaskSpec,
)
from planstore.testing import ClaimFactory, QuestionFactory, TaskFactory, WorkerFactory

from support.processes import in_thread, race
from support.races import overlap, stuck, uncommitted
from support.watching import all_events, ids, just_before, now

pytestmark = pytest.mark.postgres

#: A routed task is first found and then started, where a plain one takes a single statement.
SEARCHED_FOR = {"providers": ["claude"]}
STARTING_WHAT_WAS_FOUND = "IS NOT DISTINCT FROM"


@pytest.fixture
def done(store, plan):
    return TaskFactory(plan=plan, id="done", done=True)


@pytest.mark.parametrize("fields", [{}, SEARCHED_FOR])
def test_a_dependant_is_not_claimed_during_a_reopening(store, plan, worker, done, fields):
    dependant = TaskFactory(depends_on=[done], **fields)
    with uncommitted(store) as slow:
        slow.tasks.reopen(plan, done.id)
        assert store.claims.next(worker) is None
        by_name = stuck(store.engine, store.claims.take, worker.id, plan.id, dependant.id)
    assert isinstance(by_name.exception(), InvalidState)
    assert ids(store.claims.batch(worker, limit=9)) == [done.id]


def test_a_dependant_that_was_found_before_a_reopening_is_not_started(store, plan, worker, done):
    dependant, plan_id = TaskFactory(depends_on=[done], **SEARCHED_FOR), plan.id

    def reopen():
        in_thread(store.tasks.reopen, plan_id, "done").result()

    with just_before(store, STARTING_WHAT_WAS_FOUND, reopen):
        store.claims.next(worker)
    assert now(store, dependant).attempts == 0


@pytest.mark.parametrize("cascade", [False, True])
def test_a_reopening_sees_the_claim_that_it_waited_for(store, plan, worker, done, cascade):
    dependant = TaskFactory(depends_on=[done])
    overlap(
        store,
        lambda each: each.claims.next(worker.id),
        lambda each: each.tasks.reopen(plan.id, "done", cascade=cascade),
    )
    (attempt,) = store.tasks.attempts(plan, dependant.id)
    assert attempt.outcome == ("reopened" if cascade else None)
    assert now(store, dependant).unmet_dependencies == 1


def test_a_cascade_reaches_what_was_completed_and_claimed_while_it_waited(store, plan, done):
    claim = store.claims.check(ClaimFactory(task__plan=plan, task__depends_on=[done]))
    further = TaskFactory(depends_on=[claim.task])

    def carry_on(each):
        each.claims.complete(claim)
        assert each.claims.next(claim.worker_id).task_id == further.id

    overlap(store, carry_on, lambda each: each.tasks.reopen(plan.id, "done", cascade=True))
    assert [task.status for task in store.tasks.list(plan)] == ["pending"] * 3
    assert store.claims.held(claim.worker_id) == []


def test_a_completion_that_waits_behind_a_cascade_is_lost(store, plan, done):
    claim = store.claims.check(ClaimFactory(task__plan=plan, task__depends_on=[done]))
    with uncommitted(store) as slow:
        slow.tasks.reopen(plan, done.id, cascade=True)
        report = stuck(store.engine, store.claims.complete, claim)
    assert isinstance(report.exception(), ClaimLost)


@pytest.mark.parametrize("order", [1, -1])
def test_a_new_dependant_and_a_reopening_overlap(store, plan, done, order):
    first, second = [
        lambda each: each.tasks.create(plan.id, TaskSpec("new", "New", depends_on=["done"])),
        lambda each: each.tasks.reopen(plan.id, "done"),
    ][::order]
    overlap(store, first, second)
    assert ids(store.tasks.ready(plan)) == ["done"]


def test_two_reviewers_send_back_at_once(store, plan, done):
    first, second = (
        store.claims.check(ClaimFactory(task__plan=plan, task__depends_on=[done])) for _ in "ab"
    )
    overlap(
        store,
        lambda each: each.claims.send_back(first, ["done"], "Style"),
        lambda each: each.claims.send_back(second, ["done"], "Safety"),
    )
    assert [note.content for note in store.messages.list(plan, "done")] == ["Style", "Safety"]
    assert ids(each for each in all_events(store) if each.kind == "task.reopened") == ["done"]


@pytest.mark.parametrize("fields", [{}, SEARCHED_FOR])
def test_a_task_is_not_claimed_during_its_edit_and_others_are(store, plan, worker, fields):
    edited, other = TaskFactory(plan=plan, approved=True, **fields), TaskFactory(plan=plan)
    with uncommitted(store) as slow:
        slow.tasks.update(plan, edited.id, description="Drop the tables")
        assert ids(store.claims.batch(worker, limit=9)) == [other.id]
        store.tasks.update(plan, other.id, labels=["ui"])
        by_name = stuck(store.engine, store.claims.take, worker.id, plan.id, edited.id)
    assert isinstance(by_name.exception(), InvalidState)
    assert store.claims.next(worker) is None


def test_a_task_that_was_found_before_its_edit_is_not_started(store, plan, worker):
    task = now(store, TaskFactory(plan=plan, approved=True, **SEARCHED_FOR))

    def edit():
        in_thread(store.tasks.update, task.plan_id, task.id, description="Drop it all").result()

    with just_before(store, STARTING_WHAT_WAS_FOUND, edit):
        assert store.claims.next(worker) is None


@pytest.mark.parametrize(
    "edit",
    [
        lambda tasks, task: tasks.update(task.plan_id, task.id, description="Other"),
        lambda tasks, task: tasks.block(task.plan_id, task.id, "Not now"),
        lambda tasks, task: tasks.remove_dependency(task.plan_id, task.id, "done"),
    ],
)
def test_an_edit_that_waits_behind_a_claim_is_refused(store, worker, done, edit):
    task = now(store, TaskFactory(depends_on=[done]))
    with uncommitted(store) as slow:
        claim = slow.claims.next(worker)
        editing = stuck(store.engine, edit, store.tasks, task)
    assert isinstance(editing.exception(), InvalidState)
    assert now(store, task) == claim.task


def test_an_approval_does_not_outlast_the_edit_that_waited_for_it(store):
    task = now(store, TaskFactory(gated=True))
    overlap(
        store,
        lambda each: each.tasks.approve(task.plan_id, task.id),
        lambda each: each.tasks.update(task.plan_id, task.id, description="Other"),
    )
    assert now(store, task).status == "ready_pending_approval"


@pytest.mark.parametrize("order", [1, -1])
def test_an_edge_is_removed_while_its_target_completes(store, plan, order):
    claim = store.claims.check(ClaimFactory(task__plan=plan))
    TaskFactory(id="after", depends_on=[claim.task])
    first, second = [
        lambda each: each.tasks.remove_dependency(plan.id, "after", claim.task_id),
        lambda each: each.claims.complete(claim),
    ][::order]
    overlap(store, first, second)
    assert ids(store.tasks.ready(plan)) == ["after"]


def test_an_answer_that_is_under_way_when_the_wait_ends_is_taken(store):
    claim = store.claims.check(ClaimFactory())
    QuestionFactory(task=claim.task, text="Which?")
    with uncommitted(store) as slow:
        slow.tasks.answer(claim.plan_id, claim.task_id, "This")
        asking = stuck(store.engine, store.claims.ask, claim, "Which?", wait=1e-9)
    assert asking.result() == "This"
    store.claims.complete(claim)


def test_an_answer_that_comes_as_the_wait_is_ending_queues_the_task(store, worker):
    claim = store.claims.check(ClaimFactory())
    answering = []

    def answer():
        answering.append(
            stuck(store.engine, store.tasks.answer, claim.plan_id, claim.task_id, "This")
        )

    with just_before(store, "UPDATE planstore_claims SET ended_at", answer):
        assert store.claims.ask(claim, "Which?", wait=0.05) is None
    answering[0].result()
    assert store.claims.ask(store.claims.next(worker), "Which?") == "This"


def test_of_two_answers_the_second_is_refused(store):
    task = now(store, QuestionFactory().task)
    with uncommitted(store) as slow:
        slow.tasks.answer(task.plan_id, task.id, "This")
        second = stuck(store.engine, store.tasks.answer, task.plan_id, task.id, "That")
    assert isinstance(second.exception(), InvalidState)


@pytest.mark.parametrize("calls", [40, pytest.param(400, marks=pytest.mark.long)])
def test_processes_that_work_and_steer_at_random_complete_each_opening_once(store, url, calls):
    names = [f"t{number}" for number in range(12)]
    tasks = [
        TaskSpec(id, id, depends_on=names[max(n - 4, 0) : n : 2], milestone=n % 5 == 4)
        for n, id in enumerate(names)
    ]
    plan = store.plans.create(store.projects.create("App"), "p", "P", tasks=tasks, status="active")
    workers = ids(WorkerFactory.create_batch(5))

    def work(each, worker, chance):
        if claim := each.claims.next(worker):
            ancestors = each.tasks.dependencies(plan)[claim.task_id]
            with suppress(InvalidState, InvalidInput):
                if chance.random() < 0.2:
                    each.claims.send_back(claim, ancestors[:1], "Again", max_rounds=999)
            each.claims.complete(claim)

    def run(number, go):
        chance = random.Random(number)
        with Store.open(url) as each:
            go()
            for _ in range(calls):
                one, other = chance.sample(names, 2)
                call, *arguments = chance.choice(
                    [(work, each, workers[number], chance)] * 6
                    + [
                        (partial(each.tasks.reopen, cascade=chance.random() < 0.5), plan, one),
                        (partial(each.tasks.update, description=other), plan, one),
                        (each.tasks.add_dependency, plan, one, other),
                        (each.tasks.remove_dependency, plan, one, other),
                    ]
                )
                # Among so many claims, a cascade can use up its retries and give StoreBusy.
                with suppress(ClaimLost, InvalidState, DependencyCycle, StoreBusy):
                    call(*arguments)

    race(len(workers), run)
    is_done = dict.fromkeys(names, False)
    for event in all_events(store):
        if event.kind in ("worker.completed", "task.marked_done"):
            assert not is_done[event.task_id]
            is_done[event.task_id] = True
        elif event.kind == "task.reopened":
            is_done[event.task_id] = False
    assert is_done == {task.id: task.status == "done" for task in store.tasks.list(plan)}


def test_an_edit_of_edges_locks_their_targets_before_its_task(store, plan, worker):
    first = TaskFactory(plan=plan, id="first")
    TaskFactory(id="second", depends_on=[first])
    claim, plan_id = store.claims.next(worker), plan.id
    lock = "SELECT 1 FROM planstore_tasks WHERE id = '{}' FOR UPDATE NOWAIT"
    with store.engine.begin() as completing:
        completing.exec_driver_sql(lock.format("first"))
        edit = stuck(
            store.engine,
            store.tasks.update,
            plan_id,
            "second",
            priority=1,
            remove_dependencies=["first"],
        )
        completing.exec_driver_sql(lock.format("second"))
    assert (edit.result().unmet_dependencies, claim.task_id) == (0, "first")
