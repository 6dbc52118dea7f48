"""A thousand attached workers in four processes, under a budget and a provider's limit."""

import asyncio
import logging
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from common import Result, queue
from peers import FORK, together
from sqlalchemy import text

from planstore import AsyncStore, Store, TaskSpec, Usage

PROCESSES, WORKERS, LIMIT = 4, 1000, 900
TASK_SECONDS, SECONDS = 10, 40
#: In tasks a second. The limit allows 90.
LOADS = (60, 80)
USAGE = Usage(input_tokens=1000, cost_usd="0.01")
CONNECTIONS = text("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")


class Complaints(logging.Handler):
    """The loop waits out most errors, and only logs them."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []
        logging.disable(logging.INFO)
        logging.getLogger("planstore").addHandler(self)

    def emit(self, record):
        self.messages.append(record.getMessage())


def waited(job):
    """Until the handler began. A claim's own time is read before it waits for any lock."""
    return time.time() - job.task.created_at.timestamp()


def on_threads(url, plan_id, is_over, waits):
    def handler(job):
        waits.append(waited(job))
        time.sleep(TASK_SECONDS)
        job.spend(USAGE)

    def work(_):
        with store.workers.attach("benchmark") as worker:
            workers.append(worker)
            worker.run(handler, plan_id, reserve_usd="0.02", until="stopped")

    workers, count = [], WORKERS // PROCESSES
    with Store.open(url) as store, ThreadPoolExecutor(count) as threads:
        results = threads.map(work, range(count))
        is_over.wait()
        for worker in workers:
            worker.stop()
        list(results)


def on_asyncio(url, plan_id, is_over, waits):
    async def handler(job):
        waits.append(waited(job))
        await asyncio.sleep(TASK_SECONDS)
        await job.spend(USAGE)

    async def work(store):
        async with store.workers.attach("benchmark") as worker:
            workers.append(worker)
            await worker.run(handler, plan_id, reserve_usd="0.02", until="stopped")

    async def main():
        async with AsyncStore.open(url) as store, asyncio.TaskGroup() as group:
            for _ in range(WORKERS // PROCESSES):
                group.create_task(work(store))
            await asyncio.to_thread(is_over.wait)
            for worker in workers:
                worker.stop()

    workers = []
    asyncio.run(main())


def feed(filled, load, is_over):
    """Add tasks at a steady rate, until all are done. Returns the most connections that it saw."""
    store, connections = filled.store, [0]
    try:
        while len(store.workers.list(live=True)) <= WORKERS:
            time.sleep(0.5)
        time.sleep(2)
        began = time.monotonic()
        for number in range(SECONDS * load):
            time.sleep(max(began + number / load - time.monotonic(), 0))
            store.tasks.create(filled.plan_id, TaskSpec(f"{number}", "Work"))
            if not number % load:
                with store.engine.connect() as connection:
                    connections.append(connection.scalar(CONNECTIONS))
        rate = SECONDS * load / (time.monotonic() - began)
        while not store.plans.progress(filled.plan_id).finished:
            time.sleep(1)
    finally:
        is_over.set()
    return max(connections), rate


def delays(server):
    for face, run in {"threads": on_threads, "asyncio": on_asyncio}.items():
        for load in LOADS:
            yield measure(face, run, load, server)


def measure(face, run, load, server):
    def work(start):
        complaints, waits = Complaints(), []
        start()
        run(filled.url, filled.plan_id, is_over, waits)
        return complaints.messages, waits

    is_over = FORK.Event()
    with queue(0, server=server) as filled:
        store = filled.store
        store.budgets.set(filled.project_id, usd=1000)
        store.workers.set_limit("benchmark", LIMIT)
        fed = []
        _, results = together(
            PROCESSES, work, meanwhile=lambda: fed.extend(feed(filled, load, is_over))
        )
    complaints, waits = (list(chain(*lists)) for lists in zip(*results, strict=True))
    errors = len(complaints) + len(waits) - SECONDS * load
    median, p99 = statistics.median(waits), statistics.quantiles(waits, n=100)[-1]
    delay = f"begun after a median of {median:.2f} s, p99 {p99:.2f} s"
    figures = f"{fed[1]:.0f} tasks a second, {delay}; {fed[0]} connections, {errors} errors"
    return Result(f"On {face}", figures)
