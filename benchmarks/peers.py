"""Throughput beside other tools, each on its own database with the same durability."""

import asyncio
import multiprocessing
import sqlite3
import statistics
import time
from contextlib import closing, contextmanager
from functools import partial

from common import Queue, Result, fresh_url, queue, seconds, take_turns
from sqlalchemy import event, make_url

from planstore import AsyncStore, Store

FORK = multiprocessing.get_context("fork")


def rate(call, count):
    return lambda: count / seconds(call, count)


def beside(measure, ours, theirs):
    return Result(measure, f"{ours:,.0f} against {theirs:,.0f} a second", ours / theirs)


def bare_sqlite(count):
    """The statements of real cycles are recorded, then replayed on a copy made beforehand."""

    def both():
        with queue(count) as ours, queue(count) as recorded:
            copy = recorded.store.backup(make_url(recorded.url).database + ".copy")
            script = []
            engine = recorded.store.engine
            event.listen(engine, "before_cursor_execute", lambda *sent: script.append(sent[2:4]))
            event.listen(engine, "commit", lambda _: script.append(("COMMIT", ())))
            recorded.cycles(count)
            with closing(sqlite3.connect(copy, isolation_level=None)) as bare:
                for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                    bare.execute(f"PRAGMA {pragma}")
                replay = seconds(lambda: [bare.execute(*each).fetchall() for each in script])
            return count / seconds(ours.cycles, count), count / replay

    ours, theirs = map(statistics.median, zip(*(both() for _ in range(5)), strict=True))
    yield beside("Cycles against the same statements on `sqlite3`", ours, theirs)


@contextmanager
def dbos_on_sqlite():
    from dbos import DBOS

    @DBOS.step()
    def step():
        return None

    @DBOS.workflow()
    def workflow(steps):
        for _ in range(steps):
            step()

    with fresh_url() as url:
        DBOS(config={"name": "benchmark", "log_level": "ERROR", "system_database_url": url})
        DBOS.launch()
        try:
            yield workflow
        finally:
            DBOS.destroy()


def dbos(count):
    with dbos_on_sqlite() as workflow, queue(count * 13) as ours:
        store, claim = ours.store, ours.store.claims.next(ours.worker_id)
        store.runs.start(claim)

        def steps(count):
            for _ in range(count):
                store.steps.transition(claim, store.steps.start(claim, "step").id, "completed")

        workflows = rate(lambda count: [workflow(0) for _ in range(count)], count)
        jobs, our_steps, their_workflows, their_steps = take_turns(
            rate(ours.jobs, count), rate(steps, count), workflows, rate(workflow, count)
        )
    yield beside("`worker.run` against DBOS workflows", jobs, their_workflows)
    yield beside("Steps against DBOS steps", our_steps, their_steps)


def huey(count):
    from huey import SqliteHuey

    count *= 5
    with fresh_url() as url, queue(count * 6) as ours:
        peer = SqliteHuey(filename=make_url(url).database)
        peer.storage.sql("PRAGMA synchronous = FULL")

        @peer.task()
        def job():
            return "result"

        for _ in range(count * 6):
            job()
        jobs = rate(lambda count: [peer.execute(peer.dequeue()) for _ in range(count)], count)
        rates = take_turns(rate(ours.batches, count), jobs)
        assert peer.result_count() == count * 6
    yield beside("Batches of 100 against huey jobs", *rates)


def together(processes, work, meanwhile=lambda: None):
    """The seconds from a common start until the last has done `work(start)`, and their results."""
    start, results = FORK.Barrier(processes + 1), FORK.SimpleQueue()

    def report():
        try:
            result = work(start.wait)
        except Exception as error:
            result = error
        results.put((time.monotonic(), result))

    children = [FORK.Process(target=report) for _ in range(processes)]
    for child in children:
        child.start()
    start.wait()
    began = time.monotonic()
    meanwhile()
    ends, values = zip(*(results.get() for _ in children), strict=True)
    for child in children:
        child.join()
    for error in (value for value in values if isinstance(value, Exception)):
        raise error
    return max(ends) - began, values


def drain(count, processes):
    """Tasks a second, and each cycle's seconds, while processes empty one plan."""

    def work(start):
        times = []
        with Store.open(filled.url) as store:
            claims, worker_id = store.claims, Queue(store, filled.plan_id).worker_id
            start()
            while True:
                began = time.perf_counter()
                if not (held := claims.batch(worker_id, filled.plan_id, limit=1)):
                    return times
                claims.complete_many(held)
                times.append(time.perf_counter() - began)

    with queue(count) as filled:
        elapsed, times = together(processes, work)
        assert filled.store.plans.progress(filled.plan_id).done == count
    return count / elapsed, [each for some in times for each in some]


def loop_rate(count, concurrency, server, run):
    """Tasks a second, while a new process empties one plan."""
    with queue(count, server=server) as filled:
        elapsed, _ = together(1, partial(run, filled.url, filled.plan_id, concurrency))
        assert filled.store.plans.progress(filled.plan_id).done == count
    return count / elapsed


def run_on_threads(url, plan_id, concurrency, start):
    with Store.open(url) as store:
        start()
        with store.workers.attach("benchmark") as worker:
            worker.run(lambda job: None, plan_id, concurrency=concurrency)


def run_on_asyncio(url, plan_id, concurrency, start):
    async def handler(job):
        return None

    async def main():
        async with AsyncStore.open(url) as store:
            start()
            async with store.workers.attach("benchmark") as worker:
                await worker.run(handler, plan_id, concurrency=concurrency)

    asyncio.run(main())


def contention(count):
    times = []

    def sixteen():
        per_second, cycles = drain(count * 8, 16)
        times.extend(cycles)
        return per_second

    many, one = take_turns(sixteen, lambda: drain(count * 8, 1)[0], rounds=3)
    result = beside("16 processes on one file against one", many, one)
    slow = f"; p99 {statistics.quantiles(times, n=100)[-1] * 1e3:.0f} ms, worst {max(times):.1f} s"
    yield result._replace(figures=f"{result.figures}{slow}, no lock errors")


def procrastinate_rate(count, concurrency, server):
    import procrastinate

    def app_for(url):
        app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))

        @app.task(name="job")
        async def job():
            return None

        return app, job

    async def fill(url):
        app, job = app_for(url)
        async with app.open_async():
            await app.schema_manager.apply_schema_async()
            await job.batch_defer_async(*[{}] * count)

    async def work(url, start):
        app, _ = app_for(url)
        async with app.open_async():
            start()
            await app.run_worker_async(wait=False, concurrency=concurrency)
            return await app.job_manager.list_queues_async()

    with fresh_url(server) as url:
        asyncio.run(fill(url))
        elapsed, queues = together(1, lambda start: asyncio.run(work(url, start)))
    assert max(each["succeeded"] for (each,) in queues) == count
    return count / elapsed


def procrastinate(count, server):
    for concurrency in (1, 8, 64):
        on_threads, on_asyncio, theirs = take_turns(
            partial(loop_rate, count, concurrency, server, run_on_threads),
            partial(loop_rate, count, concurrency, server, run_on_asyncio),
            partial(procrastinate_rate, count, concurrency, server),
        )
        for face, ours in {"threads": on_threads, "asyncio": on_asyncio}.items():
            yield beside(
                f"`worker.run` on {face} against Procrastinate, {concurrency} at once", ours, theirs
            )
