"""When a loop ends: by `until`, by `stop` and by Ctrl-C."""

import signal
import time

import pytest

from planstore import JobCounts, TaskSpec
from planstore.worker.loop import Loop

from support.processes import eventually, in_thread


async def nothing(job, desk):
    return None


def test_stop_lets_handlers_finish_and_claims_no_more(store, plan_of, supervise):
    plan = plan_of(*"abc")

    async def handler(job, desk):
        await desk.pause()
        return bool(job.lost)

    supervisor = supervise(handler, plan, concurrency=2)
    assert [supervisor.hear(), supervisor.hear()] == ["paused"] * 2
    supervisor.signal(signal.SIGTERM)
    eventually(lambda: supervisor.logged("asked to stop"))
    supervisor.go_on()
    supervisor.go_on()
    assert supervisor.result() == JobCounts(completed=2)
    assert [store.tasks.get(plan, id).evidence for id in "abc"] == [False, False, None]
    assert store.tasks.attempts(plan, "c") == []


def test_ctrl_c_tells_handlers_and_then_releases_uncharged(store, plan_of, supervise):
    plan = plan_of(*"abc")

    async def handler(job, desk):
        await desk.until_lost(job)
        desk.say(desk.store.tasks.get(plan, job.task.id).status)
        return "gave up"

    supervisor = supervise(handler, plan, concurrency=2)
    assert {supervisor.hear(), supervisor.hear()} == {"a", "b"}
    supervisor.signal(signal.SIGINT)
    assert sorted(supervisor.hear() for _ in range(4)) == ["lost", "lost", "running", "running"]
    assert supervisor.result() == "KeyboardInterrupt"
    states = {(t.status, t.retry_count, t.reclaim_count) for t in store.tasks.list(plan)}
    assert states == {("pending", 0, 0)}
    assert [attempt.outcome for attempt in store.tasks.attempts(plan, "a")] == ["released"]


@pytest.mark.long
@pytest.mark.parametrize("face", ["threads"])
def test_ctrl_c_does_not_wait_for_ever_for_a_thread(store, plan, supervise):
    supervisor = supervise(lambda job, desk: desk.pause(), plan)
    supervisor.hear()
    supervisor.signal(signal.SIGINT)
    assert supervisor.result() == "KeyboardInterrupt"
    assert [attempt.outcome for attempt in store.tasks.attempts(plan, "a")] == ["released"]


def test_finished_waits_through_all_that_a_person_can_lift(store, plan_of, supervise, monkeypatch):
    def waits_for(reason):
        eventually(lambda: any(reason in line.text for line in supervisor.logged("waiting for")))

    monkeypatch.setattr("planstore.worker.loop._EXPLAIN_INTERVAL", 0.2)
    plan = plan_of(
        TaskSpec("gate", "Work", requires_approval=True),
        TaskSpec("gpu", "Work", depends_on=["gate"], requires=["gpu"]),
        TaskSpec("costly", "Work", depends_on=["gpu"]),
        TaskSpec("asks", "Work", depends_on=["costly"]),
        TaskSpec("last", "Work", depends_on=["asks"]),
    )

    async def handler(job, desk):
        if job.task.id == "asks" and job.claim.attempt == 1:
            desk.store.claims.ask(job.claim, "Which?")
        elif job.task.id == "asks":
            desk.store.plans.set_status(plan, "paused")

    supervisor = supervise(handler, reserve_usd=1)
    waits_for("awaiting_approval")
    store.tasks.approve(plan, "gate")
    waits_for("no_capable_worker")
    store.budgets.set(plan.project_id, usd="0.5")
    store.tasks.skip(plan, "gpu")
    waits_for("over_budget")
    store.budgets.set(plan.project_id, usd=5)
    waits_for("blocked")
    store.tasks.answer(plan, "asks", "This")
    waits_for("plan_not_active")
    store.plans.set_status(plan, "active")

    assert supervisor.result() == JobCounts(completed=4, handed_back=1)
    assert [line.level for line in supervisor.logged("waiting for plan")] == ["WARNING"] * 5


