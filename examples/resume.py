"""An agent loop of five steps is killed in the third, and another process finishes it.

python examples/resume.py
"""

import json
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

from planstore import Store, TaskSpec, WireFrame

STEPS = ["read", "plan", "edit", "test", "report"]
TURNS_PER_STEP = 2


def agent(database, name, die_in=None):
    """Claim the task, and do whatever its run has yet to do."""
    with Store.open(database) as store, store.workers.attach(name, stale_after=1) as worker:
        claim = store.claims.next(worker.id, wait=30)
        run = store.runs.start(claim, input={"goal": claim.task.description})
        print(f"{name}: {'starts' if run.created else 'resumes'} the run; done: {[*run.outputs]}")
        unfinished = {step.step_id: step for step in run.open_steps}
        leaf = next(reversed(store.frames.leaves(run.id)), None)

        for step_id in (each for each in STEPS if each not in run.outputs):
            step = unfinished.get(step_id) or store.steps.start(claim, step_id, stack=[{"turn": 0}])
            for turn in range(step.stack[0]["turn"] + 1, TURNS_PER_STEP + 1):
                frame = ask_model(store.frames.chain(run.id, leaf) if leaf else [], step_id, turn)
                with (
                    store.transaction() as tx
                ):  # The message and the place in the loop, or neither.
                    tx.frames.append(claim, frame)
                    tx.steps.save_stack(claim, step.id, [{"turn": turn}])
                leaf = frame.message_id
                print(f"{name}:   {step_id}, turn {turn}", flush=True)
                if step_id == die_in:
                    print(f"{name}: SIGKILL", flush=True)
                    os.kill(os.getpid(), signal.SIGKILL)
            store.steps.transition(claim, step.id, "completed", output={"by": name})

        store.claims.complete(claim, evidence={"last_message": leaf})


def ask_model(transcript, step_id, turn):
    """A pretend model's next message."""
    reply = {"role": "assistant", "text": f"{step_id} {turn}, after {len(transcript)} messages"}
    parent_id = transcript[-1].message_id if transcript else None
    return WireFrame(f"{step_id}-{turn}", parent_id, "pretend", json.dumps(reply).encode(), reply)


def in_process(*arguments):
    process = multiprocessing.get_context("spawn").Process(target=agent, args=arguments)
    process.start()
    process.join()


def main():
    with tempfile.TemporaryDirectory() as folder, Store.open(Path(folder, "store.db")) as store:
        project = store.projects.create("Example")
        task = TaskSpec("fix", "Fix the flaky test")
        plan = store.plans.create(project.id, "fix", "Fix", status="active", tasks=[task])

        in_process(Path(folder, "store.db"), "first", "edit")
        in_process(Path(folder, "store.db"), "second")

        (run,) = store.runs.list(plan.id, task.id)
        transcript = store.frames.chain(run.id, run.receipt["last_message"])
        print(f"The run is {run.outcome}, with one transcript of {len(transcript)} messages.")


if __name__ == "__main__":
    main()
