"""`job.step`: what is recorded, and what a later attempt repeats."""

import asyncio
import contextvars
from contextlib import suppress

import pytest

from planstore import AsyncStore, ClaimLost, InvalidInput, JobCounts, TaskSpec

from support.processes import in_thread


def test_a_restarted_supervisor_repeats_no_recorded_step(store, plan, supervise):
    async def handler(job, desk):
        def work(name):
            desk.say(name)
            return (name, job.claim.attempt)

        results = [await job.step("read", lambda: work("read"))]
        for turn in range(3):
            results.append(await job.step("edit", lambda turn=turn: work(f"edit {turn}")))
            if (turn, job.claim.attempt) == (1, 1):
                await desk.pause()
        return results

    first = supervise(handler, plan)
    assert [first.hear() for _ in range(4)] == ["read", "edit 0", "edit 1", "paused"]
    first.kill()
    second = supervise(handler, plan)
    assert second.result() == JobCounts(completed=1)
    assert second.hear() == "edit 2"
    assert not second.has_said_more()

    recorded = [["read", 1], ["edit 0", 1], ["edit 1", 1], ["edit 2", 2]]
    assert store.tasks.get(plan, "a").evidence == recorded
    (run,) = store.runs.list(plan, "a")
    assert run.outputs == dict(zip(["read", "edit", "edit#2", "edit#3"], recorded, strict=True))


@pytest.mark.parametrize(
    ("ending", "options", "is_kept"),
    [
        ("release", {}, True),
        ("spawn", {}, True),
        ("ask", {}, True),
        ("raise", {}, False),
        ("raise", {"resume": True}, True),
        ("overrun", {"time_limit": 0.5}, False),
        ("overrun", {"time_limit": 0.5, "resume": True}, True),
    ],
)
def test_which_endings_steps_outlive(store, plan, ending, options, is_kept):
    def handler(job):
        if job.task.id != "a":
            return None
        recorded_by = job.step("build", lambda: job.claim.attempt)
        if job.claim.attempt > 1:
            return recorded_by
        match ending:
            case "release":
                store.claims.release(job.claim)
            case "spawn":
                store.claims.spawn(job.claim, [TaskSpec("first", "Work")])
            case "ask":
                store.claims.ask(job.claim, "Which?")
                store.tasks.answer(plan, "a", "This")
            case "raise":
                raise ValueError
            case "overrun":
                job.lost.wait()
        return None

    with store.workers.attach("claude") as worker:
        worker.run(handler, plan, retry_in=0, **options)
    assert store.tasks.get(plan, "a").evidence == (1 if is_kept else 2)


def run_once(store, plan, handler):
    """What the handler returned or raised, in one attempt that is then released."""
    got = []

    def once(job):
        try:
            got.append(handler(job))
        except Exception as error:
            got.append(error)
        worker.stop()
        if not job.lost:
            store.claims.release(job.claim)

    with store.workers.attach("claude") as worker:
        worker.run(once, plan, retry_in=0)
    return got[0]


def test_a_result_is_the_same_whether_it_is_new_or_recorded(store, plan):
    def handler(job):
        return job.step("pair", lambda: (1, 2)), job.step("none", lambda: calls.append(1))

    calls = []
    assert run_once(store, plan, handler) == run_once(store, plan, handler) == ([1, 2], None)
    assert calls == [1]


def test_steps_inside_a_step_do_not_shift_later_ones(store, plan):
    def handler(job):
        def call(result):
            return job.step("call", lambda: (result, job.claim.attempt))

        return [job.step("outer", lambda: call("inner")), call("later"), job.step("call#2", list)]

    expected = [["inner", 1], ["later", 1], []]
    assert run_once(store, plan, handler) == run_once(store, plan, handler) == expected
    (run,) = store.runs.list(plan, "a")
    assert set(run.outputs) == {"outer", "outer#1/call", "call", "call##2"}


