"""A user's program, which `test_typing.py` gives to the type checkers. It is never run."""

# pyright: strict

from datetime import datetime
from typing import assert_type

from planstore import Store, models, testing
from planstore.testing import FakeClock, TaskFactory, bind


class UrgentTaskFactory(TaskFactory):
    priority = 10


def seed(store: Store, clock: FakeClock) -> None:
    with bind(store):
        assert_type(TaskFactory(), models.Task)
        assert_type(TaskFactory(done=True).description, str)
        assert_type(TaskFactory.create(gated=True), models.Task)
        assert_type(TaskFactory.build(), models.Task)
        assert_type(TaskFactory.create_batch(3), list[models.Task])
        assert_type(TaskFactory.build_batch(3, done=True), list[models.Task])
        assert_type(UrgentTaskFactory(), models.Task)
    assert_type(clock.advance(minutes=2), datetime)


def every_factory_gives_its_model() -> None:
    assert_type(testing.BudgetFactory(), models.Budget)
    assert_type(testing.ClaimFactory(), models.Claim)
    assert_type(testing.DependencyFactory(), models.Dependency)
    assert_type(testing.EventFactory(), models.Event)
    assert_type(testing.ForkFactory(), models.Fork)
    assert_type(testing.MessageFactory(), models.Message)
    assert_type(testing.PlanFactory(), models.Plan)
    assert_type(testing.ProjectConfigFactory(), models.ProjectConfig)
    assert_type(testing.ProjectFactory(), models.Project)
    assert_type(testing.ProjectIdentifierFactory(), models.ProjectIdentifier)
    assert_type(testing.ProviderPauseFactory(), models.ProviderPause)
    assert_type(testing.RunFactory(), models.Run)
    assert_type(testing.SessionFactory(), models.Session)
    assert_type(testing.SpendFactory(), models.Spend)
    assert_type(testing.StepExecutionFactory(), models.StepExecution)
    assert_type(testing.TaskFactory(), models.Task)
    assert_type(testing.WireFrameFactory(), models.WireFrame)
    assert_type(testing.WorkerFactory(), models.Worker)
