"""What the jobs of a run share, and what each task keeps from one attempt to the next."""

import threading
from dataclasses import asdict, dataclass, field
from typing import Any

from planstore import Job, Plan, Store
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
    #: For each task that has yet to get its verdict, the agent that is to give it.
    reviewers: dict[str, str] = field(default_factory=dict)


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
    #: The id of the last message that an agent has acted on.
    last_message: int = 0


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
