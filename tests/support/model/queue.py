"""The model of plans, claims, workers and budgets."""

import math
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from support.model import money
from support.model.ledger import Run
from support.model.money import Amounts, Charge
from support.model.refusals import require

GATED = "ready_pending_approval"
SUCCEEDED = {"done", "skipped", "decomposed"}
SETTLED = SUCCEEDED | {"failed", "cancelled"}
RUNNING_OR_SUCCEEDED = SUCCEEDED | {"running"}
STALE_AFTER = 90
DOWN = "provider_unavailable"


@dataclass
class Task:
    plan: str
    id: str
    description: str = ""
    priority: int = 0
    resources: tuple = ()
    requires_approval: bool = False
    requires: tuple = ()
    providers: tuple = ()
    different_from: tuple = ()
    start_after: float = 0
    time_limit: float | None = None
    milestone: bool = False
    approved_at: float | None = None
    finished_at: float | None = None
    status: str = "pending"
    #: The id of each task waited for, and whether a spawn made the edge.
    edges: dict = field(default_factory=dict)
    parts: list = field(default_factory=list)
    attempts: int = 0
    retries: int = 0
    reclaims: int = 0
    not_before: float = 0
    parent: str | None = None
    #: Its setbacks in a row, and how many steps it had recorded when they were last counted.
    give_backs: int = 0
    outages: int = 0
    own_outages: int = 0
    outage_since: float | None = None
    steps_counted: int = 0
    #: The room that it waits for.
    wanted: Amounts | None = None
    #: Its live run.
    run: Run | None = None
    rounds: int = 0
    #: Its attempts when it was last reopened.
    reopened_after: int | None = None
    #: The providers that have sent it back, and may not redo it.
    reviewers: frozenset = frozenset()
    #: The text of its unanswered question, and the attempt that asked.
    question: tuple | None = None
    answers: dict = field(default_factory=dict)
    #: What its list said of it, when that was last applied.
    listed: dict | None = None
    #: What its list said of it last, applied or not.
    seen: dict | None = None
    #: "listed", "ticked", "ticked while running", "removed" or "unlisted".
    listing: str = "unlisted"

    def forget_setbacks(self):
        self.give_backs = self.outages = self.own_outages = 0
        self.outage_since = None

    def start_afresh(self):
        self.retries = self.reclaims = self.rounds = 0
        self.wanted = None
        self.forget_setbacks()

    def child(self, id, *more):
        names = ("providers", "requires", "time_limit", *more)
        return Task(self.plan, id, id, parent=self.id, **{n: getattr(self, n) for n in names})

    @property
    def gated(self):
        return self.requires_approval and self.approved_at is None

    @property
    def stands_for_others(self):
        return self.milestone and self.status != "skipped"

    @property
    def is_reached_milestone(self):
        return self.milestone and self.status == "done"


@dataclass
class Claim:
    task: str
    worker: str
    hold: Amounts
    deadline: float
    attempt: int
    #: The run that its spend counts for.
    run: Run | None
    began_at: float
    outcome: str | None = None
    question: str | None = None
    ended_at: float | None = None


