"""The event log, and the messages about a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class EventKind(StrEnum):
    """The kinds that planstore logs, with their payloads. `events.emit` takes any string."""

    #: `slug`, `status`, and the number of `tasks`.
    PLAN_CREATED = "plan.created"
    #: `from` and `to`.
    PLAN_STATUS_CHANGED = "plan.status_changed"
    #: `from` and `to`, under the name of each field that has changed.
    PLAN_UPDATED = "plan.updated"
    #: How many tasks were added, changed and so on.
    PLAN_SYNCED = "plan.synced"
    #: `slug`. The plan's other events are deleted with it.
    PLAN_DELETED = "plan.deleted"
    #: As `plan.deleted`.
    PLAN_PRUNED = "plan.pruned"
    #: It is logged only for a task that is added after its plan.
    TASK_CREATED = "task.created"
    #: As `plan.updated`. `depends_on` has the ids `added` and `removed`, and `approved_at` is there
    #: if the approval was withdrawn.
    TASK_UPDATED = "task.updated"
    #: The task is left waiting only for approval.
    TASK_APPROVAL_NEEDED = "task.approval_needed"
    #: `from`, `to` and any `reason`, as for every move by an operator.
    TASK_APPROVED = "task.approved"
    TASK_CLAIMED = "task.claimed"
    #: The evidence.
    WORKER_COMPLETED = "worker.completed"
    #: It will be retried. This and the next three have the fields of an `EventPayload`.
    TASK_FAILED = "task.failed"
    TASK_FAILED_TERMINAL = "task.failed_terminal"
    TASK_BLOCKED = "task.blocked"
    #: In place of `task.blocked`, if the reason has `needs_context`.
    TASK_CONTEXT_REQUESTED = "task.context_requested"
    #: `question`.
    TASK_QUESTION = "task.question"
    #: `question` and `answer`.
    TASK_ANSWERED = "task.answered"
    #: As `task.failed`. When a reviewer sends work back, also the ids of those `tasks`.
    TASK_RELEASED = "task.released"
    #: `reason`, `worker_id`, `reclaim_count` and `concurrent_claims`.
    TASK_RECLAIMED = "task.reclaimed"
    #: As `task.reclaimed`. After a job's last attempt, `task.failed_terminal` follows.
    TASK_TIMED_OUT = "task.timed_out"
    #: The ids of the new `tasks`.
    TASK_DECOMPOSED = "task.decomposed"
    #: The ids of the new `tasks`.
    TASK_SPAWNED = "task.spawned"
    #: An answer or an edit that moves a task logs this too.
    TASK_REQUEUED = "task.requeued"
    #: It also has the old `evidence`, if no claim has recorded that.
    TASK_REOPENED = "task.reopened"
    #: A tick in the plan's file, or a milestone that is reached.
    TASK_MARKED_DONE = "task.marked_done"
    TASK_SKIPPED = "task.skipped"
    TASK_CANCELLED = "task.cancelled"
    #: `message_id` and `role`.
    MESSAGE_ADDED = "message.added"
    #: `run_id`.
    RUN_STARTED = "run.started"
    #: `run_id`, `from` and `to`.
    RUN_STATUS_CHANGED = "run.status_changed"
    #: `run_id` and `outcome`.
    RUN_FINISHED = "run.finished"
    #: `worker_id` and `provider`. The next two also say why it ended.
    WORKER_STARTED = "worker.started"
    WORKER_TERMINATED = "worker.terminated"
    WORKER_CRASHED = "worker.crashed"
    #: `worker_id`, `provider` and `reason`.
    WORKER_SLOWED = "worker.slowed"
    #: `worker_id`.
    WORKER_SPED_UP = "worker.sped_up"
    #: `provider`, `until` and any `reason`.
    PROVIDER_PAUSED = "provider.paused"
    #: `provider`.
    PROVIDER_RESUMED = "provider.resumed"
    #: `provider`, and its new `limit` or null.
    PROVIDER_LIMITED = "provider.limited"
    #: `provider`, `period`, and the caps `usd` and `tokens`, which are null once it is deleted.
    BUDGET_CHANGED = "budget.changed"
    #: As `budget.changed`, with `spent_usd` and `spent_tokens`. If it has first left no room for a
    #: reservation, also `refused_usd` and `refused_tokens`.
    BUDGET_EXHAUSTED = "budget.exhausted"


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of the log. Its `id` is the cursor to resume from.

    `actor` is the session's id if a worker has acted, and the `actor=` argument if an operator has.
    """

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
    """A structured reason for a failure or a block. Empty fields are left out of the event.

    `reason`, or else `summary`, becomes the task's reason. `needs_context` turns a block into a
    question. The other fields are only recorded: they cause no retry, handoff or gate.
    """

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
    """Something said about a task, by an agent or to it. `content` is JSON.

    You choose the `role`. planstore uses "operator" for a person's note, "agent" for a holder's
    comment, "reviewer", "question" and "answer".
    """

    id: int
    plan_id: str
    task_id: str
    worker_id: str | None
    role: str
    content: Any = field(hash=False)
    occurred_at: datetime
