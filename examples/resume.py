"""A task of five steps is killed in the third, and another process finishes it.

python examples/resume.py
"""

import multiprocessing
import os
import signal
import tempfile
from functools import partial
from pathlib import Path

from planstore import Store, TaskSpec

STEPS = ["read", "plan", "edit", "test", "report"]


def handler(job):
    """It is written as if nothing could crash. A recorded step gives its result without running."""
    notes = []
    for name in STEPS:
        notes.append(job.step(name, partial(ask_model, name, job.claim.attempt)))
    return notes


def ask_model(step, attempt):
    """A pretend model. Its answers differ between attempts, as a real one's would."""
    print(f"Attempt {attempt} runs {step!r}", flush=True)
    if (attempt, step) == (1, "edit"):
        print("SIGKILL", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return f"{step} by attempt {attempt}"


def work(database):
    with Store.open(database) as store, store.workers.attach("claude") as worker:
        worker.run(handler)


def main():
    with tempfile.TemporaryDirectory() as folder, Store.open(Path(folder, "store.db")) as store:
        project = store.projects.create("Example")
        task = TaskSpec("fix", "Fix the flaky test")
        plan = store.plans.create(project, "fix", "Fix", status="active", tasks=[task])

        for _ in range(2):
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=work, args=[Path(folder, "store.db")])
            process.start()
            process.join()

        print("Evidence:", ", ".join(store.tasks.get(plan, "fix").evidence))


if __name__ == "__main__":
    main()
