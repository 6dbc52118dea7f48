"""Holds a drained store against its own log, and against what the journal says it acknowledged."""

from collections import Counter, defaultdict

from sqlalchemy import select

from planstore.models import Claim, Spend

from support.soak.programs import LIMIT_OF_CODEX, STEPS, TASKS_IN_PLAN, TOKENS
from support.watching import all_events

ENDS_A_CLAIM = {
    "worker.completed": "done",
    "task.blocked": "blocked",
    **dict.fromkeys(["task.failed", "task.released", "task.reclaimed"], "pending"),
}


class Audit:
    """Tasks are keyed by plan and id. A task's round is how often it has started afresh."""

    def __init__(self, store):
        self.store, self.events = store, all_events(store)
        self.tasks, self.needs = {}, {}
        for plan in store.plans.list():
            self.tasks |= {(plan.id, task.id): task for task in store.tasks.list(plan)}
            for id, targets in store.tasks.dependencies(plan).items():
                self.needs[plan.id, id] = [(plan.id, target) for target in targets]
        self.attempts = {key: store.tasks.attempts(*key) for key in self.tasks}
        #: For each task, the round of each of its attempts.
        self.rounds = defaultdict(list)

    def replay_the_log(self):
        """No task starts early, twice at once, past a limit, or again unless it was reopened."""
        status, reopenings, running = dict.fromkeys(self.tasks, "pending"), Counter(), {}
        for event in self.events:
            key = (event.plan_id, event.task_id)
            if event.kind == "task.claimed":
                assert status[key] == "pending", event
                assert all(status[other] == "done" for other in self.needs[key]), event
                provider = self.attempts[key][len(self.rounds[key])].provider
                status[key], running[key] = "running", provider
                self.rounds[key].append(reopenings[key])
                self.check_limits(key, running)
            elif event.kind in ENDS_A_CLAIM:
                assert running.pop(key, None), event
                status[key] = ENDS_A_CLAIM[event.kind]
            elif event.kind == "task.requeued":
                assert status[key] == "blocked", event
                status[key] = "pending"
            elif event.kind == "task.reopened":
                running.pop(key, None)
                status[key] = "pending"
                reopenings[key] += 1
            elif event.kind == "run.finished" and (
                status[key] == "blocked" or event.payload["outcome"] == "edited"
            ):
                reopenings[key] += 1  # A cascade has a blocked dependant start afresh too.
        for key, task in self.tasks.items():
            assert (task.status, status[key]) == ("done", "done")
            assert task.attempts == len(self.rounds[key]) == len(self.attempts[key])

    def check_limits(self, key, running):
        task = self.tasks[key]
        assert running[key] in (task.providers or [running[key]])
        assert Counter(running.values())["codex"] <= LIMIT_OF_CODEX
        held = [path for each in running for path in self.tasks[each].resources]
        assert len(held) == len(set(held)), running

    def check_steps(self, entries):
        """A step has one result in a round, and no later attempt in that round runs it again."""
        recorded_by = {}
        for plan, id, attempt, name, result in entries["recorded"]:
            step = (plan, id, self.rounds[plan, id][attempt - 1], name)
            assert recorded_by.setdefault(step, result) == result
        for plan, id, attempt, name in entries["ran"]:
            step = (plan, id, self.rounds[plan, id][attempt - 1], name)
            assert attempt <= recorded_by.get(step, attempt)
        stored = {}
        for key, task in self.tasks.items():
            for run in self.store.runs.list(*key):
                for step in self.store.steps.list(run.id):
                    if step.status == "completed":
                        where = (*key, self.rounds[key][step.output - 1], step.step_id)
                        assert where not in stored
                        stored[where] = step.output
            last_round = self.rounds[key][-1]
            assert task.evidence == {name: stored[*key, last_round, name] for name in STEPS}
        assert recorded_by.items() <= stored.items()

    def check_charges(self, entries):
        """An id alone proves nothing: SQLite gives one that was rolled back to the next row."""
        charges = select(Spend.plan_id, Spend.task_id, Claim.attempt, Spend.id)
        with self.store.orm() as session:
            stored = session.execute(charges.join(Claim, Claim.pk == Spend.claim_pk)).all()
        assert len({charge[:3] for charge in stored}) == len(stored)
        assert set(map(tuple, entries["charged"])) <= set(map(tuple, stored))
        (budget,) = self.store.budgets.list(*self.store.projects.list())
        assert (budget.spent_tokens, budget.held_tokens) == (TOKENS * len(stored), 0)

    def check_reports_and_edits(self, entries):
        for plan, id, attempt in entries["completed"]:
            assert self.attempts[plan, id][attempt - 1].outcome == "completed"
        sizes = Counter(plan for plan, _ in self.tasks)
        assert set(sizes.values()) == {TASKS_IN_PLAN}
        assert {plan for (plan,) in entries["created"]} <= sizes.keys()
        logged = Counter((e.kind, e.plan_id, e.task_id, e.actor) for e in self.events)
        for plan, id, mark in entries["edited"]:
            assert logged["task.updated", plan, id, mark] == 1
            assert mark in self.tasks[plan, id].labels
        for plan, id, mark in entries["reopened"]:
            assert logged["task.reopened", plan, id, mark] == 1


def audit(store, entries):
    """Returns how many events there are of each kind."""
    found = Audit(store)
    found.replay_the_log()
    found.check_steps(entries)
    found.check_charges(entries)
    found.check_reports_and_edits(entries)
    assert store.check() == []
    return Counter(event.kind for event in found.events)
