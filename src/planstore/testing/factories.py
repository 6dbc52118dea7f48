"""A factory for each model. They write rows and log no events."""

from datetime import timedelta
from typing import Any

from planstore import models
from planstore.core.runs.run_lookups import run_of_attempt
from planstore.errors import InvalidState
from planstore.models.tasks import Listing
from planstore.records import ClaimOutcome, FingerprintKind, PlanStatus, TaskStatus, validation
from planstore.testing.base import Related, RowFactory, row_of
from planstore.testing.binding import bound_session

from factory.declarations import (  # isort: skip  # After `base`, which says how to install it.
    LazyAttribute,
    LazyFunction,
    Maybe,
    SelfAttribute,
    Sequence,
    Trait,
)

NOW = LazyFunction(lambda: bound_session().store_transaction().now)


class ProjectFactory(RowFactory[models.Project]):
    """A project."""

    class Meta:
        model = models.Project

    name = Sequence("Project {}".format)


class ProjectIdentifierFactory(RowFactory[models.ProjectIdentifier]):
    """A fingerprint of a project: by default, a path."""

    class Meta:
        model = models.ProjectIdentifier

    project = Related(ProjectFactory)
    kind = FingerprintKind.ABS_PATH.value
    value = Sequence("/projects/{}".format)


class ProjectConfigFactory(RowFactory[models.ProjectConfig]):
    """A setting of a project."""

    class Meta:
        model = models.ProjectConfig

    project = Related(ProjectFactory)
    key = Sequence("setting-{}".format)
    value = True


class PlanFactory(RowFactory[models.Plan]):
    """An active plan."""

    class Meta:
        model = models.Plan

    project = Related(ProjectFactory)
    slug = Sequence("plan-{}".format)
    title = Sequence("Plan {}".format)
    status = PlanStatus.ACTIVE


class TaskFactory(RowFactory[models.Task]):
    """A task. `depends_on` and `different_from` take tasks or ids, and give the default plan.

    Its traits are `gated`, `approved`, `running` (with a claim), `blocked`, `done`, `failed`,
    `skipped`, `decomposed` and `cancelled`.
    """

    class Meta:
        model = models.Task

    class Params:
        gated = Trait(requires_approval=True)
        approved = Trait(requires_approval=True, approved_at=NOW, status=TaskStatus.READY)
        running = Trait(status=TaskStatus.RUNNING)
        blocked = Trait(status=TaskStatus.BLOCKED, reason="blocked")
        done = Trait(status=TaskStatus.DONE)
        failed = Trait(status=TaskStatus.FAILED, reason="failed")
        skipped = Trait(status=TaskStatus.SKIPPED)
        decomposed = Trait(status=TaskStatus.DECOMPOSED)
        cancelled = Trait(status=TaskStatus.CANCELLED)

    plan = Related(PlanFactory)
    id = Sequence("task-{}".format)
    description = LazyAttribute(lambda task: f"Do {task.id}")
    listing = Listing.LISTED
    requires_approval = LazyAttribute(lambda _: False)
    status = LazyAttribute(
        lambda task: (
            TaskStatus.READY_PENDING_APPROVAL if task.requires_approval else TaskStatus.PENDING
        )
    )

    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        plan_id = getattr(given.get("plan"), "id", given.get("plan_id"))
        authors = [row_of(models.Task, each, plan_id) for each in given.get("different_from", ())]
        targets = [row_of(models.Task, each, plan_id) for each in given.pop("depends_on", ())]
        targets += authors
        given["different_from"] = [author.id for author in authors]
        if targets and plan_id is None and "plan" not in given:
            given["plan_id"] = targets[0].plan_id
        if given.get("status") == TaskStatus.READY_PENDING_APPROVAL:
            given["requires_approval"] = True
        return super()._resolve(given) | {"depends_on": list(dict.fromkeys(targets))}

    @classmethod
    def _create(cls, model_class: type[models.Task], *args: Any, **values: Any) -> models.Task:
        if values["status"] != TaskStatus.RUNNING:
            return super()._create(model_class, **values)
        task = super()._create(model_class, **values | {"status": TaskStatus.PENDING})
        return row_of(models.Task, ClaimFactory.create(task=task).task)


class DependencyFactory(RowFactory[models.Dependency]):
    """An edge between two tasks of a plan."""

    class Meta:
        model = models.Dependency

    task = Related(TaskFactory)
    depends_on = Related(TaskFactory, plan=SelfAttribute("..task.plan"))

    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "task" not in given and hasattr(given.get("depends_on"), "plan_id"):
            given.setdefault("task__plan_id", given["depends_on"].plan_id)
        return super()._resolve(given)


class SessionFactory(RowFactory[models.Session]):
    """A session. Its trait is `closed`."""

    class Meta:
        model = models.Session

    class Params:
        closed = Trait(ended_at=NOW)

    role = "worker"


