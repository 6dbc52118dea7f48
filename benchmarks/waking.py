"""How soon a waiting call notices what another process has done."""

import multiprocessing
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from common import Result, queue

from planstore import Store, TaskSpec

from support.watching import statements

SAMPLES = 50
IDLE_SECONDS = 10


def add_tasks(url, plan_id):
    with Store.open(url) as store:
        for number in range(SAMPLES):
            time.sleep(random.uniform(0.05, 0.15))
            store.tasks.create(
                plan_id, TaskSpec(f"{number}", "Wake up"), actor=f"{time.monotonic()}"
            )


def crowd(store):
    """Have 200 threads wait on a store for what never comes, until it is closed."""
    session = store.sessions.create("idle")
    project = store.projects.create("Idle")
    threads = ThreadPoolExecutor(200)
    for number in range(100):
        worker = store.workers.create(session.id, "idle")
        plan = store.plans.create(project, f"{number}", "Idle")
        threads.submit(store.claims.next, worker, plan, wait=3600)
    cursor = store.events.last_id(project)
    for _ in range(100):
        threads.submit(list, store.events.follow(project, cursor))
    threads.shutdown(wait=False)
    time.sleep(3)


def idle_cost(server):
    with queue(0, server=server) as idle:
        crowd(idle.store)
        with statements(idle.store) as seen:
            start = time.process_time()
            time.sleep(IDLE_SECONDS)
            load = (time.process_time() - start) / IDLE_SECONDS
    figures = f"{len(seen) / IDLE_SECONDS:.0f} statements a second, {load:.0%} of a core"
    return Result("200 threads waiting on an idle store", figures)


def delays(server):
    yield idle_cost(server)

    def claims(waiter):
        return iter(lambda: waiter.store.claims.next(waiter.worker_id, wait=60), None)

    def events(waiter):
        return (event for event in waiter.store.events.follow(None) if event.task_id)

    for name, arrivals in (("`claims.next`", claims), ("`events.follow`", events)):
        with queue(0, server=server) as waiter:
            crowd(waiter.store)
            writer = multiprocessing.get_context("spawn").Process(
                target=add_tasks, args=(waiter.url, waiter.plan_id)
            )
            writer.start()
            source = arrivals(waiter)
            woken = [(next(source).task_id, time.monotonic()) for _ in range(SAMPLES)]
            writer.join()
            late = [
                (at - float(waiter.store.events.for_task(waiter.plan_id, id)[-1].actor)) * 1e3
                for id, at in woken
            ]
        figures = f"median {statistics.median(late):.0f} ms, worst {max(late):.0f} ms"
        yield Result(f"Waking {name} beside those 200, from the start of the write", figures)
