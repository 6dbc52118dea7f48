"""What `worker.run` refuses, and how it fits into its caller's thread or event loop."""

import asyncio
import functools
import inspect
import threading
from contextvars import ContextVar

import pytest

from planstore import (
    AsyncAttachment,
    AsyncStore,
    Attachment,
    InvalidInput,
    InvalidState,
    JobCounts,
    PlanNotFound,
    ProjectNotFound,
    WorkerLost,
)

from support.processes import Child, eventually, in_thread


def nothing(job):
    return None


async def nothing_async(job):
    return None


def is_uncharged(store, plan):
    task = store.tasks.get(plan, "a")
    return (task.status, task.retry_count, task.reclaim_count) == ("pending", 0, 0)


def test_both_faces_take_the_same_arguments():
    blocking, awaited = (inspect.signature(each.run) for each in (Attachment, AsyncAttachment))
    assert list(blocking.parameters.values())[2:] == list(awaited.parameters.values())[2:]


@pytest.mark.sqlite
def test_bad_arguments_claim_nothing(store, plan):
    bad = {
        "handler": [None, "x", lambda: None, lambda job, more: None],
        "plan_id": [1, "\x00"],
        "concurrency": [0, 1.5, None, 10**6],
        "max_retries": [-1, None],
        "retry_in": [-1, "soon", float("nan"), 10**30],
        "resume": ["yes"],
        "time_limit": [0, "long"],
        "reserve_usd": [-1, "much"],
        "reserve_tokens": [0.5],
        "until": ["done", None],
    }
    with store.workers.attach("claude") as worker:
        for name, values in bad.items():
            for value in values:
                with pytest.raises(InvalidInput, match=name.split("_")[0]):
                    worker.run(**{"handler": nothing, name: value})
        with pytest.raises(PlanNotFound):
            worker.run(nothing, "unknown")
        with pytest.raises(ProjectNotFound):
            worker.run(nothing, project_id="unknown")
    assert store.tasks.attempts(plan, "a") == []


@pytest.mark.parametrize(
    "handler", [nothing_async, functools.partial(nothing_async), lambda job: nothing_async(job)]
)
def test_the_threaded_loop_refuses_an_async_handler(store, plan, handler):
    with pytest.raises(InvalidInput, match="AsyncStore"), store.workers.attach("claude") as worker:
        worker.run(handler, plan)
    assert is_uncharged(store, plan)


@pytest.mark.parametrize("handler", [nothing, lambda job: "not awaitable"])
def test_the_async_loop_refuses_a_blocking_handler(store, url, plan, handler):
    async def main():
        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:
            await worker.run(handler, plan)

    with pytest.raises(InvalidInput, match="must be async"):
        asyncio.run(main())
    assert is_uncharged(store, plan)


def test_run_needs_a_live_attachment_of_this_process(store, plan):
    def refusal():
        with pytest.raises(InvalidState) as refused:
            worker.run(nothing, plan)
        return str(refused.value)

    with store.workers.attach("claude") as worker:
        assert "process" in Child(refusal).result()
        with store.transaction():
            assert "transaction" in refusal()
        store.workers.reclaim(worker.id)
        assert worker.run(nothing, plan) == JobCounts()
        assert worker.lost
        with pytest.raises(WorkerLost):
            worker.run(nothing, plan)
    assert "attach block" in refusal()


def test_an_early_stop_ends_one_run(store, plan):
    with store.workers.attach("claude") as worker:
        worker.stop()
        assert worker.run(nothing, until="stopped") == JobCounts()
        assert worker.run(nothing) == JobCounts(completed=1)


def test_handlers_see_the_callers_context_and_leave_no_thread(store, plan):
    trace, before = ContextVar("trace"), set(threading.enumerate())
    trace.set("request-7")
    with store.workers.attach("claude") as worker:
        worker.run(lambda job: trace.get(), concurrency=3)
    assert store.tasks.get(plan, "a").evidence == "request-7"
    eventually(lambda: set(threading.enumerate()) <= before)


def test_leaving_attach_ends_a_loop_on_another_thread(store, plan):
    with store.workers.attach("claude") as worker:
        running = in_thread(worker.run, lambda job: job.lost.wait(), until="stopped")
        eventually(lambda: store.claims.held(worker))
    assert running.result().lost == 1
    assert len(store.workers.list()) == 1
    assert is_uncharged(store, plan)


def test_a_handler_that_cancels_itself_has_failed(store, url, plan):
    async def handler(job):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def main():
        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:
            return await worker.run(handler, plan, retry_in=0)

    assert asyncio.run(main()) == JobCounts(retried=2, failed=1)


def test_the_end_of_the_event_loop_charges_no_task(store, url, plan):
    started = asyncio.Event()

    async def handler(job):
        started.set()
        await asyncio.Event().wait()

    async def work():
        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:
            await worker.run(handler, plan)

    async def main():
        working = asyncio.create_task(work())
        await started.wait()
        return working

    assert asyncio.run(main()).cancelled()
    assert is_uncharged(store, plan)


def test_cancelling_run_cancels_its_handlers_and_releases_their_tasks(store, url, plan):
    async def main():
        started, cancelled = asyncio.Event(), []

        async def handler(job):
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.append(bool(job.lost))

        async with AsyncStore.open(url) as aio, aio.workers.attach("claude") as worker:
            running = asyncio.create_task(worker.run(handler, plan))
            await started.wait()
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert cancelled == [True]
            assert is_uncharged(store, plan)
            assert await worker.run(nothing_async, plan) == JobCounts(completed=1)

    asyncio.run(main())
