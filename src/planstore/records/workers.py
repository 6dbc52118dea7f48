"""Sessions, which are processes, and the workers in them."""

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
    """An agent that claims tasks. `tasks` are those it has now, the latest last."""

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
    capabilities: tuple[str, ...] = ()

    @property
    def plan_id(self) -> str | None:
        """The plan of the worker's latest task."""
        return self.tasks[-1].plan_id if self.tasks else None

    @property
    def task_id(self) -> str | None:
        """The id of the worker's latest task."""
        return self.tasks[-1].id if self.tasks else None
