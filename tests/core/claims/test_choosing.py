"""Which task a worker gets."""

import pickle
from contextlib import suppress
from datetime import timedelta

import pytest

from planstore import (
    InvalidInput,
    InvalidState,
    PlanNotFound,
    ProjectNotFound,
    Store,
    StoreUnavailable,
    TaskNotFound,
    TaskSpec,
    WorkerLost,
)
from planstore.testing import PlanFactory, TaskFactory, WorkerFactory

from support.processes import in_thread, race
from support.watching import ids, now, only_reads, outcomes_by_token, until_waiting


def test_a_claim_names_its_task_and_holder(store, plan, worker, clock):
    TaskFactory(plan=plan, id="a", input={"files": ["x"]})
    claim = store.claims.next(worker.id, plan.id)

    assert (claim.task_id, claim.plan_id, claim.project_id) == ("a", plan.id, plan.project_id)
    assert (claim.worker_id, claim.session_id) == (worker.id, worker.session_id)
    assert (claim.attempt, claim.claimed_at) == (1, clock())
    assert (claim.task.status, claim.task.input) == ("running", {"files": ["x"]})
    assert claim.task == now(store, claim)
    assert store.claims.held(worker.id) == [claim] == [pickle.loads(pickle.dumps(claim))]
    assert store.claims.next(worker.id, plan.id) is None


def test_the_token_is_in_no_repr_task_or_event(store, plan, worker):
    TaskFactory(plan=plan)
    claim = store.claims.next(worker.id)
    store.claims.release(claim.token)
    assert claim.token not in repr([claim, now(store, claim), store.events.recent(None)])


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_order_is_priority_then_plan_then_ordinal_then_creation(store, worker, limit):
    older, newer = PlanFactory(), PlanFactory()
    TaskFactory(plan=newer, id="7", sequence_ordinal=0)
    TaskFactory(plan=older, id="5")
    TaskFactory(plan=older, id="6", approved=True)
    TaskFactory(plan=older, id="4", sequence_ordinal=9)
    TaskFactory(plan=older, id="3", sequence_ordinal=-1)
    TaskFactory(plan=newer, id="2", priority=1)
    TaskFactory(plan=older, id="1", priority=1)
    TaskFactory(plan=newer, id="0", priority=2)
    TaskFactory(plan=older, id="8", priority=-1)
    assert ids(store.tasks.ready(older.id)) == list("134568")

    order = []
    while claims := store.claims.batch(worker.id, limit=limit):
        assert len(claims) <= limit
        order += ids(claims)
    assert order == list("012345678")


def test_a_draft_hands_out_tasks_only_by_name(store, worker):
    task = TaskFactory(plan__status="draft")
    assert store.claims.next(worker.id) is None
    assert store.claims.next(worker.id, task.plan_id).task_id == task.id


def test_a_project_narrows_the_choice(store, worker):
    first, second = TaskFactory(), TaskFactory()
    assert store.claims.next(worker.id, project_id=second.project_id).task_id == second.id
    with pytest.raises(InvalidInput, match="not in project"):
        store.claims.next(worker.id, first.plan_id, project_id=second.project_id)


def test_a_paused_plan_hands_out_nothing_and_still_takes_reports(store, plan, worker):
    TaskFactory.create_batch(2, plan=plan)
    claim = store.claims.next(worker.id)
    store.plans.set_status(plan.id, "paused")

    assert store.claims.next(worker.id) is None
    assert store.claims.next(worker.id, plan.id) is None
    store.claims.complete(claim)
    assert now(store, claim).status == "done"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"gated": True}, "awaits approval"),
        ({"running": True}, "is running"),
        ({"done": True}, "is done"),
        ({"plan__status": "paused"}, "plan is paused"),
    ],
)
@pytest.mark.parametrize("wait", [0, 0.05])
def test_take_says_why_not(store, worker, state, reason, wait):
    task = TaskFactory(**state)
    with pytest.raises(InvalidState, match=reason):
        store.claims.take(worker.id, task.plan_id, task.id, wait=wait)


def test_take_passes_over_the_queue_and_not_over_dependencies(store, plan, worker):
    first, second = TaskFactory.create_batch(2, plan=plan)
    last = TaskFactory(depends_on=[first])
    assert store.claims.take(worker.id, plan.id, second.id).task_id == second.id
    with pytest.raises(InvalidState, match=f"waits for {first.id!r}"):
        store.claims.take(worker.id, plan.id, last.id)


