"""What jobs, loops and attachments share, so that many cost little more than one."""

import threading
import time
from contextlib import ExitStack

from planstore.core.workers import reaper
from planstore.worker import loop

from support.processes import eventually, in_thread


def test_short_jobs_share_their_transactions(work, store, plan_of, monkeypatch):
    monkeypatch.setattr(loop, "_SHORT_JOB", 60)

    async def handler(job):
        return job.task.id

    work(handler, plan := plan_of(*"abcdefghijkl"), concurrency=4)
    assert len({task.finished_at for task in store.tasks.list(plan)}) == 3


def test_one_thread_tells_the_jobs_of_all_loops_of_their_losses(store, plan_of):
    plan, running = plan_of(*"abc"), []

    def handler(job):
        running.append(job)
        job.lost.wait()

    def work():
        with store.workers.attach("claude") as worker:
            return worker.run(handler, plan, until="idle").lost

    runs = [in_thread(work) for _ in range(3)]
    eventually(lambda: len(running) == 3)
    assert [each.name for each in threading.enumerate()].count("planstore-losses") == 1
    for id in "abc":
        store.tasks.cancel(plan, id)
    assert [each.result() for each in runs] == [1, 1, 1]


def test_attachments_do_not_repeat_each_others_reaping(store, monkeypatch):
    began, interval = [], 0.2
    monkeypatch.setattr(reaper, "reap", lambda *_, **__: began.append(time.monotonic()))
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(store.workers.attach("claude", heartbeat=interval))
        eventually(lambda: len(began) >= 6)
    assert began[5] - began[0] > interval
