"""Drain a Markdown plan with worker processes, one of which is killed in mid-task.

    python examples/supervisor.py [PLAN.md]

The agents are pretend: they sleep, and never run a plan's commands.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from planstore import ClaimLost, EventKind, InvalidInput, Store
from planstore.markdown import parse_plan

WORKERS = 3
STALE_AFTER = 2  # Seconds of silence that make a worker dead. The default is 90.


def work(database, plan_id, provider, seconds_per_task):
    """One worker process: claim a task, do it, report, until nothing more can run."""
    with (
        Store.open(database) as store,
        store.workers.attach(provider, stale_after=STALE_AFTER) as worker,
    ):
        while not store.plans.progress(plan_id).finished:
            while claim := store.claims.next(worker, plan_id, wait=0.2):
                time.sleep(seconds_per_task)  # Your agent works on claim.task here.
                store.spend.record(claim.project_id, provider, cost_usd="0.42", claim=claim)
                try:
                    store.claims.complete(claim, evidence={"pid": os.getpid()})
                except ClaimLost:
                    print(f"{claim.task_id!r} was cancelled, or given to another worker")


def start_worker(*arguments):
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def supervise(store, database, plan):
    """Print the log as it grows, approve gates, and kill the first worker to claim a task."""
    doomed = start_worker(database, plan.id, "claude", 3600)
    workers = [doomed]
    cursor, finished = 0, False
    while not finished:
        finished = not any(worker.is_alive() for worker in workers)
        for event in store.events.follow(None, cursor, timeout=0.1):
            cursor = event.id
            show(event)
            if event.kind == EventKind.TASK_CLAIMED and doomed.is_alive():
                doomed.kill()
                doomed.join()
                print(f"\n  SIGKILL to process {doomed.pid}, which holds {event.task_id!r}\n")
                providers = (("claude", "codex")[n % 2] for n in range(WORKERS))
                workers = [start_worker(database, plan.id, name, 0.1) for name in providers]
        for task in store.tasks.list(plan.id, ["ready_pending_approval"]):
            if not task.unmet_dependencies:
                store.tasks.approve(plan.id, task.id, actor="demo")


def show(event):
    details = " ".join(f"{k}={v!r}" for k, v in event.payload.items() if k in ("pid", "reason"))
    task = "" if event.task_id is None else repr(event.task_id)
    print(
        f"{event.occurred_at:%H:%M:%S.%f}"[:-3], f"{event.kind:<18} {task:<17} {details}".rstrip()
    )


def audit(store, plan, tasks):
    """Read back from the log that each task was completed once, and after its dependencies."""
    done = Counter(task.id for task in tasks if task.done)
    dependencies = store.tasks.dependencies(plan.id)
    early = 0
    for event in store.events.follow(plan.project_id, timeout=0):
        if event.kind == EventKind.TASK_CLAIMED:
            early += any(id not in done for id in dependencies[event.task_id])
        elif event.kind == EventKind.WORKER_COMPLETED:
            done[event.task_id] += 1
    once = sum(count == 1 for count in done.values())
    print(f"\n{once} of {len(tasks)} tasks done exactly once, {early} before their dependencies")
    return once == len(tasks) and not early


def main(path):
    try:
        parsed = parse_plan(path.read_bytes())
    except (OSError, InvalidInput) as error:
        sys.exit(f"{path}: {error}")
    for warning in parsed.warnings:
        print(f"{path.name}: {warning}")
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "store.db")
        with Store.open(database) as store:
            project = store.projects.ensure(".")
            plan = store.plans.create(
                project.id, parsed.slug, parsed.title, status="active", tasks=parsed.tasks
            )
            print(f"{plan.title!r}: {len(parsed.tasks)} tasks\n")
            supervise(store, database, plan)
            sound = audit(store, plan, parsed.tasks)
            for provider, cost in store.spend.by_provider(project.id).items():
                print(f"{provider} spent ${cost}")
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("plan.md"))
