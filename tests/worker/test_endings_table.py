"""Each row of the manual's table of endings says what the store does."""

import re
from contextlib import suppress
from unittest.mock import patch

import pytest

from planstore import ProviderUnavailable, Store, StoreUnavailable, TaskSpec
from planstore.core.claims import outcomes
from planstore.worker.reports import Loss

from support.commands import ROOT

PAGE = (ROOT / "docs/setbacks.md").read_text().partition("## How an attempt ends")[2]
LINES = re.findall(r"^\| (.*) \|$", PAGE.partition("\n## ")[0], re.MULTILINE)[1:]
ROWS = {when: cells for when, *cells in (line.split(" | ") for line in LINES)}


def throw(error):
    raise error


def overrun(store, job, worker):
    store.clock.advance(minutes=2)
    store.workers.reap()


def ask_past_limit(store, job, worker):
    store.claims.ask(
        job.claim, "Which?", wait=60, while_waiting=lambda: overrun(store, job, worker)
    )


def be_held_up(store, job, worker):
    job._calls.slot.lose(Loss(is_stores_fault=True))


def use_up_budget(store, job, worker):
    store.budgets.set(job.task.project_id, usd=0)
    job.step("next", dict)


def pass_cap_of_run(store, job, worker):
    store.runs.start(job.claim, max_cost_usd=1)
    store.budgets.reserve(job.claim, usd=2)


def return_too_much(store, job, worker):
    patch.object(outcomes, "complete", side_effect=StoreUnavailable("the disk is full")).start()
    return "x" * 100_000


WAYS = {
    "It is completed": lambda s, job, w: None,
    "It fails": lambda s, job, w: throw(ValueError()),
    "A job overruns its time limit": overrun,
    "The time limit passes while a question is open": ask_past_limit,
    "Its provider is unavailable": lambda s, job, w: throw(ProviderUnavailable("down")),
    "A budget has no room": use_up_budget,
    "The `max_cost_usd` of `runs.start` has no room": pass_cap_of_run,
    "It is released, or its MCP client disconnects": lambda s, job, w: s.claims.release(job.claim),
    "The handler's own call finds the store unavailable": lambda *_: throw(StoreUnavailable()),
    "A job overruns, having waited for the store for a tenth of its time": be_held_up,
    "It spawns, with nothing to wait for": lambda s, job, w: s.claims.spawn(
        job.claim, depends_on=["first"]
    ),
    "It is released with `retry_in`": lambda s, job, w: s.claims.release(job.claim, retry_in=9),
    "Its loop is interrupted": lambda s, job, w: throw(KeyboardInterrupt()),
    "It spawns": lambda s, job, w: s.claims.spawn(job.claim, [TaskSpec("new", "New")]),
    "It is decomposed": lambda s, job, w: s.claims.decompose(job.claim, [TaskSpec("new", "New")]),
    "It sends work back": lambda s, job, w: s.claims.send_back(job.claim, ["first"], "No"),
    "It is blocked, or asks and gets no answer": lambda s, job, w: s.claims.ask(job.claim, "Why?"),
    "The store takes other writes, but not its large result": return_too_much,
    "Its worker dies or goes silent": lambda s, job, w: (s.clock.advance(1), s.workers.reap(0)),
    "Its worker leaves, or is reclaimed": lambda s, job, w: s.workers.reclaim(w),
    "It is cancelled": lambda s, job, w: s.tasks.cancel(job.task.plan_id, "task"),
    "A dependency is reopened with `cascade`": lambda s, job, w: s.tasks.reopen(
        job.task.plan_id, "first", cascade=True
    ),
}
BY_HAND = "Another claim overruns"


@pytest.fixture
def store(url, clock):
    with Store.open(url, clock=clock) as store:
        store.clock = clock
        yield store
        patch.stopall()
        assert store.check() == []


@pytest.mark.parametrize("when", ROWS)
def test_it_ends_as_the_manual_says(store, plan_of, when):
    plan = plan_of(
        TaskSpec("first", "Done", done=True),
        TaskSpec("task", "Work", depends_on=["first"], time_limit=60),
    )

    def handler(job):
        job.step("paid", dict)
        worker.stop()
        return WAYS[when](store, job, worker)

    with suppress(KeyboardInterrupt), store.workers.attach("claude", stale_after=999) as worker:
        if when == BY_HAND:
            store.runs.start(store.claims.next(worker))
            overrun(store, None, worker)
        else:
            worker.run(handler, plan)

    outcome, uses_retry, keeps_steps, *_ = ROWS[when]
    (attempt,) = store.tasks.attempts(plan, "task")
    assert outcome.startswith(f"`{attempt.outcome}`")
    assert store.tasks.get(plan, "task").retry_count == (uses_retry == "Yes")
    assert len(store.runs.interrupted(plan.project_id)) == (keeps_steps == "Yes")


def test_every_way_has_its_row():
    assert ROWS.keys() == {*WAYS, BY_HAND}
