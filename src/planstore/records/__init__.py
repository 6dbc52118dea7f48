"""What callers see: frozen values, safe to keep, pickle and pass between threads."""

from planstore.records.claims import ClaimOutcome, Claim, ClaimRef
from planstore.records.events import EventKind, Event, EventPayload, Message
from planstore.records.plans import PlanStatus, Plan, Progress
from planstore.records.projects import FingerprintKind, Fingerprint, Project
from planstore.records.spend import Spend
from planstore.records.store import StatusCounts, Problem
from planstore.records.tasks import TaskStatus, TaskSpec, Task
from planstore.records.workers import WorkerStatus, Session, Worker

__all__ = [
    "Claim",
    "ClaimOutcome",
    "ClaimRef",
    "Event",
    "EventKind",
    "EventPayload",
    "Fingerprint",
    "FingerprintKind",
    "Message",
    "Plan",
    "PlanStatus",
    "Problem",
    "Progress",
    "Project",
    "Session",
    "Spend",
    "StatusCounts",
    "Task",
    "TaskSpec",
    "TaskStatus",
    "Worker",
    "WorkerStatus",
]
