"""What the processes do. Each writes to the journal only after a call has returned."""

import asyncio
import logging
import re
import time
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import patch

from planstore import AsyncStore, InvalidState, Store, StoreBusy, StoreUnavailable, TaskSpec, Usage

PROVIDERS, STEPS = ("claude", "codex"), ("read", "edit", "test")
LIMIT_OF_CODEX, TASKS_IN_PLAN, TOKENS = 2, 20, 100
#: A stop that lasts longer gets its worker reaped, though that will wake and go on.
STALE_AFTER = 1
USAGE = Usage(input_tokens=TOKENS, cost_usd="0.01")


class NoteCompletions(logging.Handler):
    """The loop logs that a task is done once the store has said so."""

    def __init__(self, journal):
        super().__init__()
        self._journal = journal

    def emit(self, record):
        pattern = r"task '(.+)' of plan (.+), attempt (\d+), is done"
        if found := re.fullmatch(pattern, record.getMessage()):
            self._journal.write("completed", found[2], found[1], int(found[3]))


def agent(journal, job):
    """It answers with its attempt, and leaves a child that must not outlive the soak."""
    script = f"sh -c 'sleep 300; :' \"$0\" & sleep 0.01; echo {job.claim.attempt}"
    return ["sh", "-c", script, str(journal.path)]


def steps_of(journal, chance, job, results):
    """The names of the steps. The caller puts each one's result in `results`."""
    for name in STEPS:
        yield name
        journal.write("recorded", *attempt_of(job), name, results[name])
        if chance.random() < 0.05:
            raise RuntimeError("the agent gave up")


def attempt_of(job):
    return job.claim.plan_id, job.task.id, job.claim.attempt


def handle(journal, chance, job):
    def work(name):
        journal.write("ran", *attempt_of(job), name)
        time.sleep(chance.uniform(0, 0.02))
        return int(job.exec(agent(journal, job)).stdout) if name == "edit" else job.claim.attempt

    results = {}
    for name in steps_of(journal, chance, job, results):
        results[name] = job.step(name, partial(work, name))
    for _ in range(2):
        journal.write("charged", *attempt_of(job), job.spend(USAGE, key=job.claim.token).id)
    return results


async def handle_async(journal, chance, job):
    async def work(name):
        journal.write("ran", *attempt_of(job), name)
        await asyncio.sleep(chance.uniform(0, 0.02))
        if name == "edit":
            return int((await job.exec(agent(journal, job))).stdout)
        return job.claim.attempt

    results = {}
    for name in steps_of(journal, chance, job, results):
        results[name] = await job.step(name, partial(work, name))
    for _ in range(2):
        journal.write("charged", *attempt_of(job), (await job.spend(USAGE, key=job.claim.token)).id)
    return results


@contextmanager
def noting_completions(journal):
    logger = logging.getLogger("planstore")
    level = logger.level
    logger.setLevel(logging.INFO)
    with patch.multiple(logger, handlers=[NoteCompletions(journal)], propagate=False):
        yield
    logger.setLevel(level)


def supervise(url, journal, chance, provider=None, until="stopped", face=None):
    provider = provider or chance.choice(PROVIDERS)
    options = {"concurrency": 3, "max_retries": 1000, "retry_in": 0, "resume": True}
    options |= {"reserve_tokens": TOKENS, "until": until}

    async def on_asyncio():
        async with (
            AsyncStore.open(url) as store,
            store.workers.attach(provider, stale_after=STALE_AFTER) as worker,
        ):
            await worker.run(partial(handle_async, journal, chance), **options)

    with noting_completions(journal):
        if face == "asyncio":
            return asyncio.run(on_asyncio())
        with (
            Store.open(url) as store,
            store.workers.attach(provider, stale_after=STALE_AFTER) as worker,
        ):
            return worker.run(partial(handle, journal, chance), **options)


class Operator:
    """Keeps the queue filled, and changes plans and limits under the supervisors."""

    def __init__(self, store, journal, chance):
        self.store, self.journal, self.chance = store, journal, chance
        (self.project,) = store.projects.list()

    def act(self):
        plans = self.store.plans.list(statuses=["active"])
        if len(plans) < 2:
            plans.append(self.add_plan())
        plan = self.chance.choice(plans)
        tasks = self.store.tasks.list(plan)
        for blocked in (task for task in tasks if task.status == "blocked"):
            self.store.tasks.requeue(plan, blocked.id)
        if all(task.status == "done" for task in tasks):
            self.store.plans.set_status(plan, "done")
            return
        self.edit(self.chance.choice(tasks))
        self.change_limits()
        if (
            done := [task for task in tasks if task.status == "done"]
        ) and self.chance.random() < 0.3:
            self.reopen(self.chance.choice(done))

    def add_plan(self):
        chance = self.chance
        tasks = [
            TaskSpec(
                str(n),
                "Work",
                depends_on=map(str, chance.sample(range(n), min(n, chance.randrange(3)))),
                resources=chance.choice([[], [], [], [f"dir/{n % 3}"]]),
                providers=chance.choice([[], [], [], [], ["claude"], ["codex"]]),
            )
            for n in range(TASKS_IN_PLAN)
        ]
        plan = self.store.plans.create(
            self.project, self.new_mark(), "Soak", tasks=tasks, status="active"
        )
        self.journal.write("created", plan.id)
        return plan

    def edit(self, task):
        mark = self.new_mark()
        more = self.chance.choice([{"priority": self.chance.randrange(3)}, {"description": mark}])
        labels = [*task.labels, mark]
        self.store.tasks.update(task.plan_id, task.id, labels=labels, actor=mark, **more)
        self.journal.write("edited", task.plan_id, task.id, mark)

    def reopen(self, task):
        mark, cascade = self.new_mark(), self.chance.random() < 0.3
        self.store.tasks.reopen(task.plan_id, task.id, cascade=cascade, actor=mark)
        self.journal.write("reopened", task.plan_id, task.id, mark)

    def change_limits(self):
        """The budget leaves so little room that it often runs out before the next change."""
        (budget,) = self.store.budgets.list(self.project)
        room = TOKENS * self.chance.randrange(2, 20)
        self.store.budgets.set(self.project, tokens=budget.spent_tokens + room)
        self.store.workers.set_limit("claude", self.chance.choice([None, 2, 5]))
        self.store.workers.pause(self.chance.choice(PROVIDERS), 0.05)

    def new_mark(self):
        return f"{self.chance.getrandbits(64):x}"


def operate(url, journal, chance):
    with Store.open(url) as store:
        operator = Operator(store, journal, chance)
        while True:
            with suppress(InvalidState, StoreBusy, StoreUnavailable):
                operator.act()
            time.sleep(0.1)
