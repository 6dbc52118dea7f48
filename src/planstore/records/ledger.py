"""The run ledger: runs, their steps, their transcripts and their forks."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

from planstore.records.tasks import TaskStatus


class RunStatus(StrEnum):
    """A run is live until it is `finished`."""

    RUNNING = "running"
    #: Its holder has suspended a step.
    SUSPENDED = "suspended"
    #: Its task waits for the prerequisites that it has spawned.
    WAITING = "waiting"
    #: For a claimant to resume it.
    QUEUED = "queued"
    FINISHED = "finished"


class StepStatus(StrEnum):
    """`running` and `suspended` are open, and `completed` and `failed` are final."""

    RUNNING = "running"
    SUSPENDED = "suspended"
    INTERRUPTED = "interrupted"
    COMPLETED = "completed"
    FAILED = "failed"


class ForkStatus(StrEnum):
    """A fork is `suspended` until it is resolved."""

    SUSPENDED = "suspended"
    RESUMED = "resumed"
    ABORTED = "aborted"


@dataclass(frozen=True, slots=True)
class StepExecution:
    """One try at a step. `rewound` means that a rewind has set its output aside."""

    id: str
    step_id: str
    status: StepStatus
    stack: Any = field(hash=False)
    output: Any = field(hash=False)
    telemetry: Any = field(hash=False)
    executable_id: str | None
    input_message_id: str | None
    base_checkpoint: str | None
    head_checkpoint: str | None
    rewound: bool
    started_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class Run:
    """The work on a task, across any number of claims, with all that resuming it takes.

    `outputs` has each completed step. `cost_usd` is the known cost of the run's spend, or None if
    it has spend and none with a cost. `created` is true only from the `runs.start` that made it.
    """

    id: str
    project_id: str
    plan_id: str
    task_id: str
    status: RunStatus
    has_live_claim: bool
    current_step_id: str | None
    rewind_to: str | None
    input: Any = field(hash=False)
    prefixes: Any = field(hash=False)
    max_cost_usd: Decimal | None
    outcome: str | None
    receipt: Any = field(hash=False)
    compacted: bool
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None
    cost_usd: Decimal | None
    depends_on: tuple[str, ...]
    outputs: Mapping[str, Any] = field(hash=False)
    open_steps: list[StepExecution] = field(hash=False)
    created: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Receipt:
    """How the work on a task ended. `run_id` is None if it ended without a run."""

    task_id: str
    task_status: TaskStatus
    run_id: str | None
    outcome: str
    receipt: Any = field(hash=False)


@dataclass(frozen=True, slots=True)
class WireFrame:
    """One message of a transcript: the provider's bytes, and your own JSON form of it.

    `tombstones` maps a tool call's id to text that stands in for its result. A `compacted` frame
    has no `raw` bytes left.
    """

    message_id: str
    parent_id: str | None
    vendor: str
    raw: bytes = field(repr=False)
    canonical: Any = field(hash=False)
    _: KW_ONLY
    prefix_digest: str | None = None
    tombstones: Mapping[str, str] = field(default_factory=dict, hash=False)
    compacted: bool = False


@dataclass(frozen=True, slots=True)
class Fork:
    """A child agent at one of its pauses, which are numbered from 1 by `epoch`."""

    fork_id: str
    epoch: int
    parent_execution_id: str
    stack: Any = field(hash=False)
    data: Any = field(default=None, hash=False)
    _: KW_ONLY
    status: ForkStatus = ForkStatus.SUSPENDED

    @property
    def id(self) -> str:
        """What `forks.resolve` takes: `<fork_id>#<epoch>`."""
        return f"{self.fork_id}#{self.epoch}"
