"""A bad night: agents and providers that misbehave by a seed, and an operator who is about."""

import asyncio
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from planstore import InvalidState, ProviderUnavailable, TaskSpec, Usage

from support.supervisors import Supervisor

PROVIDERS = ("claude", "codex")
FACES = ("threads", "asyncio")
PATHS = ("api", "cli", "docs", "web")
STEP, DEAR_STEP = Decimal("0.05"), Decimal("0.50")

#: These are nobody's fault but the night's, and must end done.
HEALTHY = ("works", "crashes once", "kills its supervisor once", "gives up four times", "files")
BROKEN = ("crashes", "overruns", "overspends", "splits")
#: It takes some minutes to be blocked.
SLOW = ("gives up",)

#: It takes its path's lock, and like a real agent, needs a while to obey SIGTERM.
AGENT = """
import fcntl, os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), os._exit(1)))
try:
    fcntl.flock(lock := open(sys.argv[1], "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    open(sys.argv[1] + ".shared", "w")
time.sleep(float(sys.argv[2]))
if sys.argv[3] == "crash":
    os.kill(os.getpid(), signal.SIGKILL)
"""


def kind_of(task):
    return task.labels[0] if task.labels else "files" if task.id.startswith("added") else "splits"


class Night:
    def __init__(self, store, url, folder, seed, size, kinds):
        self.store, self._url, self.folder = store, url, folder
        self._random, self.supervisors = random.Random(seed), {}
        self._specs = self._first_specs(size, kinds)
        self._old_copy = [spec for spec in self._specs if not spec.requires_approval]
        project = store.projects.create("Night")
        self.plan = store.plans.create(
            project, "night", "Night", status="active", tasks=self._specs
        )
        # The healthy tasks need less than this, so it is the overspender that uses it up.
        self.cap = store.budgets.set(project, usd=4 * STEP * size + 10).usd
        self.refused_syncs = 0
        self._ends_at = time.monotonic() + size / 3
        self._outages = {provider: self._schedule() for provider in PROVIDERS}

    def _first_specs(self, size, kinds):
        choose = self._random
        odd = [kind for kind in kinds if kind not in ("works", "overspends")]
        front = choose.sample([*odd, *["works"] * len(odd)], 2 * len(odd))
        specs = []
        for number, kind in enumerate([*front, *["works"] * size, "overspends", "works"]):
            earlier = [spec.id for spec in specs if choose.random() < 1 / size]
            specs.append(
                TaskSpec(
                    f"task-{number}",
                    f"Do part {number} of the work",
                    depends_on=earlier[-1:] if kind == "works" else [],
                    resources=[choose.choice(PATHS)],
                    labels=[kind],
                    time_limit=0.5 if kind == "overruns" else None,
                )
            )
        return [*specs, TaskSpec("ship", "Ship it", labels=["works"], requires_approval=True)]

    def _schedule(self):
        """When a provider is down, and whether it says for how long."""
        start, outages = time.monotonic() + self._random.uniform(0.5, 2), []
        while start < self._ends_at:
            end = start + self._random.uniform(2, 6)
            outages.append((start, end, self._random.random() < 0.5))
            start = end + self._random.uniform(8, 20)
        return outages

    # The supervisors

    def keep_supervisors(self):
        """Start those that have yet to start, or were killed. Says whether any still runs."""
        for key in ((provider, face) for provider in PROVIDERS for face in FACES):
            supervisor = self.supervisors.get(key)
            if supervisor is None or supervisor.exit_status():
                attach = {"provider": key[0], "stale_after": 90}
                self.supervisors[key] = Supervisor(
                    key[1], self._url, self.handle, self.plan, attach=attach
                )
            self.supervisors[key].log()
        return any(each.exit_status() != 0 for each in self.supervisors.values())

    async def handle(self, job, desk):
        kind, claims, attempt = kind_of(job.task), desk.store.claims, job.claim.attempt
        if kind == "gives up" or (kind == "gives up four times" and attempt <= 4):
            return claims.release(job.claim, "Not now")
        if kind == "kills its supervisor once" and attempt == 1:
            os._exit(9)
        if kind == "splits":
            return (
                claims.decompose(job.claim, [TaskSpec(f"{job.task.id}.", "A part of it")]) and None
            )

        def ask_model(cost):
            for start, end, says_so in self._outages[desk.worker.provider]:
                if start <= (now := time.monotonic()) < end:
                    raise ProviderUnavailable("Overloaded", end - now if says_so else None)
            usage, project = Usage(cost_usd=cost), job.task.project_id
            desk.store.spend.record(project, desk.worker.provider, usage=usage, claim=job.claim)
            return job.task.description

        if kind == "overspends":
            for turn in range(int(2 * self.cap / DEAR_STEP)):
                await job.step(f"turn {turn}", lambda: ask_model(DEAR_STEP))
        done = await job.step("think", lambda: ask_model(STEP))
        crashes = kind == "crashes" or (kind == "crashes once" and not job.task.retry_count)
        await self._run_agent(job, 60 if kind == "overruns" else 0.15, crashes)
        for number in range(2 * (kind == "files")):
            desk.store.tasks.add(self.plan, TaskSpec("", f"Look at {number}"), claim=job.claim)
        return done

    async def _run_agent(self, job, seconds, crashes):
        lock = self.folder / (job.task.resources or [job.task.id])[0]
        arguments = [lock, str(seconds), "crash" if crashes else ""]
        agent = subprocess.Popen([sys.executable, "-IS", "-c", AGENT, *arguments])
        try:
            await job.track(agent.pid)
            while agent.poll() is None and not await job.lost.wait(0.02):
                pass
        except asyncio.CancelledError:
            pass
        finally:
            agent.terminate()  # And it does not wait, as a careless supervisor would not.
        if agent.returncode:
            raise RuntimeError(f"the agent ended with status {agent.returncode}")

    # The operator

    def meddle(self):
        """One thing that a person might do before going to bed."""
        if time.monotonic() < self._ends_at:
            with suppress(InvalidState):  # The task has moved on meanwhile.
                self._random.choice([self._reword, self._add, self._restart, self._reopen])()
            try:
                self.store.plans.sync(self.plan, self._old_copy)
            except InvalidState:
                self.refused_syncs += 1

    def _some(self, status):
        tasks = [t for t in self.store.tasks.list(self.plan, [status]) if t.labels == ("works",)]
        if not tasks:
            raise InvalidState(f"no task is {status}")
        return self._random.choice(tasks).id

    def _reword(self):
        id = self._some("pending")
        self._specs = [
            replace(spec, description=f"{spec.description}!") if spec.id == id else spec
            for spec in self._specs
        ]
        self.store.plans.sync(self.plan, self._specs)

    def _add(self):
        id, path = f"task-{len(self._specs)}", self._random.choice(PATHS)
        self._specs.append(TaskSpec(id, f"Do {id} too", resources=[path], labels=["works"]))
        self.store.plans.sync(self.plan, self._specs)

    def _restart(self):
        id = self._some("running")
        with self.store.transaction() as tx:
            tx.tasks.cancel(self.plan, id)
            tx.tasks.requeue(self.plan, id)

    def _reopen(self):
        self.store.tasks.reopen(self.plan, self._some("done"))

    def clear_the_way(self, items):
        """In the morning, stop what the list shows to be running away, and let the rest go on."""
        for item in items:
            if item.kind == "over_budget":
                for task in self.store.tasks.find(plan_id=self.plan, labels=["overspends"]):
                    self.store.tasks.cancel(self.plan, task.id)
                self.store.budgets.set(self.plan.project_id, usd=self.cap * 9)
            elif item.kind == "approval":
                decide = (
                    self.store.tasks.approve if item.task_id == "ship" else self.store.tasks.skip
                )
                decide(self.plan, item.task_id)
