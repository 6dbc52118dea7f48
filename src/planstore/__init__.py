"""Durable memory for supervisors of AI coding agents. Start with `Store.open()`."""

from importlib import import_module
from typing import TYPE_CHECKING

from planstore.errors import (
    BudgetExceeded,
    ClaimLost,
    ClaimNotFound,
    DependencyCycle,
    DepthExceeded,
    DuplicateSlug,
    DuplicateTask,
    ForkNotFound,
    FrameNotFound,
    InvalidInput,
    InvalidState,
    NotFound,
    PlanNotFound,
    PlanstoreError,
    ProjectNotFound,
    RunNotFound,
    SchemaError,
    SessionNotFound,
    StepNotFound,
    StoreBusy,
    StoreUnavailable,
    TaskNotFound,
    UnknownDependency,
    UnknownParent,
    WorkerLost,
    WorkerNotFound,
)
from planstore.records import (
    Attempt,
    Budget,
    BudgetPeriod,
    Claim,
    ClaimOutcome,
    Event,
    EventKind,
    EventPayload,
    Explanation,
    Fingerprint,
    FingerprintKind,
    Fork,
    ForkStatus,
    JobCounts,
    Message,
    Orphan,
    Plan,
    PlanChanges,
    PlanStatus,
    Problem,
    Progress,
    Project,
    Pruned,
    Receipt,
    Run,
    RunStatus,
    Session,
    Spend,
    SpendTotal,
    StatusCounts,
    StepExecution,
    StepStatus,
    Task,
    TaskContext,
    TaskSpec,
    TaskStatus,
    Usage,
    WaitReason,
    WireFrame,
    Worker,
    WorkerStatus,
)

# The pytest plugin and `planstore --help` import this package, and must not pay for SQLAlchemy.
_LAZY = {
    "AsyncAttachment": "planstore.aio.attachment",
    "AsyncJob": "planstore.aio.job",
    "AsyncStore": "planstore.aio.store",
    "Attachment": "planstore.repositories.attachment",
    "Job": "planstore.jobs.job",
    "Store": "planstore.store",
    "database_url": "planstore.db.targets",
    "fingerprints": "planstore.folder_fingerprints",
    "migrate": "planstore.db.schema",
    "restore": "planstore.maintenance.restore",
}

if TYPE_CHECKING:
    from planstore.aio.attachment import AsyncAttachment
    from planstore.aio.job import AsyncJob
    from planstore.aio.store import AsyncStore
    from planstore.db.schema import migrate
    from planstore.db.targets import database_url
    from planstore.folder_fingerprints import fingerprints
    from planstore.jobs.job import Job
    from planstore.maintenance.restore import restore
    from planstore.repositories.attachment import Attachment
    from planstore.store import Store
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'planstore' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AsyncAttachment",
    "AsyncJob",
    "AsyncStore",
    "Attachment",
    "Attempt",
    "Budget",
    "BudgetExceeded",
    "BudgetPeriod",
    "Claim",
    "ClaimLost",
    "ClaimNotFound",
    "ClaimOutcome",
    "DependencyCycle",
    "DepthExceeded",
    "DuplicateSlug",
    "DuplicateTask",
    "Event",
    "EventKind",
    "EventPayload",
    "Explanation",
    "Fingerprint",
    "FingerprintKind",
    "Fork",
    "ForkNotFound",
    "ForkStatus",
    "FrameNotFound",
    "InvalidInput",
    "InvalidState",
    "Job",
    "JobCounts",
    "Message",
    "NotFound",
    "Orphan",
    "Plan",
    "PlanChanges",
    "PlanNotFound",
    "PlanStatus",
    "PlanstoreError",
    "Problem",
    "Progress",
    "Project",
    "ProjectNotFound",
    "Pruned",
    "Receipt",
    "Run",
    "RunNotFound",
    "RunStatus",
    "SchemaError",
    "Session",
    "SessionNotFound",
    "Spend",
    "SpendTotal",
    "StatusCounts",
    "StepExecution",
    "StepNotFound",
    "StepStatus",
    "Store",
    "StoreBusy",
    "StoreUnavailable",
    "Task",
    "TaskContext",
    "TaskNotFound",
    "TaskSpec",
    "TaskStatus",
    "UnknownDependency",
    "UnknownParent",
    "Usage",
    "WaitReason",
    "WireFrame",
    "Worker",
    "WorkerLost",
    "WorkerNotFound",
    "WorkerStatus",
    "database_url",
    "fingerprints",
    "migrate",
    "restore",
]