@dataclass
class Worker:
    provider: str
    capabilities: tuple
    beat: float
    alive: bool = True
    pid: int | None = None
    #: The task that `workers.set_task` gave it to show.
    assigned: str | None = None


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
    #: For each provider, when an outage last paused it, and how many had in a row.
    outages: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)
    #: The cap of each scope.
    budgets: dict = field(default_factory=dict)
    charges: list = field(default_factory=list)
    #: Every run there has been, with the id of its task.
    runs: dict = field(default_factory=dict)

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

    def spender(self, claim):
        return self.workers[claim.worker].provider, self.tasks[claim.task].plan

    def used(self, scope):
        holds = [claim.hold for claim in self.live() if scope.covers(*self.spender(claim))]
        return money.spent(scope, self.charges, self.now), money.total(holds)

    def left(self, provider, plan):
        """The name and the rest of each limit that covers such work."""
        for scope, cap in self.budgets.items():
            if scope.covers(provider, plan):
                yield from money.left(cap, money.total(self.used(scope))).items()

    def can_afford(self, provider, plan, hold):
        rests = self.left(provider, plan)
        return all(rest > 0 and getattr(hold, name) <= rest for name, rest in rests)

    def work_behind(self, ids):
        found = set(ids)
        for task in (self.tasks[id] for id in ids):
            found |= self.work_behind(task.edges if task.stands_for_others else task.parts)
        return found

    def authors(self, ids):
        work = self.work_behind(ids)
        return {
            self.workers[claim.worker].provider
            for claim in self.claims
            if claim.task in work and claim.outcome == "completed"
            if claim.attempt > (self.tasks[claim.task].reopened_after or 0)
        }

    def fits(self, worker, task):
        return (
            set(task.requires) <= set(worker.capabilities)
            and worker.provider in (task.providers or [worker.provider])
            and worker.provider not in self.authors(task.different_from) | task.reviewers
        )

    def is_full(self, provider):
        theirs = [c for c in self.live() if self.workers[c.worker].provider == provider]
        return len(theirs) >= self.limits.get(provider, math.inf)

    def claimable(self, worker, hold):
        if self.pauses.get(worker.provider, 0) > self.now or self.is_full(worker.provider):
            return []
        held = [path for claim in self.live() for path in self.tasks[claim.task].resources]
        return [
            task
            for task in self.ready()
            if self.plans[task.plan] == "active"
            and max(task.not_before, task.start_after) <= self.now
            and self.fits(worker, task)
            and self.can_afford(worker.provider, task.plan, hold)
            and (task.wanted is None or self.can_afford(worker.provider, task.plan, task.wanted))
            and not any(overlap(path, other) for path in task.resources for other in held)
        ]

    def ended_since(self, provider, time, outcome):
        theirs = (c for c in self.claims if self.workers[c.worker].provider == provider)
        return sum(claim.outcome == outcome and claim.ended_at > time for claim in theirs)

    def lateness(self, provider, task):
        """A task that has met the provider's outage goes last, until two others have succeeded."""
        last = next((claim for claim in reversed(self.claims) if claim.task == task.id), None)
        if last is None or (last.outcome, self.workers[last.worker].provider) != (DOWN, provider):
            return 0
        return task.outages if self.ended_since(provider, last.ended_at, "completed") < 2 else 0

    def reaches(self, id, goal):
        return id == goal or any(self.reaches(target, goal) for target in self.tasks[id].edges)

    # Graphs

    def add(self, task, depends_on=()):
        self.tasks[task.id] = task
        self.open(task)
        for target in (*depends_on, *task.different_from):
            self.link(task, target)
        self.settle_milestones()

    def open(self, task):
        task.approved_at = task.finished_at = None
        task.status = GATED if task.gated else "pending"

    def settle_milestones(self):
        for task in (task for task in self.tasks.values() if task.milestone):
            if task.status == "done" and self.unmet(task):
                self.open(task)
                self.settle_milestones()
            elif task.status in ("pending", "ready") and not self.unmet(task):
                task.status, task.finished_at = "done", self.now
                self.settle_milestones()

    def link(self, task, target, soft=False):
        require(not self.reaches(target, task.id), "DependencyCycle")
        task.edges[target] = soft and task.edges.get(target, True)
        for part in self.tasks[target].parts:
            self.link(task, part, soft)

    def add_dependency(self, id, target):
        task = self.tasks[id]
        if task.status in RUNNING_OR_SUCCEEDED and not task.is_reached_milestone:
            require(target in task.edges, "InvalidState")
        else:
            self.link(task, target)
            self.settle_milestones()

    # Claims

    def beat(self, worker_id):
        require(self.workers[worker_id].alive, "WorkerLost")
        self.workers[worker_id].beat = self.now

    def claim(self, worker_id, limit, hold, plan=None, only=None, time_limit=None):
        self.beat(worker_id)
        got, self.workers[worker_id].assigned = [], None
        for _ in range(limit):
            offered = self.claimable(self.workers[worker_id], hold)
            wanted = [t for t in offered if plan in (None, t.plan) and only in (None, t.id)]
            require(wanted or not only, "InvalidState")
            wanted.sort(key=lambda task: self.lateness(self.workers[worker_id].provider, task))
            for task in wanted[:1]:
                task.wanted = None
                task.status, task.attempts = "running", task.attempts + 1
                deadline = self.now + min(task.time_limit or math.inf, time_limit or math.inf)
                claim = Claim(task.id, worker_id, hold, deadline, task.attempts, task.run, self.now)
                self.claims.append(claim)
                got.append(task.id)
        return got

    def held(self, number):
        require(self.claims[number].outcome is None, "ClaimLost")
        return self.tasks[self.claims[number].task]

    def end(self, number, outcome, status, delay=0):
        if self.claims[number].outcome != outcome:
            self.move(self.held(number), status, delay)
            self.claims[number].outcome, self.claims[number].ended_at = outcome, self.now

    def note_progress(self, task):
        steps = (s for run, id in self.runs.items() if id == task.id for s in run.steps.values())
        before, task.steps_counted = task.steps_counted, sum(s.status == "completed" for s in steps)
        if task.steps_counted > before:
            task.forget_setbacks()
        return task.steps_counted > before

    def give_back(self, number, outcome):
        if self.claims[number].outcome != outcome:
            task = self.held(number)
            task.give_backs = 0 if self.note_progress(task) else task.give_backs + 1
            if task.give_backs == 10:
                task.forget_setbacks()
                self.end(number, outcome, "blocked")
            else:
                delay = 2 * 2 ** (task.give_backs - 3) if task.give_backs >= 3 else 0
                self.end(number, outcome, "pending", delay)

    def meet_outage(self, number, length):
        task, (provider, _) = self.held(number), self.spender(self.claims[number])
        self.note_progress(task)
        others, end = [], self.pauses.get(provider, 0)
        if task.outages:
            *_, last, _ = (claim for claim in self.claims if claim.task == task.id)
            others = sorted(
                (c.ended_at, c.outcome != DOWN)
                for c in self.claims
                if self.spender(c)[0] == provider and (c.ended_at or 0) > last.ended_at
                if c.outcome == DOWN or (c.outcome == "completed" and c.began_at >= last.ended_at)
            )
        succeeded = [has_succeeded for _, has_succeeded in others]
        was_alone = succeeded[0] if others else task.own_outages >= 2
        task.own_outages = task.own_outages + 1 if was_alone and end <= self.now else 0
        task.outages += 1
        if task.own_outages >= 2:
            self.fail(number, resume=False, delay=0)
            return
        if not task.own_outages and (end <= self.now or (length and self.now + length >= end + 5)):
            since, earlier = self.outages.get(provider, (0, 0))
            earlier = 0 if self.ended_since(provider, since, "completed") else earlier
            least = min(5 * 2**earlier, 1800) if earlier or not length else 0
            self.pauses[provider] = self.now + max(length or 0, least)
            self.outages[provider] = (self.now, earlier + 1)
        began = None if any(succeeded) else task.outage_since
        task.outage_since = None if length else began or self.now
        has_lasted_a_day = not length and self.now - task.outage_since >= money.DAY
        self.end(number, DOWN, "blocked" if has_lasted_a_day else "pending")

    def run_out_of_room(self, number, wanted):
        task, claim = self.held(number), self.claims[number]
        if self.passes_cap_of_run(task.run, wanted):
            self.end(number, "blocked", "blocked")
            return
        claim.hold = Amounts()
        if self.can_afford(*self.spender(claim), wanted):
            self.give_back(number, "released")
        else:
            task.wanted = wanted
            self.end(number, "over_budget", "pending")

    def move(self, task, status, delay=0):
        self.set_status(task, status, delay)
        self.settle_milestones()

    def set_status(self, task, status, delay=0):
        task.status = GATED if status == "pending" and task.gated else status
        task.not_before, task.finished_at = self.now + delay, None
        if status in SETTLED:
            task.run, task.finished_at = None, self.now
        if task.listing == "removed":
            task.listing = "unlisted"

    def beat_holder(self, number):
        """Returns False if the claim is overdue, and so has ended instead."""
        self.held(number)
        if self.claims[number].deadline < self.now:
            self.take_back([self.claims[number]], "timed_out")
            return False
        self.beat(self.claims[number].worker)
        return True

    def complete(self, *numbers):
        before = {task.id for task in self.ready()}
        for number in numbers:
            self.end(number, "completed", "done")
        made_ready = {task.id for task in self.ready()} - before
        return [id for id in self.tasks if id in made_ready]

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
        require(self.depth_of_parts(whole) < 2, "DepthExceeded")
        part = whole.child(id, "different_from", "resources", "priority")
        part.requires_approval, part.reviewers = whole.gated, whole.reviewers
        self.add(part)
        part.requires_approval, part.approved_at = whole.requires_approval, whole.approved_at
        whole.parts.append(id)
        for task in self.tasks.values():
            if whole.id in task.edges:
                self.link(task, id, task.edges[whole.id])
        self.end(number, "decomposed", "decomposed")

    def depth_of_parts(self, task):
        if (parent := self.tasks.get(task.parent)) is None:
            return 0
        return self.depth_of_parts(parent) + (task.id in parent.parts)

    def spawn(self, number, new_ids, others):
        task = self.held(number)
        for id in new_ids:
            self.add(task.child(id))
        for target in (*new_ids, *others):
            self.link(task, target, soft=True)
        if self.unmet(task):
            task.give_backs = 0
            self.end(number, "spawned", "pending")
        else:
            self.give_back(number, "spawned")

    # Operators

    def approve(self, id):
        task = self.tasks[id]
        if task.status != GATED:
            require(not task.gated or task.status in RUNNING_OR_SUCCEEDED, "InvalidState")
            return False
        task.approved_at = self.now
        self.move(task, "ready")
        return True

    def skip(self, id):
        task = self.tasks[id]
        require(task.status not in ("running", "done", "decomposed"), "InvalidState")
        if task.status != "skipped":
            self.move(task, "skipped")

    def descendants(self, id):
        children = [task.id for task in self.tasks.values() if task.parent == id]
        return {*children, *(each for child in children for each in self.descendants(child))}

    def cancel(self, id, cascade=False):
        children = sorted(c for c in self.descendants(id) if self.tasks[c].status not in SETTLED)
        ids = [id] * (self.tasks[id].status not in SUCCEEDED) + children * cascade
        require(ids, "InvalidState")
        for each in ids:
            self.interrupt(each, "cancelled")
            self.move(self.tasks[each], "cancelled")
        return children

    def interrupt(self, id, outcome):
        for claim in (claim for claim in self.live() if claim.task == id):
            claim.outcome, claim.ended_at = outcome, self.now

    def has_started_dependant(self, id):
        for other in (each for each in self.tasks.values() if id in each.edges):
            still_waits = other.edges[id] and other.status == "pending"
            if other.attempts and not still_waits:
                return True
            if other.is_reached_milestone and self.has_started_dependant(other.id):
                return True
        return False

    def requeue(self, id):
        task = self.tasks[id]
        require(task.status in ("blocked", "failed", "cancelled", "skipped"), "InvalidState")
        if task.status == "skipped":
            require(not self.has_started_dependant(id), "InvalidState")
        task.start_afresh()
        task.question = None
        self.move(task, "pending")

    def take_back(self, claims, outcome, max_reclaims=1):
        is_charged = outcome != "reclaimed"
        for claim in claims:
            task, claim.outcome, claim.ended_at = self.tasks[claim.task], outcome, self.now
            task.reclaims += is_charged
            self.move(task, "blocked" if is_charged and task.reclaims > max_reclaims else "pending")
        return len(claims)

    def end_worker(self, worker_id, outcome, max_reclaims=1):
        self.workers[worker_id].alive, self.workers[worker_id].assigned = False, None
        claims = [claim for claim in self.live() if claim.worker == worker_id]
        return self.take_back(claims, outcome, max_reclaims)

    def pause(self, provider, seconds):
        if self.now + seconds > self.pauses.get(provider, 0):
            self.pauses[provider] = self.now + seconds
            self.outages.pop(provider, None)

    def resume(self, provider):
        self.outages.pop(provider, None)
        return self.pauses.pop(provider, 0) > self.now

    def reap(self):
        overdue = self.take_back([c for c in self.live() if c.deadline < self.now], "timed_out")
        stale = [id for id, each in self.workers.items() if self.now - each.beat > STALE_AFTER]
        return overdue + sum(self.end_worker(id, "reaped") for id in stale)

    # Money and the ledger

    def spend(self, number, amounts, key):
        claim = self.claims[number]
        if key is None or all(charge.key != key for charge in self.charges):
            charge = Charge(*self.spender(claim), amounts, self.now, key, claim, claim.run)
            self.charges.append(charge)
            claim.hold = claim.hold.beyond(amounts)

    def cost(self, run):
        return sum(charge.amounts.usd for charge in self.charges if charge.run is run)

    def passes_cap_of_run(self, run, hold):
        is_capped = hold.usd and run and run.max_cost is not None
        return is_capped and self.cost(run) + hold.usd > run.max_cost

    def reserve(self, number, hold):
        run, claim = self.held(number).run, self.claims[number]
        require(not self.passes_cap_of_run(run, hold), "BudgetExceeded")
        more = hold.beyond(claim.hold)
        for name, rest in self.left(*self.spender(claim)):
            require(getattr(more, name) <= max(rest, 0), "BudgetExceeded")
        claim.hold = hold

    def start_run(self, number, id, max_cost):
        task, claim = self.held(number), self.claims[number]
        if created := task.run is None:
            task.run = claim.run = Run(id)
            self.runs[task.run] = task.id
            for charge in self.charges:
                if charge.claim is claim and charge.run is None:
                    charge.run = task.run
        if max_cost is not None:
            task.run.max_cost = max_cost
        return created, task.run.id, task.run.outputs

    def run_of(self, number):
        require(self.held(number).run, "InvalidState")
        return self.held(number).run

    def is_live(self, run):
        return self.tasks[self.runs[run]].run is run

    def finish_run(self, number):
        self.run_of(number)
        self.held(number).run = None

    def compact(self, id):
        (run,) = (run for run in self.runs if run.id == id)
        require(not self.is_live(run), "InvalidState")
        emptied, run.compacted = 0 if run.compacted else len(run.frames), True
        return emptied
