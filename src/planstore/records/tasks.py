"""Tasks, as they are specified and as they are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, TypedDict

from planstore.records import validation

_LIST_FIELDS = ("depends_on", "resources", "requires", "providers", "different_from", "labels")


class TaskStatus(StrEnum):
    """`pending` and `ready` (approved) tasks can be claimed once their dependencies are met."""

    PENDING = "pending"
    #: It was approved at its gate. A task that has no gate stays `pending`.
    READY = "ready"
    #: It is at its gate, until `tasks.approve`.
    READY_PENDING_APPROVAL = "ready_pending_approval"
    RUNNING = "running"
    #: It is set aside, until `tasks.requeue` or `tasks.answer`.
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    #: Its dependants go ahead without it.
    SKIPPED = "skipped"
    #: It was replaced with parts, for which its dependants wait.
    DECOMPOSED = "decomposed"
    #: It was stopped, and its dependants keep waiting.
    CANCELLED = "cancelled"

    @property
    def has_succeeded(self) -> bool:
        """Whether it is done, skipped or decomposed, and so needs no more work."""
        return self in SUCCEEDED


#: The statuses that let a task's dependants go ahead.
SUCCEEDED = (TaskStatus.DONE, TaskStatus.SKIPPED, TaskStatus.DECOMPOSED)


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """A task to create. It is checked by the call that takes it.

    `acceptance` and `input` are JSON of your own, but the `command` and `file_exists` in the first
    are the task's check. `parallel_group` and `parent_task_id` are only recorded, `labels` are for
    finding, and `sequence_ordinal` only sorts. A higher `priority` is claimed first.
    `requires_approval` puts it behind a gate, and `done` creates it as done. `resources` are the
    paths that it will change: tasks whose paths overlap never run at once.

    It waits for the tasks in `depends_on` and `different_from`, and until `start_after`. Its worker
    must have every capability in `requires`, be of one of the `providers` if any are given, and not
    be of a provider that completed a task in `different_from`. Each attempt may last `time_limit`.
    A `milestone` is never handed out: it is done as soon as its dependencies and its gate are met.

    `positional` says that the id is only the task's place in its list, so `plans.sync` finds the
    stored task by its text.

    Neither heartbeats nor a wait for an answer extend `time_limit`, and neither a requeue nor an
    approval clears `start_after`.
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
    requires: Sequence[str] = ()
    providers: Sequence[str] = ()
    different_from: Sequence[str] = ()
    labels: Sequence[str] = ()
    start_after: datetime | None = None
    time_limit: float | timedelta | None = None
    milestone: bool = False
    positional: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        for name in _LIST_FIELDS:
            value = getattr(self, name)
            if not isinstance(value, (tuple, str, bytes)) and isinstance(value, Iterable):
                object.__setattr__(self, name, tuple(validation.bounded(value)))


class EditableFields(TypedDict, total=False):
    """For type checkers, the fields of `TaskSpec` that `tasks.update` takes."""

    description: str
    priority: int
    requires_approval: bool
    parallel_group: int | None
    sequence_ordinal: int | None
    acceptance: Any
    input: Any
    parent_task_id: str | None
    resources: Sequence[str]
    requires: Sequence[str]
    providers: Sequence[str]
    different_from: Sequence[str]
    labels: Sequence[str]
    start_after: datetime | None
    time_limit: float | timedelta | None
    milestone: bool


@dataclass(frozen=True, slots=True)
class Task:
    """A task at the moment it was read. `reason` is the last one given for a change of status.

    `started_at` is the time of its first claim. `finished_at` is when it became done, skipped,
    decomposed, failed or cancelled, for as long as it stays so. `not_before` is the end of a retry
    delay, and `evidence` is what it was completed with. The fields of `TaskSpec` mean the same.

    `attempts` counts all of its claims. `retry_count` counts the failures that were retried, and
    `reclaim_count` the claims that the reaper took back. `tasks.requeue` and `tasks.reopen` zero
    those two.
    """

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
    requires: tuple[str, ...]
    providers: tuple[str, ...]
    different_from: tuple[str, ...]
    labels: tuple[str, ...]
    start_after: datetime | None
    time_limit: timedelta | None
    milestone: bool
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def check(self) -> dict[str, Any]:
        """The `command` and `file_exists` of its `acceptance`. It is empty if there is no check."""
        return check_in(self.acceptance)


def check_in(acceptance: Any) -> dict[str, Any]:
    """The parts of an acceptance that planstore runs."""
    parts = acceptance if isinstance(acceptance, dict) else {}
    return {
        key: parts[key] for key in ("command", "file_exists") if parts.get(key) not in (None, "")
    }
