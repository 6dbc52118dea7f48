"""A store in plain Python, written from the manual. It searches for whatever it needs to know."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import PurePosixPath

GATED = "ready_pending_approval"
SUCCEEDED = {"done", "skipped", "decomposed"}
SETTLED = SUCCEEDED | {"failed", "cancelled"}
STALE_AFTER = 90


class Refused(Exception):
    """The call must raise the error of this name, and change nothing."""


@dataclass
class Task:
    plan: str
    id: str
    priority: int = 0
    paths: tuple = ()
    gated: bool = False
    status: str = "pending"
    #: The id of each task waited for, and whether a spawn made the edge.
    edges: dict = field(default_factory=dict)
    parts: list = field(default_factory=list)
    attempts: int = 0
    retries: int = 0
    reclaims: int = 0
    not_before: float = 0
    #: The live run's outputs, if there is one.
    run: dict | None = None


@dataclass
class Claim:
    task: str
    worker: str
    hold: Decimal
    outcome: str | None = None


@dataclass
class Worker:
    provider: str
    beat: float
    alive: bool = True


def require(condition, error):
    if not condition:
        raise Refused(error)


def overlap(first, second):
    first, second = PurePosixPath(first), PurePosixPath(second)
    return first.is_relative_to(second) or second.is_relative_to(first)


@dataclass
class Model:
    plans: dict
    now: float = 0
    tasks: dict = field(default_factory=dict)
    claims: list = field(default_factory=list)
    workers: dict = field(default_factory=dict)
    pauses: dict = field(default_factory=dict)
    cap: Decimal | None = None
    spent: Decimal = Decimal(0)

    # What is so

    def unmet(self, task):
        return [
            id
            for id, soft in task.edges.items()
            if self.tasks[id].status not in SUCCEEDED and not (soft and self.cannot_succeed(id))
        ]

    def cannot_succeed(self, id):
        task = self.tasks[id]
        if task.status not in ("pending", "ready", GATED):
            return task.status == "failed"
        return any(self.cannot_succeed(target) for target, soft in task.edges.items() if not soft)

    def ready(self):
        queued = (t for t in self.tasks.values() if t.status in ("pending", "ready"))
        plans = list(self.plans)
        return sorted(
            (t for t in queued if not self.unmet(t)),
            key=lambda t: (-t.priority, plans.index(t.plan)),
        )

    def live(self):
        return [claim for claim in self.claims if claim.outcome is None]

    def left(self):
        return self.cap - self.spent - sum(claim.hold for claim in self.live())

    def claimable(self, provider, hold):
        if self.pauses.get(provider, 0) > self.now:
            return []
        if self.cap is not None and (self.left() <= 0 or hold > self.left()):
            return []
        held = [path for claim in self.live() for path in self.tasks[claim.task].paths]
        return [
            task
            for task in self.ready()
            if self.plans[task.plan] == "active"
            and task.not_before <= self.now
            and not any(overlap(path, other) for path in task.paths for other in held)
        ]

    def reaches(self, id, goal):
        return id == goal or any(self.reaches(target, goal) for target in self.tasks[id].edges)

    # Graphs

    def add(self, task, depends_on=()):
        self.tasks[task.id] = task
        task.status = GATED if task.gated else "pending"
        for target in depends_on:
            self.link(task, target)

    def link(self, task, target, soft=False):
        require(not self.reaches(target, task.id), "DependencyCycle")
        task.edges[target] = soft and task.edges.get(target, True)
        for part in self.tasks[target].parts:
            self.link(task, part, soft)

    def add_dependency(self, id, target):
        task = self.tasks[id]
        if task.status in SUCCEEDED | {"running"}:
            require(target in task.edges, "InvalidState")
        else:
            self.link(task, target)

    # Claims

    def beat(self, worker_id):
        require(self.workers[worker_id].alive, "WorkerLost")
        self.workers[worker_id].beat = self.now

    def claim(self, worker_id, limit, hold, plan=None, only=None):
        self.beat(worker_id)
        got = []
        for _ in range(limit):
            offered = self.claimable(self.workers[worker_id].provider, hold)
            wanted = [t for t in offered if plan in (None, t.plan) and only in (None, t.id)]
            require(wanted or not only, "InvalidState")
            for task in wanted[:1]:
                task.status, task.attempts = "running", task.attempts + 1
                self.claims.append(Claim(task.id, worker_id, hold))
                got.append(task.id)
        return got

    def held(self, number):
        require(self.claims[number].outcome is None, "ClaimLost")
        return self.tasks[self.claims[number].task]

    def end(self, number, outcome, status, delay=0):
        if self.claims[number].outcome != outcome:
            self.move(self.held(number), status, delay)
            self.claims[number].outcome = outcome

    def move(self, task, status, delay=0):
        task.status, task.not_before = status, self.now + delay
        if status in SETTLED:
            task.run = None

    def complete(self, number):
        before = {task.id for task in self.ready()}
        self.end(number, "completed", "done")
        return sorted({task.id for task in self.ready()} - before)

    def fail(self, number, resume, delay):
        if self.claims[number].outcome not in ("retried", "failed"):
            task = self.held(number)
            if task.retries < 1:
                task.retries, task.run = task.retries + 1, task.run if resume else None
                self.end(number, "retried", "pending", delay)
            else:
                self.end(number, "failed", "failed")
        return self.claims[number].outcome == "retried"

    def decompose(self, number, id):
        whole = self.held(number)
        self.add(Task(whole.plan, id))
        whole.parts.append(id)
        for task in self.tasks.values():
            if whole.id in task.edges:
                self.link(task, id, task.edges[whole.id])
        self.end(number, "decomposed", "decomposed")

    def spawn(self, number, id, others):
        task = self.held(number)
        self.add(Task(task.plan, id))
        for target in (id, *others):
            self.link(task, target, soft=True)
        self.end(number, "spawned", "pending")

    # Operators

    def approve(self, id):
        task = self.tasks[id]
        if task.status != GATED:
            require(not task.gated or task.status in SUCCEEDED, "InvalidState")
            return False
        task.status, task.gated = "ready", False
        return True

    def skip(self, id):
        require(self.tasks[id].status not in ("running", "done", "decomposed"), "InvalidState")
        self.move(self.tasks[id], "skipped")

    def cancel(self, id):
        require(self.tasks[id].status not in SUCCEEDED, "InvalidState")
        for claim in (claim for claim in self.live() if claim.task == id):
            claim.outcome = "cancelled"
        self.move(self.tasks[id], "cancelled")

    def requeue(self, id):
        task = self.tasks[id]
        require(task.status in ("blocked", "failed", "cancelled", "skipped"), "InvalidState")
        if task.status == "skipped":
            for other in (each for each in self.tasks.values() if id in each.edges):
                still_waits = other.edges[id] and other.status == "pending"
                require(not other.attempts or still_waits, "InvalidState")
        task.retries = task.reclaims = 0
        self.move(task, GATED if task.gated else "pending")

    def end_worker(self, worker_id, reaped):
        self.workers[worker_id].alive = False
        claims = [claim for claim in self.live() if claim.worker == worker_id]
        for claim in claims:
            task, claim.outcome = self.tasks[claim.task], "reaped" if reaped else "reclaimed"
            task.reclaims += reaped
            self.move(task, "blocked" if reaped and task.reclaims > 1 else "pending")
        return len(claims)

    def reap(self):
        stale = [id for id, each in self.workers.items() if self.now - each.beat > STALE_AFTER]
        return sum(self.end_worker(id, reaped=True) for id in stale)

    # Money and the ledger

    def spend(self, number, cost):
        self.spent += cost
        self.claims[number].hold = max(self.claims[number].hold - cost, 0)

    def reserve(self, number, hold):
        self.held(number)
        more = hold - self.claims[number].hold
        require(self.cap is None or more <= max(self.left(), 0), "BudgetExceeded")
        self.claims[number].hold = hold

    def start_run(self, number):
        task = self.held(number)
        created, task.run = task.run is None, task.run or {}
        return created, task.run

    def finish_step(self, number, step, output):
        task = self.held(number)
        require(task.run is not None, "InvalidState")
        task.run[step] = output
