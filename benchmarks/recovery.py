"""How soon a handler hears of a cancel, and a restarted supervisor has its task back."""

import random
import statistics
import subprocess
import sys
import time

from common import Result, queue

SAMPLES = 20
SUPERVISOR = """
import sys
from planstore import Store

def handler(job):
    print(job.task.id, flush=True)
    job.lost.wait()
    print("lost", flush=True)

with Store.open(sys.argv[1]) as store, store.workers.attach("claude") as worker:
    worker.run(handler)
"""


def start(url):
    command = [sys.executable, "-c", SUPERVISOR, url]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def delays(server):
    restarts, cancels = [], []
    with queue(SAMPLES + 1, server=server) as filled:
        supervisor = start(filled.url)
        for _ in range(SAMPLES):
            task_id = supervisor.stdout.readline()

            began = time.monotonic()
            supervisor.kill()
            supervisor.communicate()
            supervisor = start(filled.url)
            assert supervisor.stdout.readline() == task_id
            restarts.append(time.monotonic() - began)

            time.sleep(random.uniform(0, 0.5))
            began = time.monotonic()
            filled.store.tasks.cancel(filled.plan_id, task_id.strip())
            assert supervisor.stdout.readline() == "lost\n"
            cancels.append(time.monotonic() - began)
        supervisor.kill()
        supervisor.communicate()

    yield result("From SIGKILL until a new Python's handler has the task", restarts)
    yield result("From a cancel until `job.lost`", cancels)


def result(measure, samples):
    figures = f"median {statistics.median(samples):.2f} s, worst {max(samples):.2f} s"
    return Result(measure, figures)
