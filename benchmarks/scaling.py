"""Whether cost stays flat as the store grows."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

from common import Result, fresh_url, queue, seconds, specs, take_turns
from sqlalchemy import NullPool, create_engine, func, insert, select

from planstore import Store, TaskSpec, WireFrame, models
from planstore.core.tasks import specs as task_specs
from planstore.records import validation

# The largest plans here have more tasks than one call takes. A user's would grow over many calls.
validation.MAX_ITEMS = task_specs.MAX_TOTAL_NAMES = 10**7

SMALL = 1000


CYCLES = "Cycles and `worker.run`, by shape of plan"
HISTORY = "Reads and ledger writes after a long history"
STEERING = "Edits, reviews and reads of one task"


def comparison(measure, few, many, group):
    figures = f"{few * 1e3:.2f} → {many * 1e3:.2f} ms"
    return Result(measure, figures, many / few, group, many * 1e3)


def compare(measure, small, large, calls, group):
    """`small` and `large` each make one call."""

    def each(call):
        return lambda: seconds(lambda: [call() for _ in range(calls)]) / calls

    return comparison(measure, *take_turns(each(small), each(large), rounds=9), group)


def cycles_beside(large, shape, server):
    with queue(SMALL, shape, server) as small:
        one_cycle = [lambda each=each: each.cycles(1) for each in (small, large)]
        return compare(f"Cycle, {shape}", *one_cycle, 50, CYCLES)


def cycles(size, server):
    for shape in ("independent", "chain", "99% done"):
        with queue(size, shape, server) as large:
            yield cycles_beside(large, shape, server)


def jobs_beside(large, shape, server):
    with queue(SMALL, shape, server) as small:
        each = [lambda q=q: seconds(q.jobs, 90) / 90 for q in (small, large)]
        return comparison(f"A task in `worker.run`, {shape}", *take_turns(*each, rounds=9), CYCLES)


#: Ways to keep a task from the benchmark's worker. `n` numbers the task.
OBSTACLES = {
    "for another provider": lambda n: {"providers": ["other"]},
    "in 10 routings": lambda n: {"requires": [f"capability-{n % 10}"]},
    "reviews of its own work": lambda n: {"different_from": [f"written-{n}"]},
    "not yet due": lambda n: {"start_after": datetime(2999, 1, 1, tzinfo=UTC)},
}


@contextmanager
def behind(count, obstacle, server):
    """A queue whose first `count` tasks the worker may not take."""
    with queue(0, server=server) as filled:
        store, plan_id = filled.store, filled.plan_id
        first = [TaskSpec(f"first-{n}", "Work", priority=1, **obstacle(n)) for n in range(count)]
        written = [TaskSpec(id, "Work", priority=2) for spec in first for id in spec.different_from]
        store.plans.sync(plan_id, [*written, *first, *specs(SMALL)])
        if written:
            filled.batches(len(written), size=min(len(written), SMALL))
            if server:  # Or the result would depend on when autovacuum finds what those left.
                vacuum(filled.url)
        yield filled


def vacuum(url):
    with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as admin:
        admin.exec_driver_sql("VACUUM")


def routing(size, server):
    count = size // 10

    def claims(few, name, group):
        obstacle, measure = OBSTACLES[name], f"Claim behind {few} → {count:,} tasks, {name}"
        with behind(few, obstacle, server) as small, behind(count, obstacle, server) as large:
            one_claim = [
                lambda q=q: q.store.claims.next(q.worker_id, q.plan_id) for q in (small, large)
            ]
            return compare(measure, *one_claim, 50, group)

    by_obstacle = f"Claims behind 10 → {count:,} tasks for others, by obstacle"
    for name in OBSTACLES:
        yield claims(10, name, by_obstacle)

    chain = [
        TaskSpec(f"{n}", "Stage", depends_on=[f"{n - 1}"], milestone=True)
        for n in range(1, count + 1)
    ]
    with queue(1, server=server) as filled:
        filled.store.plans.sync(filled.plan_id, [*specs(1), *chain])
        elapsed = seconds(filled.cycles, 1)
        assert filled.store.plans.progress(filled.plan_id).done == count + 1
    yield Result(f"Settling a chain of {count:,} milestones", f"{elapsed:.1f} s")


def paths(size, server):
    """One task runs at a time, and each claim for the loop's other slots finds the rest stopped."""

    def drain(count):
        tasks = [
            TaskSpec(f"{n}", "Work", resources=[f"src/{n}.py", "uv.lock"]) for n in range(count)
        ]
        with queue(0, server=server) as filled, filled.store.workers.attach("benchmark") as worker:
            plan = filled.store.plans.create(filled.project_id, "paths", "Paths", tasks=tasks)
            elapsed = seconds(lambda: worker.run(lambda job: None, plan, concurrency=8))
            assert filled.store.plans.progress(plan).done == count
        return elapsed

    count = max(size // 200, 1000)
    few, many = take_turns(lambda: drain(count // 10), lambda: drain(count), rounds=3)
    measure = f"Running {count:,} tasks that share a path, against a tenth"
    yield Result(measure, f"{few:.2f} → {many:.2f} s", many / few)


def multiply(store, model, size, **fresh):
    """Copy a table's rows until it has `size`. `fresh` makes a column's values differ."""
    table = model.__table__
    columns = [column for column in table.c if not column.primary_key]
    with store.engine.begin() as connection:
        while (count := connection.scalar(select(func.count()).select_from(table))) < size:
            values = [c + f"-{count}" if c.name in fresh else c for c in columns]
            connection.execute(
                insert(table).from_select(columns, select(*values).limit(size - count))
            )


@contextmanager
def history(size, server):
    """A store with this many finished tasks, events, charges, step executions and frames."""
    with queue(size, "done", server) as filled:
        store, project_id = filled.store, filled.project_id
        store.budgets.set(project_id, usd=10**6, period="month")
        filled.plan_id = store.plans.create(project_id, "open", "Open", tasks=specs(600)).id
        old, filled.claim, filled.resumed = store.claims.batch(
            filled.worker_id, filled.plan_id, limit=3
        )
        for claim in (old, filled.claim, filled.resumed):
            store.runs.start(claim)
        store.steps.start(old, "step")
        store.frames.append(old, WireFrame("m", None, "vendor", b"{}", {}))
        store.spend.record(project_id, "benchmark", cost_usd=0, claim=old)
        multiply(store, models.Event, size)
        multiply(store, models.Spend, size)
        multiply(store, models.StepExecution, size, id=True)
        multiply(store, models.WireFrame, size, message_id=True)
        filled.cursor = store.events.recent(project_id, 100)[-1].id
        yield filled


def reads(size, server):
    names = (f"{n}" for n in range(10**9))
    calls = {
        "`events.after`": lambda q: q.store.events.after(q.project_id, q.cursor),
        "`events.last_id`": lambda q: q.store.events.last_id(q.project_id),
        "`status`": lambda q: q.store.status(q.project_id),
        "`steps.start`": lambda q: q.store.steps.start(q.claim, "step"),
        "`frames.append`": lambda q: q.store.frames.append(
            q.claim, WireFrame(next(names), None, "vendor", b"{}", {})
        ),
        "Resuming a run": lambda q: q.store.runs.start(q.resumed),
        "Cycle under a budget": lambda q: q.cycles(1),
    }
    with history(SMALL, server) as small, history(size, server) as large:
        for name, call in calls.items():
            one_call = [lambda q=q, call=call: call(q) for q in (small, large)]
            yield compare(name, *one_call, 50, HISTORY)


def create(size, url):
    """Runs in a process of its own, so that its peak memory is its own."""
    with Store.open(url) as store:
        project, tasks = store.projects.create("Benchmark"), list(specs(size, "layered"))
        elapsed = seconds(lambda: store.plans.create(project.id, "p", "P", tasks=tasks))
    if sys.platform == "linux":  # Its `ru_maxrss` starts from the parent's.
        with open("/proc/self/status") as status:
            return elapsed, next(int(row.split()[1]) for row in status if "VmHWM" in row) / 1000
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def creation(size, server):
    peaks = []

    def once(tasks):
        spawn = multiprocessing.get_context("spawn")
        with fresh_url(server) as url, ProcessPoolExecutor(1, spawn) as process:
            elapsed, megabytes = process.submit(create, tasks, url).result()
        peaks.append(megabytes)
        return elapsed

    few, many = take_turns(lambda: once(size // 100), lambda: once(size // 10), rounds=3)
    figures = f"{few:.2f} → {many:.2f} s, {max(peaks):.0f} MB"
    yield Result(f"Creating {size // 10:,} tasks, against a tenth", figures, many / few)
