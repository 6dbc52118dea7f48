"""The factories, the pytest plugin, and `Store.orm`."""

import pytest

from planstore import DependencyCycle, InvalidInput, InvalidState, models, testing
from planstore.testing import ClaimFactory, DependencyFactory, ProjectFactory, TaskFactory

from support.commands import python, without
from support.watching import ids


def test_every_model_has_a_factory_that_leaves_the_store_sound(store):
    for mapper in models.Base.registry.mappers:
        assert isinstance(getattr(testing, f"{mapper.class_.__name__}Factory")(), mapper.class_)


def test_factories_take_records_and_ids_and_use_the_stores_clock(store, clock):
    plan = store.plans.create(ProjectFactory().id, "p", "P")
    first = store.tasks.get(plan.id, TaskFactory(plan_id=plan.id).id)
    with store.workers.attach("claude") as worker:
        claim = ClaimFactory(task=first, worker=worker)
        second = TaskFactory(plan=plan, depends_on=[first])
        assert ids(store.claims.complete(claim)) == [second.id]
    assert second.created_at == clock()


def test_nested_factories_and_columns_take_records_and_ids_too(store):
    plan = store.plans.create(ProjectFactory().id, "p", "P")
    task = testing.MessageFactory(task__plan=plan, task__running=True).task
    (claim,) = store.claims.held(task.claimed_by_worker_id)
    assert testing.StepExecutionFactory(run__claim=claim).run.task is task
    assert testing.MessageFactory(plan_id=plan.id, task_id=task.id).task is task
    assert DependencyFactory(depends_on=task).task.plan_id == plan.id
    assert testing.EventFactory(task=task).project_id == plan.project_id
    assert testing.SpendFactory(plan=plan, worker=claim.worker_id).project_id == plan.project_id
    with pytest.raises(InvalidState, match="live claim"):
        ClaimFactory(task=task)


def test_factories_need_a_store():
    with pytest.raises(InvalidState, match="bind"):
        TaskFactory()


def test_a_session_keeps_readiness_right(store, plan):
    def ready():
        session.commit()
        return ids(store.tasks.ready(plan.id))

    with store.orm() as session:
        a, b, c = (models.Task(plan_id=plan.id, id=id, description=id) for id in "abc")
        c.depends_on = [a, b]
        session.add_all([a, b, c])
        assert ready() == ["a", "b"]
        a.status = "done"
        session.delete(b)
        assert ready() == ["c"]
        a.status = "failed"
        assert ready() == []
        session.expire(c)
        c.depends_on.clear()
        assert ready() == ["c"]


def test_a_session_cannot_store_a_cycle_or_an_edge_between_plans(store):
    edge = DependencyFactory()
    task, target = edge.task, edge.depends_on
    with pytest.raises(DependencyCycle):
        DependencyFactory(task=target, depends_on=task)
    with pytest.raises(InvalidInput, match="another plan"):
        DependencyFactory(task=task, depends_on=TaskFactory())


USERS_TEST = """
def test_it(planstore_store, planstore_clock):
    assert planstore_store.projects.create("Mine").created_at == planstore_clock()
"""


@pytest.mark.slow
def test_the_plugin_works_without_factory_boy(tmp_path):
    (tmp_path / "test_user.py").write_text(USERS_TEST)
    code = without("factory") + "import pytest; sys.exit(pytest.main(['-q']))"
    assert "1 passed" in python("-c", code, cwd=tmp_path).stdout
    code = without("factory") + "from planstore.testing import TaskFactory"
    assert "planstore[testing]" in python("-c", code, status=1).stderr


def test_the_plugin_costs_other_runs_nothing():
    code = without("sqlalchemy", "factory") + "import planstore.testing.plugin; print('loaded')"
    assert python("-c", code).stdout == "loaded\n"
