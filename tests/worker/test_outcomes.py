"""What becomes of a task when its handler returns, raises or ends the claim."""

import asyncio
import sys
from datetime import timedelta
from decimal import Decimal

from planstore import JobCounts, TaskSpec

from support.watching import ids, kinds


def outcomes(store, plan, task_id):
    return [attempt.outcome for attempt in store.tasks.attempts(plan, task_id)]


def test_what_a_handler_returns_is_the_evidence(store, plan_of, supervise):
    plan = plan_of("a", TaskSpec("b", "Work", depends_on=["a"]), "c")

    async def handler(job, desk):
        earlier = [task.evidence for task in (await job.context()).dependencies]
        return None if job.task.id == "c" else {"after": earlier}

    assert supervise(handler, plan).result() == JobCounts(completed=3)
    assert {task.id: (task.status, task.evidence) for task in store.tasks.list(plan)} == {
        "a": ("done", {"after": []}),
        "b": ("done", {"after": [{"after": []}]}),
        "c": ("done", None),
    }


def test_an_error_is_retried_and_then_fails_the_task(store, plan_of, supervise):
    plan = plan_of("flaky", "broken", TaskSpec("behind", "Work", depends_on=["broken"]))

    async def handler(job, desk):
        if job.task.id == "broken" or job.claim.attempt == 1:
            raise ValueError("the build is red")

    supervisor = supervise(handler, plan, retry_in=0)
    assert supervisor.result() == JobCounts(completed=1, retried=3, failed=1)
    assert outcomes(store, plan, "flaky") == ["retried", "completed"]
    assert outcomes(store, plan, "broken") == ["retried", "retried", "failed"]
    reason = store.tasks.get(plan, "broken").reason
    assert reason.startswith("ValueError: the build is red\n\nTraceback")
    assert 'raise ValueError("the build is red")' in reason
    assert [line.level for line in supervisor.logged("'broken'")] == ["WARNING"] * 2 + ["ERROR"]


def test_a_reason_has_only_the_last_frames(store, plan_of, work):
    def down(depth):
        return up(depth - 1) if depth else {}["missing"]

    def up(depth):
        return down(depth)

    async def handler(job):
        down(50)

    work(handler, plan := plan_of("a"))
    reason = store.tasks.get(plan, "a").reason
    assert (reason.count('  File "'), '{}["missing"]' in reason) == (12, True)


def test_the_delay_grows_and_is_jittered_unless_it_is_given(store, plan_of, supervise):
    async def handler(job, desk):
        raise ValueError

    def tasks():
        return store.tasks.list(plan)

    plan = plan_of(*"abcd")
    helper = store.workers.create(store.sessions.create("test").id, "claude")
    for task_id in "abcd":
        for _ in range(5):
            store.claims.fail(store.claims.take(helper, plan, task_id), "no", max_retries=9)
    options = {"max_retries": 9, "until": "idle"}

    assert supervise(handler, plan, **options).result() == JobCounts(retried=4)
    delays = {(task.not_before - task.updated_at).total_seconds() for task in tasks()}
    assert len(delays) == 4
    assert all(32 <= delay <= 64 for delay in delays)

    plan = plan_of("a", slug="given")
    assert supervise(handler, plan, retry_in=timedelta(hours=1), **options).result().retried == 1
    assert [task.not_before - task.updated_at for task in tasks()] == [timedelta(hours=1)]


def test_an_error_that_cannot_be_described_fails_only_its_own_task(store, plan_of, supervise):
    class ApiError(Exception):
        def __getattr__(self, name):
            return {}[name]

    async def handler(job, desk):
        if job.task.id == "bad":
            raise ApiError

    plan = plan_of("bad", "good")
    supervisor = supervise(handler, plan, max_retries=0, concurrency=2)
    assert supervisor.result() == JobCounts(completed=1, failed=1)
    assert "ApiError" in store.tasks.get(plan, "bad").reason


def test_an_error_that_changes_no_outcome_is_logged(store, plan_of, supervise):
    async def handler(job, desk):
        if job.task.id == "ended":
            desk.store.claims.complete(job.claim)
        else:
            await desk.until_lost(job)
        raise OSError("the agent will not die")

    plan = plan_of("ended", TaskSpec("overdue", "Work", time_limit=0.3))
    supervisor = supervise(handler, plan, max_retries=0)
    assert supervisor.result() == JobCounts(completed=1, failed=1)
    assert len(supervisor.logged("raised after its claim had ended")) == 2


