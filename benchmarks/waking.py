"""How soon a waiting call notices what another process has done."""

import multiprocessing
import random
import statistics
import time

from common import Result, queue

from planstore import Store, TaskSpec

SAMPLES = 50


def add_tasks(url, plan_id):
    with Store.open(url) as store:
        for number in range(SAMPLES):
            time.sleep(random.uniform(0.05, 0.15))
            store.tasks.create(
                plan_id, TaskSpec(f"{number}", "Wake up"), actor=f"{time.monotonic()}"
            )


def delays(server):
    def claims(waiter):
        return iter(lambda: waiter.store.claims.next(waiter.worker_id, wait=60), None)

    def events(waiter):
        return (event for event in waiter.store.events.follow(None) if event.task_id)

    for name, arrivals in (("`claims.next`", claims), ("`events.follow`", events)):
        with queue(0, server=server) as waiter:
            writer = multiprocessing.Process(target=add_tasks, args=(waiter.url, waiter.plan_id))
            writer.start()
            source = arrivals(waiter)
            woken = [(next(source).task_id, time.monotonic()) for _ in range(SAMPLES)]
            writer.join()
            late = [
                (at - float(waiter.store.events.for_task(waiter.plan_id, id)[-1].actor)) * 1e3
                for id, at in woken
            ]
        figures = f"median {statistics.median(late):.0f} ms, worst {max(late):.0f} ms"
        yield Result(f"Waking {name}, from the start of the write", figures, None, "≤ 100 ms")
