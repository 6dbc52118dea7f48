"""The manual's diagrams, and its table of transitions, say what the code does."""

import re
from contextlib import suppress
from itertools import product

import pytest

from planstore import ClaimLost, InvalidState, Store, TaskSpec, TaskStatus
from planstore.models import Base
from planstore.testing import FakeClock

from support.commands import ROOT
from support.pages import blocks, quoted, table
from support.watching import outcomes_by_token

TASKS_PAGE = ROOT / "docs/tasks.md"


def lines_of_diagram(page):
    (diagram,) = blocks(page, "mermaid")
    lines = [line.strip() for line in diagram.splitlines()[1:]]
    return [line for line in lines if not line.startswith("direction ")]


def test_the_diagram_has_every_table_and_foreign_key():
    drawn_tables, drawn_keys = set(), []
    for line in lines_of_diagram(ROOT / "docs/models.md"):
        if key := re.fullmatch(r'(\w+) \|([|o])--o\{ (\w+) : "?([\w, ]+)"?', line):
            parent, end, child, columns = key.groups()
            drawn_tables |= {parent, child}
            drawn_keys.append((child, columns.split(", "), parent, end == "o"))
        else:
            drawn_tables.add(line)

    names = {each: each.name.removeprefix("planstore_") for each in Base.metadata.tables.values()}
    keys = [
        (name, key.column_keys, names[key.referred_table], any(c.nullable for c in key.columns))
        for each, name in names.items()
        for key in each.foreign_key_constraints
    ]
    assert drawn_tables == set(names.values())
    assert sorted(drawn_keys) == sorted(keys)


PARTS = [TaskSpec("part", "A part")]
#: The arguments with which to try each call: one set for each status that it can lead to.
CLAIMING = {"next": [{}], "batch": [{"limit": 1}], "take": [{"task_id": "t"}]}
REPORTS = {
    "complete": [{}],
    "complete_many": [{}],
    "fail": [{"reason": "Why", "max_retries": n} for n in (0, 1)],
    "release": [{}],
    "spawn": [{"tasks": PARTS}],
    "send_back": [{"task_ids": ["earlier"], "note": "Why", "max_rounds": n} for n in (0, 1)],
    "block": [{"reason": "Why"}],
    "ask": [{"question": "Which?"}],
    "decompose": [{"tasks": PARTS}],
}
TRIALS = {
    **{f"claims.{name}": trials for name, trials in (CLAIMING | REPORTS).items()},
    **{f"tasks.{name}": [{}] for name in ("approve", "skip", "cancel", "requeue", "reopen")},
    "tasks.block": [{"reason": "Why"}],
    "tasks.answer": [{"text": "That one"}],
    "workers.reap": [{"max_reclaims": n} for n in (0, 1)],
    "workers.reclaim": [{}],
}
#: The calls that bring a new task to each status.
WAY_TO = {
    "pending": [],
    "ready_pending_approval": [],
    "ready": ["tasks.approve"],
    "skipped": ["tasks.skip"],
    "cancelled": ["tasks.cancel"],
    "running": ["claims.next"],
    "blocked": ["claims.next", "claims.ask"],
    "done": ["claims.next", "claims.complete"],
    "failed": ["claims.next", "claims.fail"],
    "decomposed": ["claims.next", "claims.decompose"],
}


class Scene:
    """A new plan, whose task "t" has been brought to a status by the store's own calls."""

    def __init__(self, store, clock, status):
        self.store, self.clock = store, clock
        is_gated = status in ("ready", "ready_pending_approval")
        tasks = [
            TaskSpec("earlier", "Earlier work", done=True),
            TaskSpec("t", "The task", depends_on=["earlier"], requires_approval=is_gated),
        ]
        self.plan = store.plans.create(store.projects.create("P"), "p", "P", tasks=tasks)
        self.worker = store.workers.create(store.sessions.create("supervisor").id, "claude")
        for call in WAY_TO[status]:
            self.call(call, TRIALS[call][0])
        assert self.status() == status

    def status(self):
        return self.store.tasks.get(self.plan, "t").status

    def call(self, call, options):
        noun, verb = call.split(".")
        method = getattr(getattr(self.store, noun), verb)
        if noun == "tasks":
            method(self.plan, "t", **options)
        elif verb in CLAIMING:
            method(self.worker, self.plan, **options)
        elif verb in REPORTS:
            for claim in list(outcomes_by_token(self.store, self.plan.id, "t"))[-1:]:
                method([claim] if verb == "complete_many" else claim, **options)
        elif verb == "reap":
            self.clock.advance(hours=1)
            method(**options)
        else:
            method(self.worker)


@pytest.fixture(scope="module")
def transitions():
    """Each (call, before, after) that comes of trying every call on a task of every status."""
    seen, clock = set(), FakeClock()
    with Store.open(":memory:", clock=clock) as store:
        for before, (call, trials) in product(TaskStatus, TRIALS.items()):
            for options in trials:
                scene = Scene(store, clock, before)
                with suppress(InvalidState, ClaimLost):
                    scene.call(call, options)
                if (after := scene.status()) != before:
                    seen.add((call, before, after))
    return seen


def test_the_table_has_every_transition_and_no_other(transitions):
    listed = {
        transition
        for calls, before, after in table(TASKS_PAGE, "Call")
        for transition in product(quoted(calls), before.split(", "), after.split(", "))
    }
    assert listed == transitions


def test_the_diagram_has_every_status_and_only_real_transitions(transitions):
    starts, drawn = set(), set()
    for line in lines_of_diagram(TASKS_PAGE):
        before, after, calls = re.fullmatch(r"(\S+) --> (\w+)(?:: (.+))?", line).groups()
        if before == "[*]":
            starts.add(after)
        else:
            drawn |= {(call.split(".")[-1], before, after) for call in calls.split(", ")}

    assert starts == {status for status, calls in WAY_TO.items() if not calls}
    assert starts | {after for _, _, after in drawn} == set(TaskStatus)
    assert drawn <= {(call.split(".")[1], before, after) for call, before, after in transitions}
