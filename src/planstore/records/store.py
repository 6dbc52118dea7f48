"""What a store says about itself."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class StatusCounts:
    """Active plans, and tasks in plans of any status. `ready` counts what `tasks.ready` lists."""

    active_plans: int
    ready: int
    running: int
    approval: int
    blocked: int
    failed: int


class AttentionKind(StrEnum):
    """What is stuck."""

    APPROVAL = "approval"
    QUESTION = "question"
    BLOCKED = "blocked"
    FAILED = "failed"
    #: Other tasks wait for a cancelled one.
    CANCELLED = "cancelled"
    #: Workers are live, but none fits the task.
    NO_CAPABLE_WORKER = "no_capable_worker"
    #: The task is first in line for a provider that is at its limit.
    PROVIDER_FULL = "provider_full"
    #: A plan is paused or `failed_partial`, and has queued tasks.
    PLAN_NOT_ACTIVE = "plan_not_active"
    PROVIDER_PAUSED = "provider_paused"
    #: A loop has slowed down after many failures in a row, or a handler of it will not stop.
    SLOWED_WORKER = "slowed_worker"
    #: A budget is used up, or has no room for a reservation, and queued tasks wait for it.
    OVER_BUDGET = "over_budget"
    #: A claim is past its deadline, and no reaper has ended it.
    OVERDUE = "overdue"
    #: The process of a worker on this machine has ended.
    DEAD_WORKER = "dead_worker"
    #: A worker has been silent for longer than its `stale_after`.
    SILENT_WORKER = "silent_worker"


@dataclass(frozen=True, slots=True)
class AttentionItem:
    """Something that is stuck: a `message` of one sentence, and the shell `command` that ends it.

    In the command, `<answer>`, `N` and `AMOUNT` are for a person to fill in. `about` is the
    whole question, reason or description, which the message only begins. `provider` is the one
    that is paused, or whose worker has slowed down.
    """

    kind: AttentionKind
    message: str
    since: datetime
    command: str
    about: str
    project_id: str | None
    plan_id: str | None
    task_id: str | None
    provider: str | None = None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True)
class DatabaseInfo:
    """A database's `name`, with no password, and its `revision`, which is None with no store.

    `latest` is this package's revision. `notes` are risks that an operator should know of.
    """

    name: str
    revision: str | None
    latest: str
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that `Store.check` found. `repaired` is true if that call also mended it."""

    kind: str
    message: str
    repaired: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True)
class Pruned:
    """How much `Store.prune` removed, or in a dry run, would remove.

    `kept_plan_ids` are old plans that were left whole, because a table of yours refers to them.
    """

    plans: int
    tasks: int
    runs: int
    events: int
    workers: int
    sessions: int
    kept_plan_ids: tuple[str, ...]
