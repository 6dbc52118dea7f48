"""What one client holds: at most one claim, on which all its tools act."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from planstore import (
    Claim,
    ClaimLost,
    InvalidState,
    NothingToClaim,
    PlanstoreError,
    Task,
    WorkerLost,
)
from planstore.display import replies
from planstore.mcp.completions import Completions

if TYPE_CHECKING:
    from planstore import Attachment, Store

#: It raises if the client has cancelled the call, or has gone.
CheckCancelled = Callable[[], None]
_MOST_SECONDS_BETWEEN_BEATS = 20
#: A release with a delay does not count against its task.
_MOMENT = 0.001


class Connection(ABC):
    """A client's connection. Its calls may come on several threads at once."""

    #: What the agent should do once its claim has ended.
    next_step: str

    def __init__(self, store: "Store", claim: Claim | None, checks: bool | None = None) -> None:
        self.store = store
        self.completions = Completions(store, checks)
        #: The latest claim. One that has ended stays, so that its tools can say how it ended.
        self._latest = claim
        self._last_report: tuple[Claim, object] | None = None

    def held(self, task_id: str | None = None) -> Claim:
        """The claim that the tools act on, which must be for this task if one is named."""
        if (claim := self._latest) is None:
            raise InvalidState("you hold no task; call claim_task first")
        if task_id not in (None, claim.task_id):
            raise InvalidState(
                f"nothing was done, as your latest claim is on {claim.task_id!r}, "
                f"and not on {task_id!r}; see show_task"
            )
        return claim

    def held_for_report(self, task_id: str | None, words: object) -> Claim:
        """`held`. A report that names no task, and repeats that on the task before, is refused."""
        claim = self.held(task_id)
        if self._last_report and task_id is None and words:
            last, last_words = self._last_report
            is_same_task = (last.plan_id, last.task_id) == (claim.plan_id, claim.task_id)
            if words == last_words and not is_same_task:
                raise InvalidState(
                    f"nothing was done, as that was your report on {last.task_id!r}, and you now "
                    f"hold {claim.task_id!r}; do that task, and then report on it, giving `task`"
                )
        self._last_report = claim, words
        return claim

    def notes(self) -> list[str]:
        """What people have left on the held task, and the agent has not been told."""
        return replies.notes(self.store, self._latest) if self._latest else []

    def live_claim(self) -> Claim | None:
        """The latest claim, unless it has ended."""
        with suppress(ClaimLost):
            return self._latest and self.store.claims.check(self._latest)
        return None

    @abstractmethod
    def kept_alive(self) -> AbstractContextManager[None]:
        """Keep the client's claims from being reaped, for the length of a block."""

    @abstractmethod
    def project_id(self) -> str:
        """The only project that the client can reach."""

    @abstractmethod
    def worker_id(self) -> str:
        """The worker whose claims are the client's."""

    @abstractmethod
    def claim(
        self, plan_id: str | None, task_id: str | None, wait: float, check_cancelled: CheckCancelled
    ) -> Claim:
        """The claim on the task that the client is to work on, or `NothingToClaim`."""


