"""Everything planstore raises. No driver error reaches a caller."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal


class PlanstoreError(Exception):
    """The base of every planstore error."""


class InvalidInput(PlanstoreError, ValueError):
    """An argument is malformed or past a limit. Nothing was written."""


class InvalidState(PlanstoreError):
    """The call is not allowed in the state that things are in. Nothing was written."""


class BudgetExceeded(InvalidState):
    """A budget is used up, or a reservation does not fit it or a run's `max_cost_usd`.

    A handler should let it pass: the task then keeps its steps, and waits until there is room.
    """


class ProviderUnavailable(PlanstoreError):
    """For a handler to raise at a provider's limit, outage, expired login or lack of credit.

    The task goes back with its steps, and uses no retry. The `provider`, by default the worker's,
    is paused `until` a time or for a duration, or else for a delay that grows.
    """

    def __init__(
        self,
        reason: str,
        until: datetime | timedelta | float | None = None,
        provider: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason, self.until, self.provider = reason, until, provider


#: It gave a wrong result, it was ended at a limit, or it never ran.
FailureKind = Literal["failed", "timed_out", "not_started"]


class ProgramFailed(PlanstoreError):
    """A program of `job.exec` has not succeeded. The message has the end of its output.

    Its `kind` is `"failed"`, `"timed_out"` or `"not_started"`. Only the first has a `returncode`.
    """

    def __init__(
        self,
        message: str,
        kind: FailureKind = "failed",
        returncode: int | None = None,
        stdout: str = "",
        stderr: str = "",
    ) -> None:
        super().__init__(message)
        self.kind, self.returncode, self.stdout, self.stderr = kind, returncode, stdout, stderr


class CheckFailed(PlanstoreError):
    """A task's check has not passed. The claim is still good.

    Its `kind` is `"failed"`, `"timed_out"` or `"not_started"`. The message has the end of `output`.
    """

    def __init__(self, message: str, kind: FailureKind = "failed", output: str = "") -> None:
        super().__init__(message)
        self.kind, self.output = kind, output


class NothingToClaim(InvalidState):
    """No task could be claimed. If `finished`, nothing more can run, and no question is open."""

    def __init__(self, why: str, finished: bool = False) -> None:
        super().__init__(f"nothing to claim: {why}")
        self.why, self.finished = why, finished

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.why, self.finished)


class ClaimLost(PlanstoreError):
    """The claim has ended, and the task may be another worker's. Stop working on it."""


class WorkerLost(PlanstoreError):
    """The worker has ended and its claims are gone. Register a new one to go on."""


class NotFound(PlanstoreError, LookupError):
    """An id names nothing in this store."""


class ProjectNotFound(NotFound):
    """No project has this id."""


class PlanNotFound(NotFound):
    """No plan has this id."""


class TaskNotFound(NotFound):
    """The plan has no task with this id."""


class SessionNotFound(NotFound):
    """No session has this id."""


class WorkerNotFound(NotFound, WorkerLost):
    """No worker has this id. It may have been deleted, so this is a `WorkerLost` too."""


class ClaimNotFound(NotFound, ClaimLost):
    """No claim has this token. Its plan may have been deleted, so this is a `ClaimLost` too."""


class RunNotFound(NotFound):
    """No run has this id."""


class StepNotFound(NotFound):
    """The run has no step execution with this id."""


class FrameNotFound(NotFound):
    """The run has no frame with this id."""


class ForkNotFound(NotFound):
    """No fork with this id has paused in the run."""


class UnknownParent(FrameNotFound, InvalidInput):
    """A `WireFrame` names a parent that is not in the run."""


class UnknownDependency(TaskNotFound, InvalidInput):
    """A `TaskSpec` names a dependency or a parent that is not in the plan."""


class DuplicateSlug(PlanstoreError):
    """The project already has a plan with this slug."""


class DuplicateTask(PlanstoreError):
    """The plan already has a task with this id."""


class DependencyCycle(PlanstoreError):
    """Tasks would wait for each other. In `path` each waits for the next; the ends are the same."""

    def __init__(self, path: Sequence[str]) -> None:
        self.path = list(path)
        names = [repr(task_id) for task_id in path]
        if len(names) > 20:
            names[10:-9] = [f"({len(names) - 19} more)"]
        super().__init__(f"dependency cycle: {' -> '.join(names)}; remove one of these edges")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)


class DepthExceeded(PlanstoreError):
    """Spawned tasks or parts would be nested more deeply than `max_depth`. Nothing was written."""


class StoreBusy(PlanstoreError):
    """A lock was not free in time. Nothing was written; try again."""


class StoreUnavailable(PlanstoreError):
    """The database cannot be reached or written. A write in progress may have committed."""


class SchemaError(PlanstoreError):
    """The database does not have the schema that this version of planstore needs."""


#: The errors after which the same call may succeed.
TRANSIENT_ERRORS = (StoreBusy, StoreUnavailable)
