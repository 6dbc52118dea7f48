"""A factory for each model of the run ledger."""

from typing import Any

from factory.declarations import LazyAttribute, LazyFunction, Sequence, Trait

from planstore import models
from planstore.models.spend import ReportKind, ReportStatus
from planstore.records import RunStatus, StepStatus, TaskStatus
from planstore.testing.base import Related, RowFactory, row_of
from planstore.testing.factories import NOW, TaskFactory


class RunFactory(RowFactory[models.Run]):
    """A live run of a `task`, or of a `claim`'s task. Its trait is `finished`."""

    class Meta:
        model = models.Run

    class Params:
        finished = Trait(
            status=RunStatus.FINISHED,
            outcome="done",
            finished_at=NOW,
            last_attempt=LazyAttribute(lambda run: run.task.attempts),
        )

    task = Related(TaskFactory)
    first_attempt = LazyAttribute(lambda run: run.task.attempts)
    status = LazyAttribute(lambda run: _live_status(run.task))

    @classmethod
    def _resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "claim" in given:
            given["task"] = row_of(models.Claim, given.pop("claim")).task
        return super()._resolve(given)


class StepExecutionFactory(RowFactory[models.StepExecution]):
    """An open try at a step. Its trait is `completed`."""

    class Meta:
        model = models.StepExecution

    class Params:
        completed = Trait(status=StepStatus.COMPLETED)

    run = Related(RunFactory)
    step_id = Sequence("step-{}".format)
    stack = LazyFunction(list)


class WireFrameFactory(RowFactory[models.WireFrame]):
    """A message at the root of a transcript, or under `parent_id`."""

    class Meta:
        model = models.WireFrame

    run = Related(RunFactory)
    message_id = Sequence("message-{}".format)
    vendor = "anthropic"
    raw = b"{}"
    canonical = LazyFunction(lambda: {"role": "user", "text": "Hello"})


class TranscriptFactory(RowFactory[models.Transcript]):
    """An empty transcript of the OpenAI Agents SDK."""

    class Meta:
        model = models.Transcript

    run = Related(RunFactory)
    vendor = "openai"
    conversation_id = Sequence("conversation-{}".format)
    scope = subpath = ""
    attempt = LazyAttribute(lambda transcript: transcript.run.first_attempt)


class UsageReportFactory(RowFactory[models.UsageReport]):
    """The report of a message that used nothing, and has been charged."""

    class Meta:
        model = models.UsageReport

    task = Related(TaskFactory)
    key = Sequence("report-{}".format)
    attempt = LazyAttribute(lambda report: report.task.attempts)
    conversation_id = "conversation"
    kind = ReportKind.MESSAGE
    status = ReportStatus.SETTLED
    usages = LazyFunction(list)


class ForkFactory(RowFactory[models.Fork]):
    """A suspended fork, by default of a new step execution."""

    class Meta:
        model = models.Fork

    run = Related(RunFactory)
    fork_id = Sequence("fork-{}".format)
    epoch = 1
    parent_execution_id = LazyAttribute(lambda fork: StepExecutionFactory.create(run=fork.run).id)
    stack = LazyFunction(list)


def _live_status(task: models.Task) -> RunStatus:
    if task.status == TaskStatus.RUNNING:
        return RunStatus.RUNNING
    return RunStatus.WAITING if task.unmet_dependencies else RunStatus.QUEUED
