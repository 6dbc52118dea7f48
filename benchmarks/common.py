"""What the benchmarks share: stores to measure, and a way to compare two things fairly."""

import itertools
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from planstore import Store, TaskSpec, database_url

from support import postgres

LAYER = 100
SHAPES = {
    "independent": lambda n, size: {},
    "chain": lambda n, size: {"depends_on": [f"{n - 1}"] if n else []},
    "layered": lambda n, size: {
        "depends_on": [f"{(n // LAYER - 1) * LAYER + (n + step) % LAYER}" for step in (0, 1, 7)]
        if n >= LAYER
        else []
    },
    "99% done": lambda n, size: {"done": n < size - max(size // 100, 600)},
    "done": lambda n, size: {"done": True},
}


class Result(NamedTuple):
    measure: str
    figures: str
    ratio: float | None = None
    #: Results that only show a flat cost share one row with the others of their group.
    group: str | None = None
    milliseconds: float | None = None


@contextmanager
def fresh_url(server=None):
    """An empty database: on the PostgreSQL server if one is given, else a SQLite file."""
    if server:
        with postgres.database(server) as url:
            yield url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield database_url(Path(folder, "store.db"))


def specs(size, shape="independent"):
    return (TaskSpec(f"{n}", "Do the work", **SHAPES[shape](n, size)) for n in range(size))


class Queue:
    """A store with one plan and one worker."""

    def __init__(self, store, plan_id):
        self.store, self.plan_id = store, plan_id
        self.project_id = store.plans.get(plan_id).project_id
        session = store.sessions.create("benchmark")
        self.worker_id = store.workers.create(session.id, "benchmark").id

    def cycles(self, count):
        claims = self.store.claims
        for _ in range(count):
            claims.complete(claims.next(self.worker_id, self.plan_id))

    def jobs(self, count):
        """Tasks through `worker.run`, with a handler that does nothing but count."""
        numbers = itertools.count(1)
        with self.store.workers.attach("benchmark") as worker:
            done = worker.run(lambda _: next(numbers) < count or worker.stop(), self.plan_id)
        assert done.completed == count

    def batches(self, count, size=100):
        claims = self.store.claims
        for _ in range(count // size):
            claims.complete_many(claims.batch(self.worker_id, self.plan_id, limit=size))


@contextmanager
def queue(size, shape="independent", server=None, **options):
    with fresh_url(server) as url, Store.open(url, **options) as store:
        project = store.projects.create("Benchmark")
        plan = store.plans.create(project.id, "p", "P", status="active", tasks=specs(size, shape))
        ready = Queue(store, plan.id)
        ready.url = url
        yield ready


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def take_turns(*contenders, rounds=5):
    """Each one's median, from rounds in turn so that a slow moment of the machine hits all alike.

    A contender is a function that returns one measurement. The first round warms up.
    """
    samples = [[measure() for measure in contenders] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