class WorkerConnection(Connection):
    """A client with a worker of its own, which claims one task after another."""

    next_step = "Call claim_task for another task."
    _worker: "Attachment"

    def __init__(
        self,
        store: "Store",
        provider: str,
        capabilities: Sequence[str],
        project_id: Callable[[], str],
        checks: bool | None = None,
        time_limit: timedelta | None = None,
    ) -> None:
        super().__init__(store, None, checks)
        self._time_limit = time_limit
        self._attaching = store.workers.attach(provider, capabilities=capabilities)
        self._project_id, self._claiming = project_id, threading.Lock()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        with self._attaching as self._worker:
            with self.completions:
                yield
            # Left to `attach`, it would not count, and the task could outlive client after client.
            with suppress(PlanstoreError):
                if claim := self.live_claim():
                    self.store.claims.release(claim, "its agent disconnected")

    def project_id(self) -> str:
        return self._project_id()

    def worker_id(self) -> str:
        return self._worker.id

    def claim(
        self, plan_id: str | None, task_id: str | None, wait: float, check_cancelled: CheckCancelled
    ) -> Claim:
        if not self._claiming.acquire(blocking=False):
            raise InvalidState("another call of claim_task is under way; wait for its result")
        try:
            # Giving the same task again would have two subagents on one connection both do it.
            if held := self.live_claim():
                raise InvalidState(
                    f"you already hold {held.task_id!r}, which show_task shows; "
                    "first call complete_task, fail_task or release_task"
                )
            if other := self._instead_of_a_command(plan_id, task_id):
                plan_id, task_id, wait = other.plan_id, other.id, 0
            claim = self._worker.claim(
                plan_id,
                task_id,
                project_id=self.project_id(),
                time_limit=self._time_limit,
                wait=wait,
                while_waiting=check_cancelled,
            )
            if why := self.completions.why_not(claim.task):  # It has become ready only just now.
                self.store.claims.release(claim, why, retry_in=_MOMENT)
                raise NothingToClaim(why)
            self._keep_unless_cancelled(claim, check_cancelled)
            return claim
        except WorkerLost:
            raise InvalidState(
                "a person has ended this connection's worker; stop, and tell the user "
                "that the planstore server must be restarted to claim more"
            ) from None
        finally:
            self._claiming.release()

    def _instead_of_a_command(self, plan_id: str | None, task_id: str | None) -> Task | None:
        """If the task that is asked for has a check that we may not run: the best that has none."""
        if self.completions.checks is not None:
            return None
        tasks, why_not = self.store.tasks, self.completions.why_not
        claimable = partial(tasks.claimable, self.project_id(), plan_id, worker_id=self.worker_id())
        asked_for = [tasks.get(plan_id, task_id)] if plan_id and task_id else claimable(limit=1)
        if not (asked_for and (why := why_not(asked_for[0]))):
            return None
        for task in [] if task_id else claimable():
            if not why_not(task):
                return task
        raise NothingToClaim(why, finished=task_id is None)  # Or the agent would keep asking.

    def _keep_unless_cancelled(self, claim: Claim, check_cancelled: CheckCancelled) -> None:
        self._latest = claim  # First, so that the agent can find it if it cannot be given back.
        try:
            check_cancelled()
        except BaseException:
            replies.give_back(self.store, claim)
            raise


class ClaimConnection(Connection):
    """A client that was started for one claim, which belongs to whoever started it."""

    next_step = "You were started for this task alone, so stop here."

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Only a lease. A supervisor beats for itself: an idle agent must not hide its death."""
        worker, stopped = self.store.workers.get(self.worker_id()), threading.Event()
        pause = min(worker.stale_after.total_seconds() / 4, _MOST_SECONDS_BETWEEN_BEATS)

        def renew() -> None:
            while worker.is_leased and not stopped.is_set():
                with suppress(PlanstoreError):  # The tools tell the agent what has happened.
                    self.store.claims.heartbeat(self.held())
                stopped.wait(pause)

        thread = threading.Thread(target=renew, name="planstore-lease", daemon=True)
        thread.start()
        try:
            with self.completions:
                yield
        finally:
            stopped.set()
            thread.join()

    def project_id(self) -> str:
        return self.held().project_id

    def worker_id(self) -> str:
        return self.held().worker_id

    def claim(
        self, plan_id: str | None, task_id: str | None, wait: float, check_cancelled: CheckCancelled
    ) -> Claim:
        claim = self.held()
        if plan_id not in (None, claim.plan_id) or task_id not in (None, claim.task_id):
            raise InvalidState(
                f"you were started for {claim.task_id!r}, and can take no other task; "
                "call claim_task with no arguments to see it"
            )
        self.store.claims.heartbeat(claim)
        return claim