class WorkerFactory(RowFactory[models.Worker]):
    """A worker with a fresh heartbeat. Its traits are `terminated` and `crashed`."""

    class Meta:
        model = models.Worker

    class Params:
        terminated = Trait(ended_at=NOW)

    session = Related(SessionFactory)
    provider = "claude"

    @classmethod
    def _complete(cls, row: models.Worker) -> None:
        row.capabilities = tuple(validation.identifiers(row.capabilities or (), "capabilities"))
        if row.crashed and row.ended_at is None:
            row.ended_at = bound_session().store_transaction().now


class ClaimFactory(RowFactory[models.Claim]):
    """A live claim that `store.claims` accepts, or with an `outcome`, a past attempt."""

    class Meta:
        model = models.Claim

    task = Related(TaskFactory)
    worker = Related(WorkerFactory)
    session_id = SelfAttribute("worker.session_id")
    attempt = LazyAttribute(lambda claim: (claim.task.attempts or 0) + 1)

    @classmethod
    def _complete(cls, row: models.Claim) -> None:
        if row.task.milestone:
            raise InvalidState(f"task {row.task.id!r} is a milestone, which nobody claims")
        row.claimed_at = row.claimed_at or bound_session().store_transaction().now
        if row.deadline is None and row.task.time_limit:
            row.deadline = row.claimed_at + row.task.time_limit
        if row.outcome is None and row.ended_at is None:
            if row.task.status == TaskStatus.RUNNING:
                raise InvalidState(f"task {row.task.id!r} has a live claim already")
            row.task.status = TaskStatus.RUNNING
        else:
            row.outcome = row.outcome or ClaimOutcome.RELEASED
            row.ended_at = row.ended_at or bound_session().store_transaction().now


class AgentProcessFactory(RowFactory[models.AgentProcess]):
    """An agent on another machine. For one that `workers.orphans` lists, use `job.track`."""

    class Meta:
        model = models.AgentProcess

    claim = Related(ClaimFactory)
    machine = "elsewhere"
    pid = Sequence(lambda number: 1000 + number)
    pid_start_time = "0.00"


class LogChunkFactory(RowFactory[models.LogChunk]):
    """An attempt's log. A further piece needs the `start` at which the last one ends."""

    class Meta:
        model = models.LogChunk

    claim = Related(ClaimFactory)
    start = 0
    text = Sequence("Line {}\n".format)


class EventFactory(RowFactory[models.Event]):
    """An event. It names its project, plan and task by id."""

    class Meta:
        model = models.Event

    kind = "test.event"
    payload = LazyFunction(dict)

    @classmethod
    def _complete(cls, row: models.Event) -> None:
        if row.plan_id and not row.project_id:
            plan = bound_session().get(models.Plan, row.plan_id)
            row.project_id = plan.project_id if plan else None


class MessageFactory(RowFactory[models.Message]):
    """A message about a task."""

    class Meta:
        model = models.Message

    task = Related(TaskFactory)
    role = "agent"
    content = Sequence("Message {}".format)


class QuestionFactory(RowFactory[models.Question]):
    """An open question of a blocked task, or with an `answer`, one that has been answered."""

    class Meta:
        model = models.Question

    task = Related(TaskFactory, blocked=True)
    attempt = LazyAttribute(lambda question: question.task.attempts or 0)
    text = Sequence("Question {}?".format)

    @classmethod
    def _complete(cls, row: models.Question) -> None:
        if row.answer is not None and row.answered_at is None:
            row.answered_at = bound_session().store_transaction().now


class SpendFactory(RowFactory[models.Spend]):
    """A charge of ten cents, to a project or under a `claim`."""

    class Meta:
        model = models.Spend

    project = Related(ProjectFactory)
    provider = "claude"
    cost_usd = "0.10"

    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("claim") is not None:
            claim = row_of(models.Claim, given["claim"])
            tx = bound_session().store_transaction()
            given.setdefault("run_pk", run_of_attempt.first(tx, claim.task_pk, claim.attempt))
            names = ("project_id", "plan_id", "task_id", "worker_id")
            given = {name: getattr(claim, name) for name in names} | given
            given.setdefault("provider", claim.worker.provider)
        given = super()._resolve(given)
        if given.get("plan_id") and "project" not in given:
            given["project"] = row_of(models.Plan, given["plan_id"]).project
        return given


class BudgetFactory(RowFactory[models.Budget]):
    """A budget of ten dollars, for a project or a `plan`."""

    class Meta:
        model = models.Budget

    plan = None
    project = Maybe("plan", SelfAttribute("plan.project"), Related(ProjectFactory))
    usd = 10


class ProviderPauseFactory(RowFactory[models.ProviderPause]):
    """A pause of one hour."""

    class Meta:
        model = models.ProviderPause

    provider = "claude"
    until = LazyFunction(lambda: bound_session().store_transaction().now + timedelta(hours=1))


class ProviderLimitFactory(RowFactory[models.ProviderLimit]):
    """A limit of one live claim."""

    class Meta:
        model = models.ProviderLimit

    provider = "claude"
    max_claims = 1
