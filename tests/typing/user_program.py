"""A user's program, which `test_typing.py` gives to the type checkers. It is never run."""

# pyright: strict, reportUnnecessaryTypeIgnoreComment=true

from datetime import datetime
from typing import assert_type

from planstore import (
    AsyncJob,
    AsyncStore,
    Claim,
    Job,
    JobCounts,
    Plan,
    PlanStatus,
    Spend,
    Store,
    Task,
    Usage,
    models,
    testing,
)
from planstore.aio import AsyncClaims
from planstore.integrations.claude import RunSessionStore
from planstore.repositories import Claims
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
    assert_type(testing.AgentProcessFactory(), models.AgentProcess)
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
    assert_type(testing.QuestionFactory(), models.Question)
    assert_type(testing.RunFactory(), models.Run)
    assert_type(testing.SessionFactory(), models.Session)
    assert_type(testing.SpendFactory(), models.Spend)
    assert_type(testing.StepExecutionFactory(), models.StepExecution)
    assert_type(testing.TaskFactory(), models.Task)
    assert_type(testing.WireFrameFactory(), models.WireFrame)
    assert_type(testing.WorkerFactory(), models.Worker)


def handler(job: Job) -> bool:
    assert_type(job.step("count", lambda: len(job.task.description)), int)
    assert_type(job.exec(["agent"], input="prompt", idle_limit=60).stdout, str)
    job.check(".")
    return job.lost.wait(5) or not job.lost


async def async_handler(job: AsyncJob) -> bool:
    assert_type(await job.step("wait", job.lost.wait), bool)
    assert_type(await job.step("name", lambda: job.task.id), str)
    assert_type((await job.exec(["agent"], check=False)).returncode, int)
    return not job.lost


def work(store: Store, plan: Plan) -> None:
    assert_type(store.claims, Claims)
    with store.workers.attach("claude") as worker:
        assert_type(store.claims.next(worker, plan), Claim | None)
        assert_type(worker.run(handler, plan, until="idle"), JobCounts)
        worker.run(async_handler)  # type: ignore[arg-type]
    store.claims.next(testing.WorkerFactory(), testing.PlanFactory())
    store.plans.set_status(plan, "paused")
    store.plans.set_status(plan.id, PlanStatus.ACTIVE)
    assert_type(store.tasks.list(plan, ["done", "failed"]), list[Task])
    store.spend.summary(testing.ProjectFactory(), by="day")
    assert_type(store.tasks.update(plan, "a", priority=1, labels=["ui"], actor="ops"), Task)
    with store.snapshot() as view:
        assert_type(view.claims.context("token").as_markdown(max_chars=100), str)


def mistakes(store: Store, plan: Plan) -> None:
    """Both checkers complain of an `ignore` that is not needed."""
    store.plans.set_status(plan, "pasued")  # type: ignore[arg-type]
    store.spend.summary(plan.project_id, by="week")  # type: ignore[arg-type]
    store.claims.next(plan)  # type: ignore[arg-type]
    store.tasks.update(plan, "a", priority="high")  # type: ignore[arg-type]


async def work_async(store: AsyncStore, plan: Plan) -> None:
    assert_type(store.claims, AsyncClaims)
    assert_type(await store.claims.next("worker", plan, wait=5), Claim | None)
    assert_type(await store.tasks.ready(plan), list[Task])
    async with store.workers.attach("claude") as worker:
        assert_type(await worker.run(async_handler, plan), JobCounts)
    await store.tasks.get(plan, task="a")  # type: ignore[call-arg]


async def charge(store: AsyncStore, job: AsyncJob, result: object) -> None:
    assert_type(RunSessionStore(store.blocking, job.claim).record(result), list[Spend])
    assert_type(await RunSessionStore(store, job.claim).record(result), list[Spend])
    assert_type(await job.spend(Usage(cost_usd="0.42").priced()), Spend)
