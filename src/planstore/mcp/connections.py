"""What one client holds: at most one claim, on which all its tools act."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from planstore import Claim, ClaimLost, InvalidState, PlanstoreError, WorkerLost
from planstore.display import replies

if TYPE_CHECKING:
    from planstore import Attachment, Store

#: It raises if the client has cancelled the call, or has gone.
CheckCancelled = Callable[[], None]
_MOST_SECONDS_BETWEEN_BEATS = 20


class Connection(ABC):
    """A client's connection. Its calls may come on several threads at once."""

    #: What the agent should do once its claim has ended.
    next_step: str

    def __init__(self, store: "Store", claim: Claim | None) -> None:
        self.store = store
        #: The latest claim. One that has ended stays, so that its tools can say how it ended.
        self._latest = claim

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
    ) -> None:
        super().__init__(store, None)
        self._attaching = store.workers.attach(provider, capabilities=capabilities)
        self._project_id, self._claiming = project_id, threading.Lock()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        with self._attaching as self._worker:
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
            claim = self._worker.claim(
                plan_id,
                task_id,
                project_id=self.project_id(),
                wait=wait,
                while_waiting=check_cancelled,
            )
            self._keep_unless_cancelled(claim, check_cancelled)
            return claim
        except WorkerLost:
            raise InvalidState(
                "a person has ended this connection's worker; stop, and tell the user "
                "that the planstore server must be restarted to claim more"
            ) from None
        finally:
            self._claiming.release()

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
