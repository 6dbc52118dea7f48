"""Writers that make the calls beneath `worker.run` themselves are killed by SIGKILL at random."""

import os
import random
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pytest

from planstore import ClaimLost, Store, TaskSpec, WireFrame, WorkerLost

from support.processes import Child
from support.soak.journal import Journal
from support.watching import all_events, outcomes_by_token

KILLS, WRITERS = int(os.environ.get("SOAK_KILLS", 12)), 4
STATUS_AFTER = {
    "task.claimed": "running",
    "worker.completed": "done",
    "task.decomposed": "decomposed",
    **dict.fromkeys(["task.failed", "task.released", "task.reclaimed", "task.spawned"], "pending"),
}


def add_plan(store, project_id, chance):
    tasks = [
        TaskSpec(
            f"{n}",
            "Work",
            depends_on=[
                f"{other}" for other in chance.sample(range(n), min(n, chance.randrange(3)))
            ],
            resources=chance.choice([[], [], [], [f"dir/{n % 7}"]]),
        )
        for n in range(30)
    ]
    slug = f"{chance.getrandbits(64):x}"
    return store.plans.create(project_id, slug, "Soak", tasks=tasks, status="active")


def attempt(store, claim, chance, acknowledge):
    """One try at a task. Each write is acknowledged only after its call has returned."""
    run = store.runs.start(claim)
    step = store.steps.start(claim, f"attempt-{claim.attempt}")
    with store.transaction() as tx:
        tx.frames.append(claim, WireFrame(step.id, None, "vendor", chance.randbytes(3000), {}))
        tx.steps.transition(claim, step.id, "completed", output=step.id)
    acknowledge("step", run.id, step.id)
    store.spend.record(claim.project_id, "claude", cost_usd="0.01", claim=claim, key=claim.token)
    acknowledge("spend", claim.project_id, claim.token)
    extra = [TaskSpec(f"{claim.task_id}.{claim.attempt}", "More")]
    outcome, end = chance.choice(
        [
            *[("completed", lambda: store.claims.complete(claim))] * 8,
            ("retried", lambda: store.claims.fail(claim, "no", max_retries=1000)),
            ("released", lambda: store.claims.release(claim)),
            ("decomposed", lambda: store.claims.decompose(claim, extra)),
            ("spawned", lambda: store.claims.spawn(claim, extra, max_depth=1000)),
        ]
    )
    end()
    acknowledge(outcome, f"{claim.plan_id}/{claim.task_id}", claim.token)


def write(url, project_id, journal, seed, *, for_ever):
    chance, acknowledge = random.Random(seed), journal.write
    with Store.open(url) as store:
        while True:
            with suppress(WorkerLost, ClaimLost), store.workers.attach("claude", reap=False) as me:
                while claim := store.claims.next(me.id, reserve_usd="0.02"):
                    attempt(store, claim, chance, acknowledge)
                if not for_ever:
                    return
                acknowledge("plan", add_plan(store, project_id, chance).id, "-")


def check_acknowledged(store, lines):
    for kind, where, what in lines:
        if kind == "plan":
            assert store.plans.progress(where).total >= 30
        elif kind == "step":
            assert what in store.runs.get(where).outputs.values()
            assert what in store.frames.leaves(where)
        elif kind == "spend":
            assert store.spend.record(where, "claude", key=what).cost_usd == Decimal("0.01")
        else:
            assert outcomes_by_token(store, *where.split("/"))[what] == kind


def check_log(store, plan):
    """Replay a plan's events: no task starts early or twice at once, and the tables agree."""
    tasks, dependencies = store.tasks.list(plan.id), store.tasks.dependencies(plan.id)
    events = (e for task in tasks for e in store.events.for_task(plan.id, task.id, limit=10_000))
    status, seen = {task.id: "pending" for task in tasks}, Counter()
    unborn = {task.id for task in tasks if "." in task.id}
    for event in sorted(events, key=lambda event: event.id):
        id = event.task_id
        unborn.discard(id)
        if event.kind == "task.claimed":
            assert status[id] == "pending"
            assert {status[d] for d in set(dependencies[id]) - unborn} <= {"done", "decomposed"}
        elif event.kind in STATUS_AFTER:
            assert status[id] == "running"
        status[id] = STATUS_AFTER.get(event.kind, status[id])
        seen[id, event.kind] += 1
    for task in tasks:
        assert task.status == status[task.id]
        assert seen[task.id, "worker.completed"] + seen[task.id, "task.decomposed"] == 1
        assert seen[task.id, "task.claimed"] == task.attempts
        for run in store.runs.list(plan.id, task.id):
            assert set(run.outputs.values()) == set(store.frames.leaves(run.id))
    return len(tasks)


@pytest.mark.slow
def test_nothing_is_lost_or_done_twice(url, tmp_path):
    chance = random.Random(0)
    with Store.open(url) as store, Journal(tmp_path / "journal") as journal:
        project_id = store.projects.create("Soak").id
        store.budgets.set(project_id, usd=10**6)

        def start():
            seed = chance.random()
            return Child(lambda: write(url, project_id, journal, seed, for_ever=True))

        writers = [start() for _ in range(WRITERS)]
        try:
            for kill in range(KILLS):
                time.sleep(chance.uniform(0, 0.3))
                victim = writers.pop(chance.randrange(WRITERS))
                assert victim.process.is_alive(), victim.result()
                victim.kill()
                writers.append(start())
                # A limit of 0 also takes tasks from live workers, which only the fence then stops.
                store.workers.reap(0 if kill % 10 == 9 else 1, max_reclaims=1000)
        finally:
            for writer in writers:
                writer.kill()
        while store.workers.list(live=True):  # PostgreSQL may take a moment to drop their locks.
            store.workers.reap(0, max_reclaims=1000)
        write(url, project_id, journal, 0, for_ever=False)

        lines = [(kind, *fields) for kind, each in journal.read().items() for fields in each]
        check_acknowledged(store, lines)
        tasks = sum(check_log(store, plan) for plan in store.plans.list())
        reaped = sum(event.kind == "task.reclaimed" for event in all_events(store))
        assert store.check() == []
        assert reaped > 0
        print(f"{KILLS} kills, {len(lines)} acknowledged writes, {tasks} tasks, {reaped} reclaimed")
