"""What the jobs of a run share, and what each task keeps from one attempt to the next."""

import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from planstore import Job, Plan, Store, Task, TaskStatus
from planstore.runner.settings import Settings
from planstore.runner.worktrees import Branch

_KEY = "planstore run"


@dataclass
class Shared:
    """One run's. With no `branch`, it works in the current folder."""

    store: Store
    plan: Plan
    settings: Settings
    branch: Branch | None
    merging: threading.Lock = field(default_factory=threading.Lock)
    #: Why each agent that needs a person cannot work.
    locked_out: dict[str, str] = field(default_factory=dict)
    #: The tasks that others are `different_from`, for which it matters who completes them.
    judged: frozenset[str] = frozenset()
    #: For each task that needs one agent next, such as its reviewer, that agent.
    awaited: dict[str, str] = field(default_factory=dict)


@dataclass
class Saved:
    """How far a task has come. It is in the task's run, so a kill has nothing paid for twice."""

    #: Where the work is.
    folder: str = ""
    #: The id of the conversation that each agent would go on with, as a worker or as a reviewer.
    sessions: dict[str, str] = field(default_factory=dict)
    #: The `Session` of a turn whose spend may not all be recorded.
    open_turn: dict[str, Any] | None = None
    #: The agent that has said that the work is done, and what it said.
    author: str = ""
    report: str | None = None
    is_approved: bool = False
    conflicts: int = 0
    #: The commit to which the branch was about to be moved.
    commit: str | None = None
    #: The id of the last message that an agent has acted on.
    last_message: int = 0

    @classmethod
    def last_of(cls, store: Store, task: Task) -> "Saved":
        """As a task's last run has left it."""
        found = next((run.input for run in store.runs.list(task.plan_id, task.id)[::-1]), None)
        return cls(**found.get(_KEY, {})) if isinstance(found, dict) else cls()


def work_in(tasks: Iterable[Task]) -> list[Task]:
    """The tasks that an agent has yet to do."""
    return [task for task in tasks if not (task.finished_at or task.milestone)]


def spoils_folder(store: Store, task: Task) -> bool:
    """Whether a task has stopped with edits in the current folder that do not pass its check."""
    if task.status not in (TaskStatus.FAILED, TaskStatus.BLOCKED):
        return False
    verdicts = [each.checked for each in store.tasks.attempts(task.plan_id, task.id)[-1:]]
    has_failed = task.status == TaskStatus.FAILED or verdicts == [False]
    return has_failed and Saved.last_of(store, task).folder == str(Path.cwd())


class Checkpoint:
    """A task's `Saved`, as its job reads and writes it."""

    def __init__(self, store: Store, job: Job) -> None:
        self._runs, self._claim = store.runs, job.claim
        found = store.runs.start(job.claim).input
        self._input = found if isinstance(found, dict) else {"input": found} if found else {}
        self.saved = Saved(**self._input.get(_KEY, {}))

    def save(self) -> None:
        """Write it to the store."""
        self._runs.update_input(self._claim, self._input | {_KEY: asdict(self.saved)})
