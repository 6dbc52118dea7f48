"""Plans, their progress, and the store's counts."""

from decimal import Decimal

import pytest

from planstore import (
    ClaimLost,
    DuplicateSlug,
    InvalidInput,
    InvalidState,
    PlanNotFound,
    StatusCounts,
    Store,
    TaskSpec,
)
from planstore.testing import ClaimFactory, MessageFactory, PlanFactory, ProjectFactory, TaskFactory

from support.processes import race
from support.watching import all_events, ids


def test_a_plan_comes_back_as_it_was_created(store, clock):
    project = ProjectFactory()
    plan = store.plans.create(project.id, "ship", "Ship", source_markdown="# Ship", tags=["q4"])

    assert (plan.status, plan.tags, plan.created_at) == ("draft", ("q4",), clock())
    assert store.plans.get(plan.id) == store.plans.find(project.id, "ship") == plan
    assert store.plans.find(project.id, "other") is None
    assert store.plans.create(ProjectFactory().id, "ship", "Ship").id != plan.id


def test_of_racing_creators_one_gets_the_slug(store, url):
    project = ProjectFactory()

    def create(_, go):
        with Store.open(url) as mine:
            go()
            try:
                return mine.plans.create(project.id, "ship", "Ship").slug
            except DuplicateSlug:
                return "taken"

    assert sorted(race(4, create)) == ["ship", "taken", "taken", "taken"]


def test_a_change_of_status_is_logged_and_lists_the_plan_first(store, plan, clock):
    newer, elsewhere = PlanFactory(project=plan.project), PlanFactory()
    clock.advance(1)
    for _ in range(2):
        store.plans.set_status(plan.id, "paused", actor="ops")

    assert ids(store.plans.list()) == [plan.id, elsewhere.id, newer.id]
    assert ids(store.plans.list(plan.project_id, ["active"])) == [newer.id]
    (event,) = all_events(store)
    assert (event.actor, event.payload) == ("ops", {"from": "active", "to": "paused"})
    with pytest.raises(InvalidInput, match="draft, active"):
        store.plans.set_status(plan.id, "finished")


@pytest.mark.parametrize(
    ("status", "finished"),
    [
        ("pending", False),
        ("ready_pending_approval", False),
        ("running", False),
        ("blocked", True),
        ("failed", True),
        ("cancelled", True),
    ],
)
def test_a_plan_is_finished_when_nothing_more_can_run(store, plan, status, finished):
    first = TaskFactory(plan=plan, status=status)
    TaskFactory(depends_on=[TaskFactory(depends_on=[first])], gated=True)
    progress = store.plans.progress(plan.id)
    assert (progress.total, progress.finished) == (3, finished)
    assert store.plans.get(plan.id).status == "active"


def test_status_counts_a_project_or_the_store(store, plan):
    for count, state in enumerate(["running", "gated", "blocked", "failed", "done"], start=2):
        TaskFactory.create_batch(count, plan=plan, **{state: True})
    TaskFactory(depends_on=[TaskFactory(plan=plan)])
    TaskFactory(plan__status="draft")

    assert store.status(plan.project_id) == StatusCounts(1, 1, 2, 3, 4, 5)
    assert store.status() == StatusCounts(1, 2, 2, 3, 4, 5)


def test_deleting_a_plan_keeps_only_its_spend(store, plan, worker):
    claim = ClaimFactory(task__plan=plan)
    MessageFactory(task=claim.task)
    store.spend.record(plan.project_id, "claude", cost_usd=2, claim=claim)
    with pytest.raises(InvalidState, match="running"):
        store.plans.delete(plan.id)
    store.claims.decompose(claim, [TaskSpec("child", "Child")])
    store.workers.set_task(worker.id, plan.id, "child")

    store.plans.delete(plan.id)

    with pytest.raises(PlanNotFound):
        store.tasks.list(plan.id)
    with pytest.raises(ClaimLost):
        store.claims.check(claim)
    assert store.spend.by_provider(plan.project_id) == {"claude": Decimal(2)}
    assert [event.kind for event in store.events.recent(plan.project_id)] == ["plan.deleted"]
    assert store.workers.running() == []
