"""What callers see: frozen values, safe to keep, pickle and pass between threads."""

from planstore.records.claims import Attempt, Claim, ClaimOutcome
from planstore.records.context import TaskContext
from planstore.records.events import Event, EventKind, EventPayload, Message
from planstore.records.ledger import (
    Fork,
    ForkStatus,
    Receipt,
    Run,
    RunStatus,
    StepExecution,
    StepStatus,
    WireFrame,
)
from planstore.records.limits import Budget, BudgetPeriod, Explanation, WaitReason
from planstore.records.plans import Plan, PlanChanges, PlanStatus, Progress
from planstore.records.projects import Fingerprint, FingerprintKind, Project
from planstore.records.spend import Spend, SpendTotal, Usage
from planstore.records.store import (
    AttentionItem,
    AttentionKind,
    DatabaseInfo,
    Problem,
    Pruned,
    StatusCounts,
)
from planstore.records.tasks import Task, TaskSpec, TaskStatus
from planstore.records.workers import JobCounts, Orphan, Session, Worker, WorkerStatus

__all__ = [
    "Attempt",
    "AttentionItem",
    "AttentionKind",
    "Budget",
    "BudgetPeriod",
    "Claim",
    "ClaimOutcome",
    "DatabaseInfo",
    "Event",
    "EventKind",
    "EventPayload",
    "Explanation",
    "Fingerprint",
    "FingerprintKind",
    "Fork",
    "ForkStatus",
    "JobCounts",
    "Message",
    "Orphan",
    "Plan",
    "PlanChanges",
    "PlanStatus",
    "Problem",
    "Progress",
    "Project",
    "Pruned",
    "Receipt",
    "Run",
    "RunStatus",
    "Session",
    "Spend",
    "SpendTotal",
    "StatusCounts",
    "StepExecution",
    "StepStatus",
    "Task",
    "TaskContext",
    "TaskSpec",
    "TaskStatus",
    "Usage",
    "WaitReason",
    "WireFrame",
    "Worker",
    "WorkerStatus",
]