def test_any_error_and_any_result_leave_the_loop_running(store, plan_of, supervise):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def throw(error):
        raise error

    cases = {
        "set": (lambda: {1, 2}, "the handler's result"),
        "nan": (lambda: float("nan"), "the handler's result"),
        "exit": (lambda: sys.exit(3), "SystemExit: 3"),
        "cancelled": (lambda: throw(asyncio.CancelledError()), "CancelledError"),
        "unprintable": (lambda: throw(Unprintable()), "Unprintable"),
        "bytes": (lambda: throw(ValueError("\x00\ud800")), "ValueError"),
        "long": (lambda: throw(ValueError("x" * 10**6)), "characters left out"),
    }
    plan = plan_of(*cases, "good")

    async def handler(job, desk):
        return "fine" if job.task.id == "good" else cases[job.task.id][0]()

    assert supervise(handler, plan, max_retries=0, until="idle").result() == JobCounts(
        1, failed=len(cases)
    )
    for task_id, (_, fragment) in cases.items():
        task = store.tasks.get(plan, task_id)
        assert task.status == "failed"
        assert fragment in task.reason
        assert len(task.reason) < 70_000


def test_an_ending_by_the_handler_stands(store, plan_of, supervise):
    plan = plan_of("completed", "blocked", "released", "failed", "decomposed")

    async def handler(job, desk):
        claims = desk.store.claims
        match job.task.id:
            case "completed":
                claims.complete(job.claim, "mine")
                raise ValueError("too late to count")
            case "blocked":
                claims.block(job.claim, "needs a key")
            case "released":
                claims.release(job.claim, retry_in=3600)
            case "failed":
                claims.fail(job.claim, "hopeless", max_retries=0)
            case "decomposed":
                claims.decompose(job.claim, [TaskSpec("part", "Work")])
        return "returned"

    counts = supervise(handler, plan, until="idle").result()
    assert counts == JobCounts(completed=2, failed=1, handed_back=3)
    for task in store.tasks.list(plan):
        own = "completed" if task.id == "part" else task.id
        assert outcomes(store, plan, task.id) == [own]
        assert task.evidence == {"completed": "mine", "part": "returned"}.get(task.id)


def test_a_handler_that_has_ended_its_claim_is_left_to_finish(store, plan, supervise):
    async def handler(job, desk):
        desk.store.claims.complete(job.claim, "mine")
        desk.say(await job.lost.wait(0.6))
        return "returned"

    supervisor = supervise(handler, plan)
    assert supervisor.hear() is False
    assert supervisor.result() == JobCounts(completed=1)
    assert store.tasks.get(plan, "a").evidence == "mine"


def test_concurrency_is_the_most_at_once(store, plan_of, supervise):
    plan = plan_of(*"abcde")

    async def handler(job, desk):
        await desk.pause(job.task.id)

    supervisor = supervise(handler, plan, concurrency=3, reserve_usd="0.5", reserve_tokens=7)
    assert {supervisor.hear() for _ in range(3)} == set("abc")
    (worker,) = store.workers.list()
    held = store.claims.held(worker)
    assert ids(held) == list("abc")
    assert {(claim.reserved_usd, claim.reserved_tokens) for claim in held} == {(Decimal("0.5"), 7)}
    supervisor.go_on()
    assert supervisor.hear() == "d"
    assert store.plans.progress(plan).running == 3
    for _ in range(4):
        supervisor.go_on()
    assert supervisor.result() == JobCounts(completed=5)


def test_several_supervisors_do_each_task_once(store, plan_of, supervise):
    specs = [TaskSpec(f"{n}", "Work", depends_on=[f"{n // 3 - 1}"][: n // 3]) for n in range(60)]
    plan = plan_of(*specs)

    async def handler(job, desk):
        return None

    supervisors = [supervise(handler, plan, concurrency=n) for n in (1, 2, 5)]
    assert sum(each.result().completed for each in supervisors) == 60
    for task in store.tasks.list(plan):
        assert kinds(store, task)[-2:] == ["task.claimed", "worker.completed"]
        assert outcomes(store, plan, task.id) == ["completed"]