@pytest.mark.parametrize("wait", [0, 30])
def test_unknown_ids_raise_and_do_not_wait(store, plan, worker, wait):
    with pytest.raises(WorkerLost):
        store.claims.next("nobody", wait=wait)
    with pytest.raises(PlanNotFound):
        store.claims.next(worker.id, "nothing", wait=wait)
    with pytest.raises(ProjectNotFound):
        store.claims.next(worker.id, project_id="nothing", wait=wait)
    with pytest.raises(TaskNotFound):
        store.claims.take(worker.id, plan.id, "nothing", wait=wait)


def test_a_wait_ends_when_another_process_adds_work(store, url, plan, worker):
    waiting = in_thread(store.claims.next, worker.id, plan.id, wait=timedelta(minutes=1))
    until_waiting(store)
    assert only_reads(store)

    race(1, lambda *_: Store.open(url).tasks.create(plan.id, TaskSpec("late", "Late")))
    assert waiting.result().task_id == "late"


def test_a_claim_whose_reply_was_lost_is_found_by_held(store, plan, worker, monkeypatch):
    task = TaskFactory(plan=plan)
    lose_one_reply(store, monkeypatch, worker)

    (claim,) = store.claims.held(worker.id)
    assert store.claims.next(worker.id) is None
    store.claims.complete(claim)
    assert now(store, task).status == "done"


def test_a_claim_that_was_never_received_is_given_back(store, plan, worker, monkeypatch):
    task = TaskFactory(plan=plan)
    lose_one_reply(store, monkeypatch, worker)

    assert store.claims.next(worker.id).attempt == 2
    assert [c.outcome for c in store.claims.list(plan.id, task.id)] == ["released", None]


@pytest.mark.parametrize("way", ["transaction", "using", "check"])
def test_a_claim_that_was_recovered_in_any_way_stays(store, plan, worker, monkeypatch, way):
    task = TaskFactory(plan=plan)
    lose_one_reply(store, monkeypatch, worker)
    if way == "transaction":
        with store.transaction() as tx:
            (claim,) = tx.claims.held(worker.id)
    elif way == "using":
        with store.engine.begin() as connection:
            (claim,) = store.using(connection).claims.held(worker.id)
    else:
        claim = store.claims.check(*outcomes_by_token(store, plan.id, task.id))

    assert store.claims.next(worker.id) is None
    assert store.claims.check(claim)


def test_a_transaction_gives_back_a_lost_claim_unless_it_is_undone(
    store, plan, worker, monkeypatch
):
    TaskFactory(plan=plan)
    lose_one_reply(store, monkeypatch, worker)
    with suppress(KeyError), store.transaction() as tx:
        assert tx.claims.next(worker.id).attempt == 2
        raise KeyError
    assert store.claims.next(worker.id).attempt == 2


def lose_one_reply(store, monkeypatch, worker):
    commit = store.engine.dialect.do_commit

    def commit_then_fail(connection):
        commit(connection)
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(store.engine.dialect, "do_commit", commit_then_fail)
        with pytest.raises(StoreUnavailable):
            store.claims.next(worker.id)


@pytest.mark.parametrize("size", [120, pytest.param(400, marks=pytest.mark.long)])
def test_sixteen_processes_do_each_task_once(store, url, plan, size):
    specs = [TaskSpec(f"{n}", "Work", depends_on=[f"{n - 40}"][: n >= 40]) for n in range(size)]
    plan = store.plans.create(plan.project_id, "race", "Race", tasks=specs)
    workers = [worker.id for worker in WorkerFactory.create_batch(16)]

    def drain(number, go):
        done = []
        with Store.open(url) as mine:
            go()
            while not mine.plans.progress(plan.id).finished:
                if claim := mine.claims.next(workers[number], plan.id, wait=0.1):
                    mine.claims.complete(claim)
                    done.append(claim.task_id)
        return done

    assert sorted(id for done in race(16, drain) for id in done) == sorted(ids(specs))


def test_threads_share_one_store(store, plan):
    tasks = TaskFactory.create_batch(40, plan=plan)

    def drain(worker_id):
        claims = list(iter(lambda: store.claims.next(worker_id), None))
        store.claims.complete_many(claims)
        return ids(claims)

    threads = [in_thread(drain, worker.id) for worker in WorkerFactory.create_batch(8)]
    assert sorted(id for thread in threads for id in thread.result()) == sorted(ids(tasks))
