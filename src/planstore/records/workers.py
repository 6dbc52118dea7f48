"""Sessions, which are processes, the workers in them, and what a worker's loop reports."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from planstore.records.tasks import Task


class WorkerStatus(StrEnum):
    """A worker is `running` while it has a task. `crashed` is the reaper's verdict."""

    IDLE = "idle"
    RUNNING = "running"
    TERMINATED = "terminated"
    CRASHED = "crashed"


@dataclass(frozen=True, slots=True)
class Session:
    """A supervisor or client process that uses the store."""

    id: str
    role: str
    pid: int | None
    pid_start_time: str | None
    host: str | None
    started_at: datetime
    last_heartbeat: datetime
    ended_at: datetime | None


@dataclass(frozen=True, slots=True)
class Worker:
    """An agent that claims tasks. `tasks` are those it has now, the latest last.

    One that `is_leased` was made by `claims.lease`, and ends with its claim.
    """

    id: str
    session_id: str
    provider: str
    model: str | None
    native_fanout: bool
    pid: int | None
    pid_start_time: str | None
    status: WorkerStatus
    stale_after: timedelta
    started_at: datetime
    last_heartbeat: datetime
    ended_at: datetime | None
    host: str | None
    tasks: tuple[Task, ...]
    capabilities: tuple[str, ...]
    is_leased: bool

    @property
    def plan_id(self) -> str | None:
        """The plan of the worker's latest task."""
        return self.tasks[-1].plan_id if self.tasks else None

    @property
    def task_id(self) -> str | None:
        """The id of the worker's latest task."""
        return self.tasks[-1].id if self.tasks else None


@dataclass(frozen=True, slots=True)
class JobCounts:
    """How the claims of one `worker.run` ended. Each is counted once.

    An attempt that failed or overran is `retried` if its task went back to the queue, and `failed`
    if that was its last. `handed_back` ones were released, blocked, decomposed, sent back or made
    to wait for what they spawned. `lost` ones were cancelled, reopened, reaped or reclaimed.
    """

    completed: int = 0
    retried: int = 0
    failed: int = 0
    handed_back: int = 0
    lost: int = 0


@dataclass(frozen=True, slots=True)
class Orphan:
    """A live agent process whose claim has ended, or whose supervisor is gone."""

    pid: int
    plan_id: str
    task_id: str
    worker_id: str
