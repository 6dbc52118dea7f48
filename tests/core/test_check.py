"""`Store.check`, against what raw SQL can do."""

import pytest
from sqlalchemy import text

from planstore import models
from planstore.testing import TaskFactory

from support.filled import fill

DAMAGE = [
    ("unmet_dependencies", "UPDATE planstore_tasks SET unmet_dependencies = 0"),
    ("sort_ordinal", "UPDATE planstore_tasks SET sequence_ordinal = 3"),
    ("project_id", "UPDATE planstore_tasks SET project_id = 'other'"),
    ("attempts", "UPDATE planstore_tasks SET attempts = 0"),
    ("claimed_by_worker_id", "UPDATE planstore_tasks SET claimed_by_worker_id = NULL"),
    ("has_runs", "UPDATE planstore_tasks SET has_runs = false"),
    ("is_prerequisite", "UPDATE planstore_dependencies SET spawned = true"),
    ("failed_ancestor", "UPDATE planstore_tasks SET is_prerequisite = true, failed_ancestor = 'x'"),
    ("level", "UPDATE planstore_tasks SET level = 0"),
    ("gate", "UPDATE planstore_tasks SET status = 'pending' WHERE id = 'whole'"),
    ("claim", "UPDATE planstore_tasks SET status = 'done' WHERE id = 'part'"),
    ("claim", "UPDATE planstore_claims SET ended_at = claimed_at, outcome = 'released'"),
    ("claim", "UPDATE planstore_workers SET ended_at = started_at"),
    ("run", "UPDATE planstore_tasks SET status = 'blocked' WHERE id = 'part'"),
    ("routing", "UPDATE planstore_tasks SET requires = '[\"gpu\"]'"),
    ("awaited_start", "UPDATE planstore_tasks SET start_after = '2999-01-01 00:00:00'"),
    ("budget", "DELETE FROM planstore_spend"),
]


def run(store, sql):
    with store.engine.begin() as connection:
        connection.execute(text(sql))


@pytest.mark.parametrize(("kind", "sql"), DAMAGE)
def test_derived_state_is_found_out_of_step_and_mended(store, kind, sql):
    fill(store)
    run(store, sql)
    found = store.check()
    assert kind in {problem.kind for problem in found}
    assert store.check() == found

    assert all(problem.repaired for problem in store.check(repair=True))
    assert store.check() == []


def test_a_cycle_is_reported_and_left_for_a_person(planstore_store):
    fill(planstore_store)
    reverse = "SELECT depends_on_pk, task_pk, spawned FROM planstore_dependencies"
    run(planstore_store, f"INSERT INTO planstore_dependencies {reverse}")
    left = [problem for problem in planstore_store.check(repair=True) if not problem.repaired]
    assert [problem.kind for problem in left] == ["cycle"]
    assert "'part' -> 'whole'" in str(left[0])


@pytest.mark.sqlite
def test_rows_orphaned_with_foreign_keys_off_are_reported(planstore_store):
    fill(planstore_store)
    with planstore_store.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("DELETE FROM planstore_runs")
        connection.commit()
    assert "refer to missing rows of planstore_runs" in str(planstore_store.check()[0])


def test_a_reservation_follows_its_plan_into_another_project(store, worker):
    task, project = TaskFactory(), store.projects.create("Other")
    store.claims.next(worker, reserve_usd=8)
    store.budgets.set(project, usd=10)
    with store.orm() as session, session.begin():
        session.get(models.Plan, task.plan_id).project_id = project.id
    assert [problem.kind for problem in store.check(repair=True)] == ["project_id", "budget"]
    assert store.budgets.list(project)[0].held_usd == 8


def test_a_milestone_that_was_left_open_is_not_handed_out_and_is_mended(store, worker):
    stage = TaskFactory(milestone=True)
    run(store, "UPDATE planstore_tasks SET status = 'pending'")
    assert store.claims.next(worker) is None
    assert [problem.kind for problem in store.check(repair=True)] == ["milestone"]
    assert store.tasks.get(stage.plan_id, stage.id).status == "done"


def test_a_repair_opens_a_milestone_that_must_wait_again(store):
    stage = TaskFactory(milestone=True, depends_on=[TaskFactory(id="first", skipped=True)])
    run(store, "UPDATE planstore_tasks SET status = 'pending' WHERE id = 'first'")
    assert [each.kind for each in store.check(repair=True)] == ["unmet_dependencies", "milestone"]
    assert store.tasks.get(stage.plan_id, stage.id).status == "pending"