def test_a_thread_that_outlives_the_step_whose_context_it_has_is_outside_it(store, plan):
    """As a pool's thread does on a Python whose threads inherit the context."""

    def handler(job):
        contexts = [contextvars.copy_context()]
        job.step("outer", lambda: contexts.append(contextvars.copy_context()))
        return in_thread(contexts[-1].run, job.step, "paid", lambda: job.claim.attempt).result()

    assert run_once(store, plan, handler) == run_once(store, plan, handler) == 1


def test_no_name_is_taken_for_another(store, plan):
    names = ["src/a.py", "src#1/a.py", "src#2", "src", "src#", "src#", "x" * 255, "x" * 255]

    def handler(job):
        job.step("src", lambda: job.step("a.py", lambda: "inner"))
        return [job.step(name, lambda n=n: n) for n, name in enumerate(names)]

    assert run_once(store, plan, handler) == run_once(store, plan, handler) == [*range(len(names))]


@pytest.mark.parametrize("tries", [1, 2], ids=["skipped", "retried"])
def test_a_failure_that_was_caught_gives_no_step_anothers_result(store, plan, tries):
    def handler(job):
        def fetch(item):
            fetched.append(item)
            if len(fetched) == 1:
                raise ConnectionError
            return job.step("read", lambda: f"page {item}")

        pages = {}
        for item in "ABC"[: job.claim.attempt + 1]:
            for _ in range(tries):
                with suppress(ConnectionError):
                    pages[item] = job.step("fetch", lambda item=item: fetch(item))
                    break
        return pages, job.step("other", lambda: job.claim.attempt)

    fetched = []
    run_once(store, plan, handler)
    expected = {item: f"page {item}" for item in "ABC"}, 1
    assert run_once(store, plan, handler) == expected
    so_far = fetched.copy()
    assert run_once(store, plan, handler) == expected
    assert fetched == so_far


def test_a_step_that_fails_is_not_recorded(store, plan):
    assert isinstance(
        run_once(store, plan, lambda job: job.step("s", lambda: 1 / 0)), ArithmeticError
    )
    error = run_once(store, plan, lambda job: job.step("s", object))
    assert isinstance(error, InvalidInput)
    assert "the result of step 's'" in str(error)
    assert isinstance(run_once(store, plan, lambda job: job.step("s", 3)), InvalidInput)
    error = run_once(store, plan, lambda job: job.step("s", lambda: asyncio.sleep(0)))
    assert "await it" in str(error)
    assert run_once(store, plan, lambda job: job.step("s", lambda: "good")) == "good"
    (run,) = store.runs.list(plan, "a")
    assert [step.status for step in store.steps.list(run.id)] == ["failed"] * 3 + ["completed"]


def test_a_step_that_a_loss_cut_short_is_not_recorded(store, plan):
    def handler(job):
        def half_done():
            store.workers.reap(0)
            job.lost.wait()
            return "half"

        return job.step("build", half_done)

    assert isinstance(run_once(store, plan, handler), ClaimLost)
    assert run_once(store, plan, lambda job: job.step("build", lambda: "whole")) == "whole"
    (run,) = store.runs.list(plan, "a")
    assert [step.status for step in store.steps.list(run.id)] == ["interrupted", "completed"]


def test_a_rewound_run_repeats_from_that_step(store, plan):
    def handler(job):
        results = [job.step(name, lambda: job.claim.attempt) for name in "xyz"]
        if job.claim.attempt == 1:
            store.runs.update_input(job.claim, "smaller", rewind_to="y")
        return results

    assert run_once(store, plan, handler) == [1, 1, 1]
    assert run_once(store, plan, handler) == [1, 2, 2]


def test_async_steps_may_run_side_by_side(store, url, plan):
    async def handler(job):
        async def turn(number):
            await asyncio.sleep(0.03 - number / 100)
            return number, job.claim.attempt

        results = await asyncio.gather(*(job.step("turn", lambda n=n: turn(n)) for n in range(3)))
        if job.claim.attempt == 1:
            raise ValueError
        return results

    async def main():
        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:
            await worker.run(handler, plan, retry_in=0, resume=True)

    asyncio.run(main())
    assert store.tasks.get(plan, "a").evidence == [[0, 1], [1, 1], [2, 1]]