def test_finished_waits_for_another_workers_task(store, plan_of, supervise):
    plan = plan_of("theirs", TaskSpec("ours", "Work", depends_on=["theirs"]), "failing")
    other = store.workers.create(store.sessions.create("test").id, "codex")
    theirs, failing = store.claims.batch(other, plan, limit=2)
    supervisor = supervise(nothing, plan)
    eventually(lambda: supervisor.logged("(running)"))
    store.claims.complete(theirs)
    eventually(lambda: store.tasks.get(plan, "ours").status == "done")
    assert supervisor.is_running()
    store.claims.fail(failing, "no", max_retries=0)
    assert supervisor.result() == JobCounts(completed=1)


def test_finished_goes_by_the_scope(store, plan_of, supervise):
    ours, second = plan_of("a"), plan_of("b", slug="second")
    plan_of("c", slug="draft", status="draft")
    gate = [TaskSpec("gate", "Work", requires_approval=True), TaskSpec("free", "Work")]
    theirs = store.plans.create(store.projects.create("Other"), "p", "P", tasks=gate)
    store.plans.set_status(theirs, "active")

    assert supervise(nothing, project_id=ours.project_id).result() == JobCounts(completed=2)
    assert store.plans.progress(second).finished
    assert store.plans.progress(theirs).done == 0


def test_idle_waits_for_nothing_but_its_own_handlers(store, plan_of, supervise):
    plan = plan_of(
        "a",
        TaskSpec("b", "Work", depends_on=["a"]),
        TaskSpec("gate", "Work", requires_approval=True),
    )
    assert supervise(nothing, plan, until="idle", concurrency=4).result() == JobCounts(completed=2)


def test_stopped_outlasts_the_work(store, plan, plan_of, supervise):
    supervisor = supervise(nothing, until="stopped")
    eventually(lambda: store.plans.progress(plan).finished)
    later = plan_of("b", slug="later")
    eventually(lambda: store.plans.progress(later).finished)
    supervisor.signal(signal.SIGTERM)
    assert supervisor.result() == JobCounts(completed=2)


def test_a_turn_on_a_handlers_thread_does_not_hide_the_plans_end(store, plan_of, monkeypatch):
    def slowly(*arguments):
        result = report_and_claim(*arguments)
        time.sleep(0.2)  # The loop's own thread looks meanwhile.
        return result

    report_and_claim = Loop._report_and_claim
    monkeypatch.setattr(Loop, "_report_and_claim", slowly)
    plan = plan_of("theirs", "ours")
    with store.workers.attach("codex") as other, store.workers.attach("claude") as worker:
        claim = store.claims.next(other, plan)
        running = in_thread(worker.run, lambda job: time.sleep(0.05), plan)
        eventually(lambda: store.tasks.get(plan, "ours").status == "done")
        time.sleep(0.8)
        store.claims.complete(claim)
        assert running.result(60) == JobCounts(completed=1)


def test_finished_waits_for_a_plan_that_is_paused_before_its_first_task(
    store, plan_of, supervise, monkeypatch
):
    monkeypatch.setattr("planstore.worker.loop._EXPLAIN_INTERVAL", 0.2)
    gate = TaskSpec("gate", "Work", requires_approval=True)
    *others, plan = [plan_of(gate, slug=f"plan-{n}") for n in range(12)]
    supervisor = supervise(nothing)
    eventually(lambda: supervisor.logged("waiting for"))
    with store.transaction() as tx:
        for each in others:
            tx.plans.set_status(each, "abandoned")
        tx.plans.set_status(plan, "paused")
    store.tasks.approve(plan, "gate")
    eventually(lambda: any("plan_not_active" in line.text for line in supervisor.logged("waiting")))
    store.plans.set_status(plan, "active")
    assert supervisor.result() == JobCounts(completed=1)
