"""What one client holds: at most one claim, on which all its tools act."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.spend.amounts import Amounts
from planstore.errors import InvalidState, WorkerLost
from planstore.operations.claiming import AttachedRequest
from planstore.operations.held_claim import HeldClaim
from planstore.operations.no_task import NoTask
from planstore.store import Store
from planstore.worker.attachment import Attachment

#: It raises if the client has cancelled the call, or has gone.
CheckCancelled = Callable[[], None]


class Connection(ABC):
    """A client's connection. Its calls may come on several threads at once."""

    #: What the agent should do once its claim has ended.
    next_step: str

    def __init__(self, store: Store, claimant: Claimant, held: HeldClaim | None) -> None:
        self.store, self.claimant = store, claimant
        #: The latest claim. One that has ended stays, so that its tools can say how it ended.
        self._latest = held

    def held(self, task_id: str | None = None) -> HeldClaim:
        """The claim that the tools act on, which must be for this task if one is named."""
        if (held := self._latest) is None:
            raise InvalidState("you hold no task; call claim_task first")
        if task_id not in (None, held.claim.task_id):
            raise InvalidState(
                f"nothing was done, as your latest claim is on {held.claim.task_id!r}, "
                f"and not on {task_id!r}; see show_task"
            )
        return held

    def holds(self, plan_id: str, task_id: str) -> bool:
        """Whether the client has a live claim on this task."""
        if (held := self._latest) is None:
            return False
        return (held.claim.plan_id, held.claim.task_id) == (plan_id, task_id) and held.is_live()

    @abstractmethod
    def project_id(self) -> str:
        """The only project that the client can reach."""

    @abstractmethod
    def claim(
        self, scope: ClaimScope, wait: timedelta, check_cancelled: CheckCancelled
    ) -> HeldClaim | NoTask:
        """The task that the client is to work on."""


class WorkerConnection(Connection):
    """A client with a worker of its own, which claims one task after another."""

    next_step = "Call claim_task for another task."

    def __init__(self, store: Store, worker: Attachment, project_id: Callable[[], str]) -> None:
        self._keep_alive, self._project_id = worker._keep_alive, project_id  # noqa: SLF001
        self._claiming = threading.Lock()
        super().__init__(store, Claimant.of(self._keep_alive.worker, Amounts()), None)

    def project_id(self) -> str:
        return self._project_id()

    def claim(
        self, scope: ClaimScope, wait: timedelta, check_cancelled: CheckCancelled
    ) -> HeldClaim | NoTask:
        if not self._claiming.acquire(blocking=False):
            raise InvalidState("another call of claim_task is under way; wait for its result")
        try:
            self._refuse_a_second_task()
            found = self._claim_with_a_live_worker(scope, wait, check_cancelled)
            if isinstance(found, HeldClaim):
                self._keep_unless_cancelled(found, check_cancelled)
            return found
        finally:
            self._claiming.release()

    def _refuse_a_second_task(self) -> None:
        """Giving the same task again would have two subagents on one connection both do it."""
        if self._latest is not None and self._latest.is_live():
            raise InvalidState(
                f"you already hold {self._latest.claim.task_id!r}, which show_task shows; "
                "first call complete_task, fail_task or release_task"
            )

    def _claim_with_a_live_worker(
        self, scope: ClaimScope, wait: timedelta, check_cancelled: CheckCancelled
    ) -> HeldClaim | NoTask:
        while True:
            request = AttachedRequest(self.store, scope, self._keep_alive)
            with suppress(WorkerLost):
                return request.claim(wait, check_cancelled)
            if not self._keep_alive.replace_if_reaped(request.worker_id):
                raise InvalidState(
                    "a person has ended this connection's worker; stop, and tell the user "
                    "that the planstore server must be restarted to claim more"
                )

    def _keep_unless_cancelled(self, held: HeldClaim, check_cancelled: CheckCancelled) -> None:
        self._latest = held  # First, so that the agent can find it if it cannot be given back.
        try:
            check_cancelled()
        except BaseException:
            held.give_back()
            raise


class ClaimConnection(Connection):
    """A client that was started for one claim, which belongs to whoever started it."""

    next_step = "You were started for this task alone, so stop here."

    def __init__(self, store: Store, held: HeldClaim) -> None:
        worker = store.workers.get(held.claim.worker_id)
        super().__init__(store, Claimant.of(worker, Amounts()), held)

    def project_id(self) -> str:
        return self.held().claim.project_id

    def claim(
        self, scope: ClaimScope, wait: timedelta, check_cancelled: CheckCancelled
    ) -> HeldClaim:
        held = self.held()
        claim = held.claim
        if scope.plan_id not in (None, claim.plan_id) or scope.task_id not in (None, claim.task_id):
            raise InvalidState(
                f"you were started for {claim.task_id!r}, and can take no other task; "
                "call claim_task with no arguments to see it"
            )
        held.heartbeat()
        return held
