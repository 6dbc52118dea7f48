"""Loops that share a semaphore, each on a thread of its own."""

import threading
import time

import pytest

from support.agents import outcomes
from support.processes import eventually, in_thread


@pytest.mark.parametrize("until", ["finished", "idle"])
def test_they_keep_to_its_count_take_turns_and_give_it_back(store, plan_of, until):
    plan, jobs = plan_of(*"abcdefgh"), threading.BoundedSemaphore(2)
    running, most = set(), []

    def handler(job):
        running.add(job)
        most.append(len(running))
        time.sleep(0.25)
        running.remove(job)

    def work(provider):
        with store.workers.attach(provider) as worker:
            return worker.run(handler, plan, concurrency=jobs, until=until).completed

    counts = [each.result() for each in [in_thread(work, name) for name in ("one", "two")]]
    assert (sum(counts), all(counts), max(most)) == (8, True, 2)
    assert [jobs.acquire(blocking=False) for _ in range(3)] == [True, True, False]


def test_an_idle_loop_waits_for_its_turn_and_another_thread_interrupts_it(store, plan):
    jobs = threading.Semaphore(0)
    with store.workers.attach("one") as worker:
        run = in_thread(
            worker.run, lambda job: job.lost.wait(), plan, concurrency=jobs, until="idle"
        )
        time.sleep(0.2)
        assert (run.done(), outcomes(store, plan, "a")) == (False, [])
        jobs.release()
        eventually(lambda: outcomes(store, plan, "a"))
        worker.stop(interrupt=True)
        assert run.result().handed_back == 1
    assert outcomes(store, plan, "a") == ["released"]
    assert jobs.acquire(blocking=False)
