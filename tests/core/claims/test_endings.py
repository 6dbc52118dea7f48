"""How a claim ends."""

import pytest

from planstore import ClaimLost, EventPayload, InvalidInput, NotFound, TaskSpec
from planstore.testing import ClaimFactory, TaskFactory, WorkerFactory

from support.watching import ids, kinds, now

REPORTS = {
    "complete": lambda claims, claim: claims.complete(claim),
    "complete_many": lambda claims, claim: claims.complete_many([claim]),
    "retry": lambda claims, claim: claims.fail(claim, "no", max_retries=1),
    "fail": lambda claims, claim: claims.fail(claim, "no", max_retries=0),
    "block": lambda claims, claim: claims.block(claim, "stuck"),
    "release": lambda claims, claim: claims.release(claim),
    "decompose": lambda claims, claim: claims.decompose(claim, [TaskSpec("part", "Part")]),
}
every_report = pytest.mark.parametrize("report", REPORTS.values(), ids=REPORTS)


@pytest.mark.parametrize("same_session", [False, True])
def test_a_reaped_holder_cannot_report(store, clock, same_session):
    stale = ClaimFactory()
    clock.advance(91)
    successor = WorkerFactory(**{"session": stale.worker.session} if same_session else {})
    assert store.workers.reap() == 1
    claim = store.claims.next(successor.id)

    for report in REPORTS.values():
        with pytest.raises(ClaimLost, match="reaped"):
            report(store.claims, stale)
    assert store.claims.check(claim) == claim


def test_a_workers_own_earlier_claim_cannot_report(store):
    first = ClaimFactory()
    store.claims.release(first)
    second = store.claims.next(first.worker_id)

    with pytest.raises(ClaimLost):
        store.claims.complete(first)
    store.claims.release(first)
    assert store.claims.check(second).attempt == 2


@every_report
def test_repeating_a_report_succeeds_and_changes_nothing(store, clock, report):
    claim = ClaimFactory()
    answer = report(store.claims, claim.token)
    task, cursor = now(store, claim), store.events.last_id(None)
    clock.advance(1)

    assert report(store.claims, claim) == answer
    assert (now(store, claim), store.events.last_id(None)) == (task, cursor)


def test_an_unknown_token_is_both_lost_and_not_found(store):
    for report in REPORTS.values():
        with pytest.raises(ClaimLost) as raised:
            report(store.claims, "no such token")
        assert isinstance(raised.value, NotFound)
        with pytest.raises(InvalidInput):
            report(store.claims, None)


def test_complete_returns_only_what_it_made_ready(store, plan):
    a, *_ = (TaskFactory(plan=plan, id=id) for id in "abc")
    TaskFactory(id="d", depends_on=[a])
    TaskFactory(id="gated", depends_on=[a], gated=True)
    TaskFactory(id="waits", plan=plan, depends_on=["a", "b"])
    claim = ClaimFactory(task=a)

    assert ids(store.claims.complete(claim, {"tests": "green"})) == ["d"]
    assert store.claims.complete(claim) == []
    assert store.status().ready == 3
    assert now(store, a).evidence == {"tests": "green"}
    (event,) = store.events.for_task(plan.id, "a")
    assert (event.kind, event.stream, event.actor) == (
        "worker.completed",
        "worker",
        claim.session_id,
    )
    assert (event.project_id, event.payload) == (plan.project_id, {"tests": "green"})


def test_complete_many_takes_evidence_by_token(store, plan):
    claims = ClaimFactory.create_batch(3, task__plan=plan)
    last = TaskFactory(depends_on=[claim.task for claim in claims])
    evidence = {claims[0].token: 0, claims[2].token: [2]}

    assert ids(store.claims.complete_many(iter(claims + claims), evidence)) == [last.id]
    assert [now(store, claim).evidence for claim in claims] == [0, None, [2]]


def test_complete_many_is_all_or_nothing(store):
    good, lost = ClaimFactory(), ClaimFactory(outcome="released")
    with pytest.raises(ClaimLost):
        store.claims.complete_many([good, lost])
    with pytest.raises(InvalidInput, match="tokens"):
        store.claims.complete_many([good], {good.task_id: "by id"})
    assert store.claims.check(good)


def test_two_retries_make_three_attempts_and_only_failures_count(store, worker, clock):
    task = TaskFactory()
    store.claims.release(store.claims.next(worker.id))
    store.workers.reclaim(ClaimFactory(task=task).worker_id)

    retried = [store.claims.fail(store.claims.next(worker.id), "red", max_retries=2) for _ in "123"]

    assert retried == [True, True, False]
    task = now(store, task)
    assert (task.status, task.retry_count, task.reclaim_count) == ("failed", 2, 0)
    assert task.reason == "red"
    outcomes = [claim.outcome for claim in store.claims.list(task.plan_id, task.id)]
    assert outcomes == ["released", "reclaimed", "retried", "retried", "failed"]
    assert kinds(store, task)[-3:] == ["task.failed", "task.claimed", "task.failed_terminal"]


def test_a_block_that_needs_context_is_a_question(store):
    claim = ClaimFactory()
    store.claims.block(claim, EventPayload(summary="Which port?", needs_context=["port"]))

    (event,) = store.events.recent(None)
    assert event.kind == "task.context_requested"
    assert event.payload == {"summary": "Which port?", "needs_context": ["port"]}
    assert (now(store, claim).status, now(store, claim).reason) == ("blocked", "Which port?")


def test_an_empty_reason_does_not_lose_the_report(store):
    assert store.claims.fail(ClaimFactory(), str(TimeoutError()), max_retries=1)


@pytest.mark.parametrize("evidence", [{"out": "a\x00b"}, "\ud800", [1e308, 2**70, "é"], "", False])
def test_any_json_comes_back_as_it_went_in(store, evidence):
    claim = ClaimFactory()
    store.claims.complete(claim, evidence)
    assert now(store, claim).evidence == store.events.recent(None)[0].payload == evidence


def test_what_is_not_json_is_refused_and_the_claim_stays_good(store):
    claim, loop = ClaimFactory(), []
    loop.append(loop)
    for evidence in (float("nan"), {"x": float("inf")}, {1: "key"}, b"bytes", {"a"}, loop):
        with pytest.raises(InvalidInput, match="evidence"):
            store.claims.complete(claim, evidence)
    assert store.claims.check(claim)


def test_what_no_database_can_store_is_replaced_in_free_text(store):
    claim = ClaimFactory()
    store.claims.block(claim, "a\x00b\udc80")
    assert now(store, claim).reason == "a\ufffdb\ufffd"


def test_a_blocked_task_does_not_keep_the_reason_of_an_earlier_attempt(store):
    claim = ClaimFactory()
    store.claims.fail(claim, "tests failed", max_retries=1)
    claim = store.claims.next(claim.worker_id, claim.plan_id)
    store.claims.block(claim, EventPayload(evidence=["log.txt"]))
    assert now(store, claim).reason is None
