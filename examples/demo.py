"""Have supervisor.py drain plans, kill it in mid-task, start it again, and audit the log.

    python examples/demo.py [PLAN ...]

The log is shown for the first plan. The agents are pretend. No plan's command is ever run: each
task's check is replaced with a look for a file, which its agent writes.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from planstore import EventKind, PlanstoreError, Store
from planstore.formats import read_plan

EXAMPLES = Path(__file__).parent
TIME_LIMIT = 2  # The seconds that the second supervisor gives an agent.
SECONDS_UNTIL_STUCK = 30  # The seconds without an event after which the demo gives up.


class Demo:
    """One plan, in a store of its own."""

    def __init__(self, folder, store, parsed, shows_log):
        self.folder, self.store, self.tasks, self.shows_log = folder, store, parsed.tasks, shows_log
        project = store.projects.ensure(folder)
        tasks = [
            replace(task, acceptance={"file_exists": f"pretend-work-{number}.txt"})
            for number, task in enumerate(parsed.tasks)
        ]
        self.plan = store.plans.create(
            project, parsed.slug, parsed.title, status="active", tasks=tasks
        )
        self.cursor = 0

    def run(self):
        """Under each supervisor, one agent hangs. The first supervisor is then killed."""
        with self.supervisor(time_limit=3600) as first:
            self.follow(until=lambda: self.hanging_agents() or first.poll() is not None)
            if first.poll() is not None:  # The plan had no open task.
                return
        self.say(f"\n  SIGKILL to the supervisor, process {first.pid}. It is started again.\n")
        with self.supervisor(time_limit=TIME_LIMIT) as second:
            self.follow(until=lambda: second.poll() is not None)

    @contextmanager
    def supervisor(self, time_limit):
        order_to_hang = self.folder / f"hang-under-a-limit-of-{time_limit}"
        order_to_hang.touch()
        agent = shlex.join(map(str, [sys.executable, EXAMPLES / "pretend_agent.py", order_to_hang]))
        settings = {"CLAUDE_COMMAND": agent, "CODEX_COMMAND": agent, "TIME_LIMIT": str(time_limit)}
        command = [sys.executable, "-u", EXAMPLES / "supervisor.py", self.folder / "store.db"]
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | settings, stdout=output, stderr=output
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def follow(self, until):
        """Show the log as it grows, and approve each gate as a person would."""
        is_over, give_up_at = False, time.monotonic() + SECONDS_UNTIL_STUCK
        while not is_over:
            is_over = until()
            for event in self.store.events.follow(None, self.cursor, timeout=0.05):
                self.cursor, give_up_at = event.id, time.monotonic() + SECONDS_UNTIL_STUCK
                self.say(described(event))
            for task in self.store.tasks.list(self.plan, ["ready_pending_approval"]):
                if not task.unmet_dependencies:
                    self.store.tasks.approve(self.plan, task.id, actor="demo")
            if time.monotonic() > give_up_at:
                sys.exit(f"The plan is stuck. The supervisor wrote:\n{self.output()}")

    def audit(self):
        """Whether each task was done once, after its dependencies, and no agent is left."""
        done = Counter(task.id for task in self.tasks if task.done)
        ticked, early, kinds = len(done), 0, Counter()
        dependencies = self.store.tasks.dependencies(self.plan)
        for event in self.store.events.follow(self.plan.project_id, timeout=0):
            kinds[event.kind] += 1
            if event.kind == EventKind.TASK_CLAIMED:
                early += any(id not in done for id in dependencies[event.task_id])
            elif event.kind in (EventKind.WORKER_COMPLETED, EventKind.TASK_MARKED_DONE):
                done[event.task_id] += 1
        once = sum(count == 1 for count in done.values())
        left = sum(map(is_running, self.hanging_agents()))
        written = len(list(self.folder.glob("pretend-work-*.txt")))
        is_done = once == len(self.tasks) and written == kinds[EventKind.WORKER_COMPLETED]
        is_sound = is_done and not (early or left or self.store.check())
        if self.shows_log or not is_sound:
            print(f"\nThe supervisor wrote:\n{self.output()}")
        print(
            f"  {once} of {len(self.tasks)} tasks done exactly once ({ticked} came ticked),"
            f" {early} before their dependencies\n"
            f"  {written} files written and checked\n"
            f"  {kinds[EventKind.TASK_RECLAIMED]} taken back after the kill,"
            f" {kinds[EventKind.TASK_TIMED_OUT]} timed out, {left} agents left running\n"
        )
        return is_sound

    def hanging_agents(self):
        return [int(file.stem) for file in self.folder.glob("*.hanging")]

    def output(self):
        return (self.folder / "output").read_text()

    def say(self, line):
        if self.shows_log:
            print(line, flush=True)


def described(event):
    subject = event.payload.get("provider", event.task_id)
    details = [ascii(each) for each in (subject, event.payload.get("reason")) if each]
    time_of_day = f"{event.occurred_at:%H:%M:%S.%f}"[:-3]
    return f"{time_of_day} {event.kind:<20} {' '.join(details)}".rstrip()


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def demonstrate(path, shows_log):
    parsed = read_plan(path)
    print(f"{path.name}: {parsed.title!r}", flush=True)
    for warning in parsed.warnings if shows_log else []:
        print(f"  {warning}")
    with tempfile.TemporaryDirectory() as folder, Store.open(Path(folder, "store.db")) as store:
        demo = Demo(Path(folder), store, parsed, shows_log)
        demo.run()
        return demo.audit()


def main(paths):
    for number, path in enumerate(paths):
        try:
            if not demonstrate(path, shows_log=number == 0):
                sys.exit(f"{path}: the audit has failed")
        except (OSError, PlanstoreError) as error:
            sys.exit(f"{path}: {error}")


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]] or [EXAMPLES / "plan.md"])
