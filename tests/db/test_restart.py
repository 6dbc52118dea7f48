"""Workers drain a plan through a crash of PostgreSQL. RESTART_TASKS sets its size."""

import os
import time
from collections import Counter

import pytest

from planstore import Store, StoreUnavailable, TaskSpec

from support.processes import Child, eventually

TASKS, WIDTH = int(os.environ.get("RESTART_TASKS", 300)), 100


def patiently(call, *arguments, **keywords):
    while True:
        try:
            return call(*arguments, **keywords)
        except StoreUnavailable:
            time.sleep(0.1)


def drain(url, plan_id):
    done = []
    with Store.open(url) as store, store.workers.attach("claude") as worker:
        while True:
            if claim := patiently(store.claims.next, worker.id, plan_id, wait=0.2):
                patiently(store.claims.complete, claim)
                done.append(claim.task_id)
            elif patiently(store.plans.progress, plan_id).finished:
                return done


def follow(url):
    seen, ended = [], 0
    with Store.open(url) as store:
        while ended < 8:
            try:
                for event in store.events.follow(None, seen[-1] if seen else 0, timeout=0.1):
                    seen.append(event.id)
                    ended += event.kind == "worker.terminated"
            except StoreUnavailable:
                time.sleep(0.1)
    return seen


@pytest.mark.timeout(900)
@pytest.mark.parametrize("size", [TASKS, pytest.param(600, marks=pytest.mark.long)])
def test_each_task_is_done_once_and_each_event_seen_once(own_server, size):
    def layer_below(n):
        first = n - n % WIDTH - WIDTH
        return [f"{first + (n + step) % WIDTH}" for step in (0, 1, 7)] if first >= 0 else []

    specs = [TaskSpec(f"{n}", "Work", depends_on=layer_below(n)) for n in range(size)]
    specs.append(TaskSpec("gate", "Keeps every worker until the restart", requires_approval=True))
    with Store.open(own_server.url) as store:
        project = store.projects.create("App")
        plan = store.plans.create(project.id, "layers", "Layers", tasks=specs, status="paused")
        follower = Child(follow, own_server.url)
        workers = [Child(drain, own_server.url, plan.id) for _ in range(8)]
        eventually(lambda: len(store.workers.list()) == 8)
        store.plans.set_status(plan.id, "active")
        while (before := store.plans.progress(plan.id).done) < size / 2:
            time.sleep(0.02)
        own_server.stop()
        own_server.start()
        store.tasks.approve(plan.id, "gate")

        reported = Counter(id for worker in workers for id in worker.result())
        log = list(store.events.follow(None, timeout=0))
        completed = [event.task_id for event in log if event.kind == "worker.completed"]
        assert reported == Counter(completed) == Counter(spec.id for spec in specs)
        assert follower.result() == [event.id for event in log]
        assert store.check() == []
        print(f"crashed after {before} of {len(specs)} tasks; {len(log)} events were followed")
