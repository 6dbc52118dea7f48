"""A call means the same from Python, the shell and MCP."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from planstore import (
    AsyncStore,
    ClaimLost,
    InvalidInput,
    InvalidState,
    NothingToClaim,
    PlanstoreError,
    TaskSpec,
    Usage,
    WorkerLost,
)
from planstore.mcp.connections import ClaimConnection
from planstore.mcp.server import Server

from support.agents import connected, fall_silent, outcomes
from support.watching import all_events, until_waiting


@pytest.fixture(params=["python", "shell", "mcp"])
def fail(request, store, run):
    def over_mcp(claim, most):
        with connected(Server(lambda: ClaimConnection(store, claim), most)) as agent:
            agent.call("fail_task", reason="Red")

    def from_a_shell(claim, most):
        options = () if most is None else ("--max-retries", most)
        run("task", "fail", "Red", "--claim", claim.token, *options)

    def in_python(claim, most):
        store.claims.fail(claim, "Red", max_retries=most)

    return {"python": in_python, "shell": from_a_shell, "mcp": over_mcp}[request.param]


@pytest.mark.parametrize(
    ("of_loop", "of_holder", "retries"), [(0, None, 0), (3, None, 3), (1, 5, 1), (3, 0, 0)]
)
def test_a_failure_follows_its_jobs_policy(store, plan_of, fail, of_loop, of_holder, retries):
    plan, steps_run = plan_of("a"), []

    def handler(job):
        job.step("read", lambda: steps_run.append(job.claim.attempt))
        fail(job.claim, of_holder)

    with store.workers.attach("claude") as worker:
        worker.run(handler, plan, max_retries=of_loop, retry_in=0, resume=True)
    assert (outcomes(store, plan, "a"), steps_run) == (["retried"] * retries + ["failed"], [1])


def test_any_other_claim_is_retried_twice(store, plan_of, fail):
    plan = plan_of("a")
    for _ in range(3):
        fail(store.claims.lease("sh"), None)
    assert outcomes(store, plan, "a") == ["retried", "retried", "failed"]


ENDINGS = {
    "complete": lambda store, claim: store.claims.complete(claim),
    "complete_many": lambda store, claim: store.claims.complete_many([claim]),
    "fail": lambda store, claim: store.claims.fail(claim, "Red"),
    "block": lambda store, claim: store.claims.block(claim, "No key"),
    "release": lambda store, claim: store.claims.release(claim),
    "ask": lambda store, claim: store.claims.ask(claim, "Why?"),
    "send_back": lambda store, claim: store.claims.send_back(claim, ["a"], "Again"),
    "decompose": lambda store, claim: store.claims.decompose(claim, [TaskSpec("c", "Part")]),
    "spawn": lambda store, claim: store.claims.spawn(claim, [TaskSpec("c", "First")]),
    "cancel": lambda store, claim: store.tasks.cancel(claim.plan_id, "b"),
    "reopen": lambda store, claim: store.tasks.reopen(claim.plan_id, "a", cascade=True),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_leased_worker_ends_with_its_claim(store, plan_of, ending):
    plan_of(TaskSpec("a", "Work", done=True), TaskSpec("b", "Review", depends_on=["a"]))
    claim = store.claims.lease("sh")
    assert store.workers.get(claim.worker_id).is_leased
    ENDINGS[ending](store, claim)
    assert store.claims.get(claim.token).outcome is not None
    assert store.workers.get(claim.worker_id).status == "terminated"


def test_each_write_renews_a_lease(store, plan_of):
    plan = plan_of("a")
    claim = store.claims.lease("sh", duration=60)
    for write in (
        lambda: store.claims.heartbeat(claim),
        lambda: store.claims.comment(claim, "Seen"),
        lambda: store.tasks.add(plan, TaskSpec("", "More", requires_approval=True), claim=claim),
        lambda: store.spend.record(plan.project_id, "sh", usage=Usage(1), claim=claim),
    ):
        fall_silent(store, claim.worker_id)
        write()
        assert store.workers.reap() == 0
    fall_silent(store, claim.worker_id)
    assert store.claims.lease("sh").attempt == 2


def test_a_heartbeat_ends_an_overdue_claim(store, plan_of):
    plan = plan_of(TaskSpec("a", "Slow", time_limit=1e-6))
    with pytest.raises(ClaimLost, match="timed_out"):
        store.claims.heartbeat(store.claims.lease("sh"))
    assert (outcomes(store, plan, "a"), store.workers.list(live=True)) == (["timed_out"], [])


def test_with_nothing_to_claim_it_says_why_and_leaves_nothing(store, plan_of):
    plan = plan_of(TaskSpec("a", "Ship", requires_approval=True))
    before = all_events(store)
    with pytest.raises(NothingToClaim, match="p a awaits approval") as raised:
        store.claims.lease("sh", wait=0.01)
    assert (raised.value.finished, all_events(store)) == (False, before)
    with pytest.raises(InvalidInput, match="plan_id"):
        store.claims.lease("sh", task_id="a")
    with store.transaction() as tx, pytest.raises(InvalidState, match="inside a transaction"):
        tx.claims.lease("sh", plan)


def test_a_workers_claim_attaches_again_unless_a_person_ended_it(store, plan_of):
    plan_of("a", "b")
    with store.workers.attach("claude", reap=False) as worker:
        first = worker.claim()
        fall_silent(store, worker.id)
        store.workers.reap()
        assert worker.claim().worker_id == worker.id != first.worker_id
        store.workers.reclaim(worker)
        with pytest.raises(WorkerLost):
            worker.claim()


@pytest.mark.parametrize("leased", [True, False])
def test_an_awaited_claim_can_be_cancelled_and_can_wait(url, store, plan_of, leased):
    plan = plan_of()

    async def main():
        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:

            def claim():
                call = aio.claims.lease("sh", wait=3600) if leased else worker.claim(wait=3600)
                return asyncio.create_task(call)

            cancelled = claim()
            await asyncio.to_thread(until_waiting, aio.blocking)
            cancelled.cancel()
            await asyncio.wait([cancelled])
            waiting = claim()
            await aio.tasks.create(plan, TaskSpec("a", "Work"))
            await aio.claims.complete(await waiting)

    asyncio.run(main())
    assert outcomes(store, plan, "a") in (["completed"], ["released", "completed"])


def test_an_edit_changes_fields_and_edges_together_or_not_at_all(store, plan_of):
    plan = plan_of("a", "b", TaskSpec("c", "Ship", depends_on=["a"]))
    with pytest.raises(InvalidInput, match="does not depend on 'b'"):
        store.tasks.update(plan, "c", priority=5, remove_dependencies=["b"])
    assert store.tasks.get(plan, "c").priority == 0
    store.tasks.update(plan, "c", priority=5, add_dependencies=["b"], remove_dependencies=["a"])
    assert store.tasks.dependencies(plan, task_ids=["c"]) == {"c": ["b"]}
    assert store.plans.explain(plan, task_ids=["c"]) == {"c": store.plans.explain(plan)["c"]}
    assert store.tasks.context(plan, "c").task.priority == 5


def test_claimable_tasks_are_those_that_the_rules_let_through(store, plan_of):
    later = datetime.now(UTC) + timedelta(hours=1)
    plan = plan_of(
        "a", TaskSpec("late", "x", start_after=later), TaskSpec("gpu", "x", requires=["gpu"])
    )
    plan_of(TaskSpec("urgent", "x", priority=1), slug="q")
    with store.workers.attach("claude") as worker:
        for options, expected in [({}, "urgent a gpu"), ({"worker_id": worker}, "urgent a")]:
            found = store.tasks.claimable(plan.project_id, **options)
            assert [task.id for task in found] == expected.split()


@pytest.mark.parametrize(
    "refused",
    [
        lambda store, claim: store.claims.complete(claim, float("nan")),
        lambda store, claim: store.claims.send_back(claim, ["nope"], "Again"),
        lambda store, claim: store.tasks.add(claim.plan_id, TaskSpec("a", "Taken"), claim=claim),
    ],
)
def test_a_call_that_is_refused_renews_a_lease_too(store, plan_of, refused):
    plan_of("a")
    claim = store.claims.lease("sh")
    fall_silent(store, claim.worker_id)
    with pytest.raises(PlanstoreError):
        refused(store, claim)
    assert store.workers.reap() == 0


def test_a_callback_that_would_need_awaiting_is_refused(store):
    with pytest.raises(InvalidInput, match="never awaited"):
        store.claims.lease("sh", while_waiting=asyncio.sleep)
