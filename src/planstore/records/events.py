"""The event log, and the messages about a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class EventKind(StrEnum):
    """The kinds that planstore logs. `events.emit` takes any string."""

    PLAN_CREATED = "plan.created"
    PLAN_STATUS_CHANGED = "plan.status_changed"
    PLAN_UPDATED = "plan.updated"
    PLAN_SYNCED = "plan.synced"
    PLAN_DELETED = "plan.deleted"
    PLAN_PRUNED = "plan.pruned"
    TASK_CREATED = "task.created"
    TASK_UPDATED = "task.updated"
    TASK_APPROVAL_NEEDED = "task.approval_needed"
    TASK_APPROVED = "task.approved"
    TASK_CLAIMED = "task.claimed"
    WORKER_COMPLETED = "worker.completed"
    TASK_FAILED = "task.failed"
    TASK_FAILED_TERMINAL = "task.failed_terminal"
    TASK_BLOCKED = "task.blocked"
    TASK_CONTEXT_REQUESTED = "task.context_requested"
    TASK_QUESTION = "task.question"
    TASK_ANSWERED = "task.answered"
    TASK_RELEASED = "task.released"
    TASK_RECLAIMED = "task.reclaimed"
    TASK_TIMED_OUT = "task.timed_out"
    TASK_DECOMPOSED = "task.decomposed"
    TASK_SPAWNED = "task.spawned"
    TASK_REQUEUED = "task.requeued"
    TASK_REOPENED = "task.reopened"
    TASK_MARKED_DONE = "task.marked_done"
    TASK_SKIPPED = "task.skipped"
    TASK_CANCELLED = "task.cancelled"
    MESSAGE_ADDED = "message.added"
    RUN_STARTED = "run.started"
    RUN_STATUS_CHANGED = "run.status_changed"
    RUN_FINISHED = "run.finished"
    WORKER_STARTED = "worker.started"
    WORKER_TERMINATED = "worker.terminated"
    WORKER_CRASHED = "worker.crashed"
    WORKER_SLOWED = "worker.slowed"
    WORKER_SPED_UP = "worker.sped_up"
    PROVIDER_PAUSED = "provider.paused"
    PROVIDER_RESUMED = "provider.resumed"
    PROVIDER_LIMITED = "provider.limited"
    BUDGET_CHANGED = "budget.changed"
    BUDGET_EXHAUSTED = "budget.exhausted"


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of the log. Its `id` is the cursor to resume from."""

    id: int
    project_id: str | None
    plan_id: str | None
    task_id: str | None
    kind: str
    stream: str | None
    actor: str | None
    payload: Any = field(hash=False)
    occurred_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class EventPayload:
    """A structured reason for a failure or a block. Empty fields are left out of the event."""

    summary: str | None = None
    reason: str | None = None
    evidence: Sequence[str] = field(default=(), hash=False)
    handoff_to: str | None = None
    retryable: bool = False
    needs_context: Sequence[str] = field(default=(), hash=False)
    approval_required: bool = False
    provider: str | None = None
    provider_session_id: str | None = None
    operator_action: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """Something said about a task, by an agent or to it. `content` is JSON."""

    id: int
    plan_id: str
    task_id: str
    worker_id: str | None
    role: str
    content: Any = field(hash=False)
    occurred_at: datetime
