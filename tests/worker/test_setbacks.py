"""How a loop copes with budgets, agents that are slow to stop, and failure after failure."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta
from decimal import Decimal
from unittest.mock import patch

import pytest
from sqlalchemy import update

from planstore import (
    AsyncStore,
    BudgetExceeded,
    JobCounts,
    NothingToClaim,
    Store,
    StoreUnavailable,
    TaskSpec,
    Usage,
    models,
)
from planstore.core.claims import context, retries
from planstore.core.claims.wait_conditions import ClaimIsLost
from planstore.core.workers import recovery
from planstore.worker import slots

from support.processes import Child, eventually
from support.watching import all_events

HALF = Usage(cost_usd="0.50")


def kinds_in_attention(store):
    return [item.kind for item in store.attention()]


def count_events(store, kind):
    return sum(event.kind == kind for event in all_events(store))


def test_a_used_up_budget_stops_a_job_at_its_next_new_step(store, plan, supervise):
    async def handler(job, desk):
        for number in range(4):
            await job.step(f"{number}", lambda: desk.store.spend.record(**paid(job)).id)

    def paid(job):
        return {"project_id": plan.project_id, "provider": "x", "usage": HALF, "claim": job.claim}

    store.budgets.set(plan.project_id, usd="0.75")
    supervisor = supervise(handler, plan)
    eventually(lambda: kinds_in_attention(store) == ["over_budget"])
    assert store.spend.by_provider(plan.project_id) == {"x": 1}

    store.budgets.set(plan.project_id, usd=2)
    assert supervisor.result() == JobCounts(completed=1, handed_back=1)
    assert store.spend.by_provider(plan.project_id) == {"x": 2}


@pytest.mark.parametrize(("charges", "status"), [(3, "done"), (9, "pending")])
def test_outside_a_step_the_second_charge_past_a_cap_stops_it(
    store, plan, supervise, charges, status
):
    async def handler(job, desk):
        for number in range(charges):
            for _ in range(2):  # A repeat is no new charge.
                await job.spend(HALF, key=f"{number}")

    store.budgets.set(plan.project_id, usd=1)
    supervise(handler, plan, until="idle").result()
    assert store.spend.by_provider(plan.project_id) == {"claude": min(charges, 4) / 2}
    assert (store.tasks.get(plan, "a").status, store.tasks.get(plan, "a").retry_count) == (
        status,
        0,
    )


def test_a_step_that_is_under_way_ends(store, plan):
    def pay_much(job):
        return [job.spend(HALF).id for _ in range(5)], job.step("inner", lambda: "saved")

    store.budgets.set(plan.project_id, usd=1)
    with store.workers.attach("claude") as worker:
        assert worker.run(lambda job: job.step("all", lambda: pay_much(job)), plan).completed == 1


def test_a_task_whose_reservation_does_not_fit_waits_and_others_go_on(store, plan_of, supervise):
    async def handler(job, desk):
        desk.store.budgets.reserve(job.claim, usd=5 if job.task.id.startswith("dear") else 1)

    paths = {"resources": ["src"]}
    plan = plan_of(*(TaskSpec(id, "Work", **paths) for id in ("dear", "dear too", "cheap")))
    store.budgets.set(plan.project_id, usd=2)
    supervisor = supervise(handler, plan)
    eventually(lambda: store.tasks.get(plan, "cheap").status == "done")
    (item,) = store.attention()
    assert item.message == "The budget of $2.00 has no room for a reservation of $5.00."
    assert store.plans.explain(plan)["dear"].reason == "over_budget"

    store.budgets.set(plan.project_id, usd=5)
    assert supervisor.result() == JobCounts(completed=3, handed_back=2)
    assert count_events(store, "budget.exhausted") == 1


@pytest.mark.parametrize("period", [None, "day"])
def test_a_task_that_waits_for_room_stays_listed(url, plan_of, clock, period):
    plan = plan_of("a", "b")
    with Store.open(url, clock=clock) as store:
        store.budgets.set(plan.project_id, usd=10, period=period)
        first, second = store.claims.lease("claude"), store.claims.lease("claude")
        store.budgets.reserve(first, usd=6)
        with pytest.raises(BudgetExceeded) as refusal:
            store.budgets.reserve(second, usd=11 if period else 6)
        store.claims.fail(second, refusal.value)
        store.spend.record(plan.project_id, "claude", cost_usd=6, claim=first)
        store.claims.complete(first)
        clock.advance(hours=25)
        with pytest.raises(NothingToClaim):
            store.claims.lease("claude")
        assert kinds_in_attention(store) == ["over_budget"]


def test_a_loops_reservation_that_does_not_fit_is_listed_and_logged_once(store, plan, supervise):
    store.budgets.set(plan.project_id, usd=2)
    for _ in range(2):
        assert (
            supervise(lambda *_: 1 / 0, plan, until="idle", reserve_usd=3).result() == JobCounts()
        )
    store.budgets.set(plan.project_id, usd="2.50")
    assert (kinds_in_attention(store), count_events(store, "budget.exhausted")) == (
        ["over_budget"],
        1,
    )
    store.budgets.set(plan.project_id, usd=3)
    assert store.attention() == []


@pytest.mark.parametrize(
    ("model", "cost", "assumed"), [(None, None, "22.5"), ("claude-haiku-4-5", Decimal("1.5"), "0")]
)
def test_tokens_with_no_cost_count_against_dollars(store, plan_of, supervise, model, cost, assumed):
    async def handler(job, desk):
        await job.spend(Usage(10**6, 10**5))

    plan = plan_of("a", "b")
    store.budgets.set(plan.project_id, usd=1)
    assert supervise(handler, plan, until="idle", attach={"model": model}).result().completed == 1
    (budget,) = store.budgets.list(plan.project_id)
    assert store.spend.by_provider(plan.project_id) == {"claude": cost}
    assert (budget.spent_usd, budget.assumed_usd) == (cost or 0, Decimal(assumed))
    assert kinds_in_attention(store) == ["over_budget"]


LOSSES = {
    "time limit": lambda store, plan: None,
    "cancel": lambda store, plan: (store.tasks.cancel(plan, "a"), store.tasks.requeue(plan, "a")),
    "reopening": lambda store, plan: (
        store.tasks.reopen(plan, "first", cascade=True),
        store.tasks.skip(plan, "first"),
    ),
    "reclaim": lambda store, plan: store.workers.reclaim(store.workers.running()[0]),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_job_keeps_all_that_it_had_until_its_agent_is_gone(store, plan_of, supervise, loss):
    async def handler(job, desk):
        await job.track(agent.pid)
        desk.worker.stop()
        await desk.until_lost(job)

    def reasons(provider, **reserving):
        worker = store.workers.create(store.sessions.create("other").id, provider)
        why = store.plans.explain(plan, worker_id=worker, **reserving)
        return [str(why[id].reason) for id in ("a", "same path", "free")]

    plan = plan_of(
        TaskSpec("first", "Done", done=True),
        TaskSpec("a", "Work", depends_on=["first"], resources=["src"]),
        TaskSpec("same path", "Work", resources=["src"]),
        "free",
    )
    store.workers.set_limit("claude", 1)
    store.budgets.set(plan.project_id, usd=5)
    options = {"reserve_usd": 4, "retry_in": 0, "time_limit": 0.5 if loss == "time limit" else None}
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as agent:
        supervisor = supervise(handler, plan, **options)
        assert supervisor.hear() == "a"
        LOSSES[loss](store, plan)
        assert supervisor.hear() == "lost"
        eventually(lambda: store.tasks.get(plan, "a").status == "pending")

        assert reasons("codex") == ["stopping", "resource_held", "claimable"]
        assert reasons("claude")[-1] == "provider_full"
        assert reasons("codex", reserve_usd=2)[-1] == "over_budget"
        assert store.claims.lease("codex").task_id == "free"
        store.tasks.cancel(plan, "free"), store.tasks.requeue(plan, "free")
        agent.communicate(b"\n")
    supervisor.result()
    assert reasons("claude", reserve_usd=5) == ["claimable"] * 3


def test_a_loss_that_only_the_report_shows_is_held_too(store, url, plan_of):
    def handler(job):
        if job.task.id == "b":
            return agent.poll()
        job.track(agent.pid)
        store.tasks.cancel(plan, "a")
        return threading.Timer(0.5, agent.terminate).start()

    plan = plan_of(*(TaskSpec(id, "Work", resources=["src"]) for id in "ab"))
    with (
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as agent,
        patch.object(ClaimIsLost, "look", return_value=[]),
        store.workers.attach("claude") as worker,
    ):
        worker.run(handler, plan)
    assert store.tasks.get(plan, "b").evidence == -signal.SIGTERM


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_handler_that_will_not_stop_is_listed_until_a_person_gives_it_up(
    store, plan_of, monkeypatch, concurrency
):
    def handler(job):
        if job.task.id == "deaf":
            has_returned.append(the_end.wait(20))

    def operator():
        seen.extend(eventually(lambda: [i for i in store.attention() if "deaf will" in i.message]))
        store.workers.resume("claude")

    monkeypatch.setattr(slots, "LONGEST_HOLD", timedelta(seconds=0.3))
    plan = plan_of(TaskSpec("deaf", "Work", time_limit=0.3), "next")
    the_end, seen, has_returned = threading.Event(), [], []
    threading.Thread(target=operator).start()
    with store.workers.attach("claude") as worker:
        counts = worker.run(handler, plan, max_retries=0, concurrency=concurrency)
    assert (counts, has_returned) == (JobCounts(completed=1, failed=1), [])
    the_end.set()
    assert [item.command for item in seen] == ["planstore worker resume claude"]
    assert kinds_in_attention(store) == ["failed"]


def test_a_time_limit_that_passes_in_an_outage_costs_no_retry_and_no_step(store, plan, supervise):
    async def handler(job, desk):
        await job.step("write", lambda: job.claim.attempt)
        if job.claim.attempt == 1:
            await job.context()
        return await job.step("write", lambda: job.claim.attempt)

    with patch.object(context, "of_claim", side_effect=StoreUnavailable("Down")):
        assert supervise(handler, plan, time_limit=2).result() == JobCounts(1, handed_back=1)
    (run,) = store.runs.list(plan, "a")
    assert run.outputs == {"write": 1, "write#2": 2}


def test_a_hold_runs_out_by_itself(url, plan, clock):
    def handler(job):
        worker.stop()
        store.tasks.cancel(plan, "a")
        store.tasks.requeue(plan, "a")
        for seconds in (29, 1):
            clock.advance(seconds)
            claims.append(store.claims.next(worker))

    claims = []
    with Store.open(url, clock=clock) as store, store.workers.attach("claude") as worker:
        worker.run(handler, plan)
    assert [claim and claim.attempt for claim in claims] == [None, 2]


def test_failure_after_failure_slows_a_loop_until_a_person_or_a_success_ends_that(
    store, plan_of, supervise, tmp_path, monkeypatch
):
    async def handler(job, desk):
        if not (tmp_path / "signed in").exists():
            raise RuntimeError("Sign in again")

    def attempts():
        return sum(task.attempts for task in store.tasks.list(plan))

    monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(minutes=30))
    plan = plan_of(*map(str, range(40)))
    supervisor = supervise(handler, plan)
    (item,) = eventually(store.attention)
    eventually(lambda: supervisor.logged("waiting for plan") or supervisor.logged("slows down"))
    assert (item.kind, attempts()) == ("slowed_worker", 5)
    assert item.message.endswith("RuntimeError: Sign in again")

    (tmp_path / "signed in").touch()
    assert store.workers.resume("claude")
    assert supervisor.result() == JobCounts(completed=40, retried=5)
    assert (count_events(store, "worker.slowed"), count_events(store, "worker.sped_up")) == (1, 1)


def test_a_slowed_loop_takes_one_job_at_a_time_until_one_succeeds(
    store, plan_of, supervise, monkeypatch
):
    async def handler(job, desk):
        if int(job.task.id) < 7 and job.claim.attempt == 1:
            raise RuntimeError("Red")
        await desk.pause(job.task.id)

    monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(milliseconds=1))
    plan = plan_of(*map(str, range(7)))
    supervisor = supervise(handler, plan, concurrency=7)
    supervisor.hear()
    eventually(lambda: len(store.tasks.claimable(plan.project_id)) == 6)
    assert (kinds_in_attention(store), store.plans.progress(plan).running) == (["slowed_worker"], 1)
    supervisor.go_on()
    assert len({supervisor.hear() for _ in range(6)}) == 6
    assert store.attention() == []


def test_a_task_that_kills_its_worker_takes_no_others_with_it(store, plan_of, supervise):
    async def handler(job, desk):
        if job.claim.attempt <= 2:
            eventually(lambda: desk.store.plans.progress(plan).running == 4)
        if job.task.id == "poison":
            os._exit(1)
        if job.claim.attempt <= 2:
            await job.lost.wait(60)
        return desk.store.plans.progress(plan).running

    plan = plan_of("a", "poison", "b", "c")
    while not store.plans.progress(plan).finished:
        supervisor = supervise(handler, plan, concurrency=4)
        eventually(lambda s=supervisor: not s.is_running())
    ended = {t.id: (t.status, t.reclaim_count, t.evidence) for t in store.tasks.list(plan)}
    assert ended == dict.fromkeys("abc", ("done", 2, 1)) | {"poison": ("blocked", 6, None)}


def test_a_busy_loop_makes_room_for_a_task_that_runs_alone(store, plan_of, supervise):
    async def handler(job, desk):
        await job.lost.wait(0.01 * len(job.task.id) + 0.02 * (job.task.id in "0369"))
        return desk.store.plans.progress(plan).running

    plan = plan_of(TaskSpec("urgent", "Work", priority=9, depends_on=["0"]), *map(str, range(20)))
    with store.engine.begin() as connection:
        connection.execute(update(models.Task).filter_by(id="urgent").values(reclaim_count=2))
    assert supervise(handler, plan, concurrency=3).result() == JobCounts(completed=21)
    urgent = store.tasks.get(plan, "urgent")
    assert urgent.evidence == 1
    assert urgent.finished_at <= store.tasks.get(plan, "19").started_at


@pytest.mark.sqlite
def test_sigterm_to_the_whole_group_costs_no_retry(store, url, plan_of):
    def handler(job):
        with subprocess.Popen([sys.executable, "-IS", "-c", "input()"], stdin=-1) as agent:
            job.step("started", lambda: None)
            raise RuntimeError(f"status {agent.wait()}")

    def main():
        os.setsid()
        stopped = pytest.raises(KeyboardInterrupt)
        with stopped, Store.open(url) as own, own.workers.attach("claude") as worker:
            worker.run(handler, plan, concurrency=6)

    plan = plan_of(*"abcdef")
    child = Child(main)
    eventually(
        lambda: all(r and r[0].outputs for r in (store.runs.list(plan, i) for i in "abcdef"))
    )
    os.killpg(child.process.pid, signal.SIGTERM)
    child.result()
    assert {(task.status, task.retry_count) for task in store.tasks.list(plan)} == {("pending", 0)}


@pytest.mark.sqlite
def test_sigterm_is_ctrl_c(store, url, plan, face):
    def on_threads():
        with Store.open(url) as own, own.workers.attach("claude") as worker:
            worker.run(lambda job: job.lost.wait(60), plan)

    async def on_asyncio():
        async with AsyncStore.open(url) as own, own.workers.attach("claude") as worker:
            await worker.run(lambda job: job.lost.wait(60), plan)

    def main():
        with pytest.raises(KeyboardInterrupt):
            on_threads() if face == "threads" else asyncio.run(on_asyncio())
        return signal.getsignal(signal.SIGTERM)

    child = Child(main)
    eventually(lambda: store.plans.progress(plan).running)
    child.process.terminate()
    assert child.result() == signal.SIG_DFL
    assert [each.outcome for each in store.tasks.attempts(plan, "a")] == ["released"]


@pytest.mark.sqlite
def test_a_forked_child_of_a_handler_still_dies_of_sigterm(store, plan):
    def handler(job):
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            os.write(writing, b".")
            try:
                threading.Event().wait(60)
            finally:
                os._exit(0)
        os.read(reading, 1)
        os.kill(pid, signal.SIGTERM)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    with store.workers.attach("claude") as worker:
        worker.run(handler, plan)
    assert store.tasks.get(plan, "a").evidence == -signal.SIGTERM


@pytest.mark.parametrize(
    ("folder", "options", "served"),
    [
        ("here/src", {}, {"here"}),
        ("here", {"all_projects": True}, {"here", "there"}),
        (".", {}, {"here", "there"}),
    ],
)
def test_a_loop_keeps_to_its_folders_project(
    store, supervise, tmp_path, monkeypatch, folder, options, served
):
    async def handler(job, desk):
        return None

    for name in ("there", "here"):
        (tmp_path / name / "src").mkdir(parents=True)
        project = store.projects.ensure(tmp_path / name)
        store.plans.create(project, "p", "P", status="active", tasks=[TaskSpec(name, "Work")])
    monkeypatch.chdir(tmp_path / folder)
    supervisor = supervise(handler, **options)
    supervisor.result()
    assert {task.id for task in store.tasks.find(statuses=["done"])} == served
    assert len(supervisor.logged("keeps to project 'here'")) == (served == {"here"})


@pytest.mark.sqlite
@pytest.mark.parametrize("in_step", [False, True])
def test_a_result_that_does_not_fit_the_disk_stops_only_its_task(store, url, plan_of, in_step):
    def handler(job):
        result = "x" * 15_000_000 if job.task.id == "big" else None
        return job.step("all", lambda: result) and None if in_step else result

    def main():
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (12 << 20, 12 << 20))
        with Store.open(url) as own, own.workers.attach("claude") as worker:
            return worker.run(handler, plan)

    plan = plan_of("big", "a", "b")
    assert Child(main).result() == JobCounts(completed=2, handed_back=1)
    (item,) = store.attention()
    assert (item.kind, "could not be stored" in item.about) == ("blocked", True)


@pytest.mark.sqlite
def test_a_handlers_own_cancellation_is_a_failure_even_if_its_caller_has_survived_one(url, plan):
    async def handler(job):
        raise asyncio.CancelledError

    async def main():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(1)
        async with AsyncStore.open(url) as store, store.workers.attach("claude") as worker:
            return await worker.run(handler, plan, retry_in=0)

    assert asyncio.run(main()) == JobCounts(retried=2, failed=1)


@pytest.mark.sqlite
def test_async_jobs_wait_out_an_outage_on_the_event_loop(url, plan_of, caplog):
    async def handler(job):
        waiting.add(job.task.id)
        await job.track(os.getppid()) if int(job.task.id) % 2 else await job.context()

    async def main():
        async with AsyncStore.open(url) as store, store.workers.attach("claude") as worker:
            running = asyncio.create_task(worker.run(handler, plan, concurrency=20))
            while len(waiting) < 20:
                await asyncio.sleep(0.01)
            await store.plans.update(plan, title=(await store.plans.get(plan)).title + "!")
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running

    plan, waiting, down = plan_of(*map(str, range(20))), set(), StoreUnavailable("Down")
    with (
        patch.object(recovery, "track", side_effect=down),
        patch.object(context, "of_claim", side_effect=down),
    ):
        asyncio.run(main())
    gc.collect()
    assert [record for record in caplog.records if record.name == "asyncio"] == []


def test_a_budgets_error_can_be_pickled(store, plan):
    store.budgets.set(plan.project_id, usd=1)
    with pytest.raises(BudgetExceeded) as raised:
        store.budgets.reserve(store.claims.lease("claude"), usd=2)
    assert Child(lambda: raised.value).result().wanted.usd == 2
