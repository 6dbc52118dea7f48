"""Removing what is long over."""

from datetime import timedelta

import pytest
from sqlalchemy import text

from planstore import PlanNotFound, Pruned, TaskSpec, WireFrame
from planstore.testing import ClaimFactory, PlanFactory, ProjectFactory, TaskFactory, WorkerFactory

from support.watching import ids, just_before

MONTH = timedelta(days=30)


def finished_plan(store, project, slug, status="done"):
    plan = store.plans.create(project.id, slug, "Old", tasks=[TaskSpec("a", "A")])
    with store.workers.attach("claude") as worker:
        claim = store.claims.next(worker.id, plan.id)
        store.runs.start(claim)
        store.frames.append(claim, WireFrame("m", None, "vendor", b"", {}))
        store.spend.record(project.id, "claude", cost_usd=1, claim=claim)
        store.claims.decompose(claim, [TaskSpec("part", "Part")])
    store.plans.set_status(plan.id, status)
    return plan


def test_old_plans_go_with_all_but_their_spend(store, clock):
    project = ProjectFactory()
    old, paused = finished_plan(store, project, "old"), finished_plan(store, project, "p", "paused")
    store.budgets.set(project.id, usd=5)
    store.budgets.set(project.id, usd=5, plan_id=old.id)
    cursor = store.events.last_id(None)
    clock.advance(days=31)

    expected = Pruned(plans=1, tasks=2, runs=1, events=8, workers=1, sessions=1, kept_plan_ids=())
    assert store.prune(MONTH, dry_run=True) == expected
    assert len(store.plans.list()) == 2
    assert store.prune(MONTH) == expected

    assert ids(store.plans.list()) == [paused.id]
    assert len(store.claims.list(paused.id, "a")) == len(store.workers.list()) == 1
    assert [budget.spent_usd for budget in store.budgets.list(project.id)] == [2]
    assert [event.kind for event in store.events.after(None, cursor)] == ["plan.pruned"]
    assert store.prune(MONTH) == Pruned(0, 0, 0, 0, 0, 0, ())


def test_live_and_recent_work_stays(store, clock):
    ClaimFactory(task__plan__status="abandoned")
    touched = TaskFactory(plan__status="archived")
    PlanFactory()
    clock.advance(days=31)
    store.tasks.skip(touched.plan_id, touched.id)
    PlanFactory(status="done")
    assert store.prune(MONTH) == Pruned(0, 0, 0, 0, 0, 0, ())


def test_a_prune_that_was_cut_off_leaves_no_half_plan_and_is_finished_by_the_next(store, clock):
    project = ProjectFactory()
    chain = [
        TaskSpec(f"{n}", "Step", depends_on=[f"{n - 1}"][:n], parent_task_id="root")
        for n in range(1200)
    ]
    plan = store.plans.create(
        project.id, "big", "Big", tasks=[*chain, TaskSpec("root", "Root")], status="archived"
    )
    clock.advance(days=31)

    def crash():
        raise KeyboardInterrupt

    with (
        just_before(store, "DELETE FROM planstore_events", crash),
        pytest.raises(KeyboardInterrupt),
    ):
        store.prune(MONTH)
    with pytest.raises(PlanNotFound):
        store.plans.set_status(plan.id, "active")
    assert store.plans.list() == store.check() == []
    assert store.plans.create(project.id, "big", "The slug is free")
    assert store.prune(MONTH).plans == 1


REFERENCES = {
    "plan": ("text REFERENCES planstore_plans (id)", "SELECT :plan"),
    "deferred": (
        "text REFERENCES planstore_plans (id) DEFERRABLE INITIALLY DEFERRED",
        "SELECT :plan",
    ),
    "task": (
        "bigint REFERENCES planstore_tasks (pk)",
        "SELECT pk FROM planstore_tasks WHERE plan_id = :plan AND id = 'a'",
    ),
}


def refer(store, column, query, **parameters):
    with store.engine.begin() as connection:
        connection.execute(text(f"CREATE TABLE orders (target {column})"))
        connection.execute(text(f"INSERT INTO orders {query}"), parameters)


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_plan_that_an_application_refers_to_is_left_whole(store, clock, caplog, reference):
    project = ProjectFactory()
    first, _ = (finished_plan(store, project, slug) for slug in ("first", "second"))
    refer(store, *REFERENCES[reference], plan=first.id)

    def contents():
        tasks, runs = store.tasks.list(first.id), store.runs.list(first.id, "a")
        return store.plans.get(first.id), tasks, runs, store.events.for_task(first.id, "a")

    before = contents()
    clock.advance(days=31)
    assert store.prune(MONTH) == Pruned(1, 2, 1, 7, 1, 1, kept_plan_ids=(first.id,))
    assert store.prune(MONTH) == Pruned(0, 0, 0, 0, 0, 0, kept_plan_ids=(first.id,))
    assert (ids(store.plans.list()), contents()) == ([first.id], before)
    assert first.id in caplog.text


def test_a_worker_that_an_application_refers_to_stays_and_the_others_go(store, clock):
    kept, *_ = WorkerFactory.create_batch(3, terminated=True, session__closed=True)
    refer(store, "text REFERENCES planstore_workers (id)", "SELECT :id", id=kept.id)
    clock.advance(days=31)
    assert store.prune(MONTH) == Pruned(0, 0, 0, 0, workers=2, sessions=2, kept_plan_ids=())
    assert ids(store.workers.list()) == [kept.id]
