"""Tasks, as they are specified and as they are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from planstore import validation


class TaskStatus(StrEnum):
    """`pending` and `ready` (approved) tasks can be claimed once their dependencies are met."""

    PENDING = "pending"
    READY = "ready"
    READY_PENDING_APPROVAL = "ready_pending_approval"
    RUNNING = "running"
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    DECOMPOSED = "decomposed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """A task to create. It is checked by the call that takes it.

    `acceptance` and `input` are JSON of your own. `parallel_group` and `parent_task_id` are
    labels, and `sequence_ordinal` only sorts: what a task waits for is `depends_on` alone.
    """

    id: str
    description: str
    _: KW_ONLY
    depends_on: Sequence[str] = ()
    priority: int = 0
    requires_approval: bool = False
    parallel_group: int | None = None
    sequence_ordinal: int | None = None
    acceptance: Any = field(default=None, hash=False)
    input: Any = field(default=None, hash=False)
    parent_task_id: str | None = None
    resources: Sequence[str] = ()
    done: bool = False

    def __post_init__(self) -> None:
        for name in ("depends_on", "resources"):
            value = getattr(self, name)
            if not isinstance(value, (tuple, str, bytes)) and isinstance(value, Iterable):
                object.__setattr__(self, name, tuple(validation.bounded(value)))


@dataclass(frozen=True, slots=True)
class Task:
    """A task at the moment it was read. `reason` is the last one given for a change of status."""

    id: str
    plan_id: str
    project_id: str
    description: str
    status: TaskStatus
    priority: int
    parallel_group: int | None
    sequence_ordinal: int | None
    acceptance: Any = field(hash=False)
    input: Any = field(hash=False)
    parent_task_id: str | None
    resources: tuple[str, ...]
    requires_approval: bool
    approved_at: datetime | None
    unmet_dependencies: int
    not_before: datetime | None
    claimed_by_session: str | None
    claimed_by_worker_id: str | None
    attempts: int
    retry_count: int
    reclaim_count: int
    reason: str | None
    evidence: Any = field(hash=False)
    created_at: datetime
    updated_at: datetime
