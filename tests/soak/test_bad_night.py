"""A bad night, with real processes and no option set but a budget. SOAK_NIGHTS adds long ones."""

import os
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from planstore import JobCounts, Store
from planstore.core.claims import causes, holds
from planstore.core.spend import budget_usage
from planstore.core.spend.amounts import Amounts

from support.soak import night as nights
from support.soak.night import DEAR_STEP, Night, kind_of
from support.watching import all_events

LONG_NIGHTS = int(os.environ.get("SOAK_NIGHTS", 0))
KINDS = (*nights.HEALTHY, *nights.BROKEN)
#: It only keeps a night that never ends from hanging the test.
LONGEST = 900 if LONG_NIGHTS else 170


def live_through(url, folder, seed, size, kinds):
    with Store.open(url) as store:
        night = Night(store, url, folder, seed, size, kinds)
        try:
            pass_time(night, lambda: has_stalled(night), night.meddle)
            audit_the_stall(night)
            pass_time(night, lambda: False, lambda: night.clear_the_way(store.attention()))
            assert all(isinstance(each.result(), JobCounts) for each in night.supervisors.values())
        finally:
            for supervisor in night.supervisors.values():
                supervisor.kill()
            for orphan in store.workers.orphans():
                with suppress(psutil.Error):
                    psutil.Process(orphan.pid).kill()
        audit_the_morning(night)
        events = Counter(event.kind for event in all_events(store))
        print("Tasks:", dict(Counter(str(task.status) for task in store.tasks.list(night.plan))))
        print("Events:", dict(events))
        assert night.refused_syncs
        assert events.keys() >= {
            "provider.paused",
            "worker.crashed",
            "task.timed_out",
            "plan.synced",
        }


def pass_time(night, is_over, act):
    deadline = time.monotonic() + LONGEST
    while night.keep_supervisors() and not is_over():
        assert time.monotonic() < deadline, f"the night does not end: {night.store.attention()}"
        audit_at_any_time(night)
        act()
        time.sleep(0.5)


def has_stalled(night):
    with night.store.snapshot() as moment:
        kinds = {item.kind for item in moment.attention()}
        return "over_budget" in kinds and not moment.plans.progress(night.plan).running


def audit_at_any_time(night):
    assert not list(night.folder.glob("*.shared")), "two agents have shared a path"
    (budget,) = night.store.budgets.list(night.plan.project_id)
    assert budget.spent_usd < budget.usd + len(night.supervisors) * DEAR_STEP, "it has overspent"
    for task in night.store.tasks.list(night.plan):
        if kind_of(task) in nights.HEALTHY:
            assert task.status not in ("failed", "blocked"), f"a healthy task is lost: {task}"
        if kind_of(task) == "works":
            assert not task.retry_count, f"a healthy task is blamed: {task}"


def audit_the_stall(night):
    audit_at_any_time(night)
    assert night.store.tasks.get(night.plan, "ship").attempts == 0
    reasons = {why.reason for why in night.store.plans.explain(night.plan).values()}
    assert "claimable" not in reasons


def audit_the_morning(night):
    store, plan = night.store, night.plan
    audit_at_any_time(night)
    assert store.check() == []
    listed = {item.task_id for item in store.attention()}
    for id, why in store.plans.explain(plan).items():
        was_cancelled = (
            why.reason == "cancelled" and kind_of(store.tasks.get(plan, id)) == "overspends"
        )
        cause = why.task_ids[0] if why.reason == "unreachable" else id
        assert was_cancelled or cause in listed, f"{id} {why}, and nothing says so"

    tasks = store.tasks.list(plan)
    done = [task for task in tasks if task.status == "done"]
    assert [task.id for task in done if task.evidence != task.description] == []
    assert sum(task.id.startswith("added") for task in done) == 20
    assert sum(task.status == "decomposed" for task in tasks) == 8
    for task in tasks:
        if kind_of(task).startswith("gives up"):
            attempts = store.tasks.attempts(plan, task.id)[:10]
            released = [pair for pair in pairwise(attempts) if pair[0].outcome == "released"]
            assert all((b.claimed_at - a.ended_at).seconds >= 1 for a, b in released[2:])
        if kind_of(task) == "gives up":
            assert (task.status, task.attempts) == ("blocked", 10)


@pytest.mark.parametrize(
    ("seed", "size", "kinds"),
    [
        pytest.param(0, 36, KINDS, marks=pytest.mark.long, id="short"),
        *((seed, 400, KINDS + nights.SLOW) for seed in range(1, LONG_NIGHTS + 1)),
    ],
)
def test_a_bad_night(url, tmp_path, seed, size, kinds):
    live_through(url, tmp_path, seed, size, kinds)


#: For each rule, what then goes wrong, and the arguments of `setattr` that break it.
SABOTAGE = {
    "holds": ("shared a path", holds, "hold", lambda *_: None),
    "budgets": ("overspent", budget_usage, "spent_now", lambda *_: Amounts()),
    "outages": ("healthy task", causes, "of", lambda error: None),
}


@pytest.mark.long
@pytest.mark.sqlite
@pytest.mark.parametrize("rule", SABOTAGE)
def test_it_fails_without_a_rule(url, tmp_path, monkeypatch, rule):
    symptom, *broken = SABOTAGE[rule]
    monkeypatch.setattr(*broken)
    with pytest.raises(AssertionError, match=symptom):
        live_through(url, tmp_path, 0, 36, KINDS)
