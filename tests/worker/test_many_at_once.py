"""What jobs, loops and attachments share, so that many cost little more than one."""

import multiprocessing
import threading
import time
from contextlib import ExitStack

from planstore.core import shared_state
from planstore.core.workers import reaper
from planstore.worker import loop
from planstore.worker.slots import Slot

from support.processes import eventually, in_thread


def test_short_jobs_share_their_transactions(work, store, plan_of, monkeypatch):
    for name in ("_SHORT_JOB", "_LONGEST_WAIT_FOR_SHORT_JOBS"):
        monkeypatch.setattr(loop, name, 60)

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


def test_time_limits_outlast_an_error_in_the_thread_for_losses(store, plan, monkeypatch):
    def fail_once(_):
        monkeypatch.setattr(Slot, "lose_if_overdue", as_it_was)
        raise RuntimeError("can't start new thread")

    heard, as_it_was = [], Slot.lose_if_overdue
    with store.workers.attach("claude") as worker:
        monkeypatch.setattr(Slot, "lose_if_overdue", fail_once)
        worker.run(lambda job: heard.append(job.lost.wait(10)), plan, time_limit=0.1, max_retries=0)
    assert heard == [True]


def test_a_forked_child_does_not_wait_behind_its_parents_loops(store, plan, monkeypatch):
    def work():
        with store.workers.attach("claude") as worker:
            worker.run(lambda job: None, plan)

    monkeypatch.setattr(shared_state, "_LONGEST_QUEUEING", 3600)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with store._shared.in_line_to_claim(), store._shared.in_line_to_claim():
        child.start()
        eventually(lambda: store.plans.progress(plan).finished)
    child.join()
