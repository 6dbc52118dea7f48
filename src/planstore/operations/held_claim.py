"""All that an agent does under its claim."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from planstore import validation
from planstore.core.claiming import fence, reading
from planstore.core.tasks import messages
from planstore.core.workers import leases
from planstore.db.retrying import write_retrying
from planstore.errors import ClaimLost
from planstore.jobs.outages import PASSING_ERRORS
from planstore.operations import adding, views
from planstore.records import Claim, ClaimOutcome, Spend, TaskSpec, Usage
from planstore.repositories import arguments
from planstore.store import Store


@dataclass(frozen=True)
class Report:
    """What a call has done. `outcome` is how the claim ended, or None if it goes on."""

    task: str
    outcome: ClaimOutcome | None
    message: str


@dataclass(frozen=True)
class Answered(Report):
    """What became of a question. With no `answer`, the claim has ended."""

    answer: str | None


class HeldClaim:
    """Each call keeps the claim's worker alive, and raises `ClaimLost` if the claim has ended.

    A repeat of the call that ended it is fine, and so is recording spend.
    """

    def __init__(self, store: Store, claim: Claim) -> None:
        self._store = store
        #: As it was when this object was made.
        self.claim = claim

    @classmethod
    def of_token(cls, store: Store, token: str) -> Self:
        """The claim with this token, live or not."""
        with store._db.read() as tx:
            found = reading.by_token.first(tx, arguments.token(token))
        return cls(store, fence.admit(found, list(ClaimOutcome)))

    def is_live(self) -> bool:
        """Whether the claim is still good."""
        with suppress(ClaimLost):
            return bool(self._store.claims.check(self.claim))
        return False

    def lease(self) -> timedelta | None:
        """How long each use keeps the claim. It is None if a process keeps the worker alive."""
        with self._store._db.read() as tx:
            return leases.lease_of.first(tx, self.claim.worker_id)

    def view(self, max_chars: int | None = None) -> views.View:
        """The task and its context, for JSON. It has no token."""
        context = self._store.claims.context(self.claim)
        return {
            "plan": context.plan.slug,
            "task": context.task,
            "attempt": self.claim.attempt,
            "deadline": self.claim.deadline,
            "context": context.as_markdown(max_chars),
        }

    def heartbeat(self) -> Report:
        """Only keep the worker alive."""
        with self._in_use():
            self._store.claims.check(self.claim)
        return self._report(None, f"The claim on {self.claim.task_id} is good.")

    def complete(self, evidence: Any) -> Report:
        """Mark the task done."""
        with self._in_use():
            self._store.claims.complete(self.claim, evidence)
        return self._report(ClaimOutcome.COMPLETED, f"Completed {self.claim.task_id}.")

    def fail(self, reason: str, max_retries: int, retry_in: timedelta | None = None) -> Report:
        """Report a failed attempt."""
        reason, id = validation.text(reason, "the reason"), self.claim.task_id
        with self._in_use():
            is_retried = self._store.claims.fail(
                self.claim, reason, max_retries=max_retries, retry_in=retry_in
            )
        if is_retried:
            return self._report(ClaimOutcome.RETRIED, f"{id} has failed, and will be retried.")
        return self._report(ClaimOutcome.FAILED, f"{id} has failed for good, and needs a person.")

    def release(self, reason: str | None = None, retry_in: timedelta | None = None) -> Report:
        """Put the task back in the queue, uncharged."""
        with self._in_use():
            self._store.claims.release(self.claim, reason, retry_in=retry_in)
        return self._report(ClaimOutcome.RELEASED, f"{self.claim.task_id} is back in the queue.")

    def send_back(self, task_ids: Sequence[str], note: str) -> Report:
        """Reopen work that the task depends on."""
        id = self.claim.task_id
        with self._in_use():
            was_sent = self._store.claims.send_back(self.claim, task_ids, note)
        if was_sent:
            message = f"The work is sent back, and {id} waits until it is done again."
            return self._report(ClaimOutcome.SENT_BACK, message)
        message = f"{id} has sent work back too often, and is blocked for a person to decide."
        return self._report(ClaimOutcome.BLOCKED, message)

    def ask(
        self, question: str, wait: timedelta, while_waiting: Callable[[], None] | None = None
    ) -> Answered:
        """Ask a person. If `while_waiting` raises, the claim and the question both stay."""
        id = self.claim.task_id
        with self._in_use():
            answer = self._store.claims._asker(self.claim, question, wait).ask(while_waiting)
        if answer is not None:
            return Answered(id, None, f"A person has answered. Go on with {id}.", answer)
        message = f"{id} is blocked until a person answers. The claim has ended: stop work on it."
        return Answered(id, ClaimOutcome.BLOCKED, message, None)

    def comment(self, text: str) -> Report:
        """Leave a message on the task."""
        text = validation.text(text, "the comment")
        with self._in_use():
            write_retrying(self._store._db, messages.append_as_holder, self.claim.token, text)
        return self._report(None, f"Left a comment on {self.claim.task_id}.")

    def add_task(self, spec: TaskSpec) -> adding.Added:
        """Add a task to the plan. If its id is empty, it gets one."""
        with self._in_use():
            return adding.under_claim(self._store, self.claim, spec)

    def record_spend(self, usage: Usage, provider: str | None, key: str | None) -> Spend:
        """Charge the task, by default under its worker's provider."""
        with self._in_use():
            provider = provider or self._store.workers.get(self.claim.worker_id).provider
            return self._store.spend.record(
                self.claim.project_id, provider, usage=usage, claim=self.claim, key=key
            )

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with suppress(ClaimLost):  # The call itself tells a repeat from a lost claim.
            self._store.claims.heartbeat(self.claim)
        try:
            yield
        finally:
            end_leases(self._store)

    def _report(self, outcome: ClaimOutcome | None, message: str) -> Report:
        return Report(self.claim.task_id, outcome, message)


def end_leases(store: Store) -> None:
    """End the leased workers whose claims have ended, or else leave that to the next reap."""
    with suppress(*PASSING_ERRORS):
        leases.end_workers_past_their_claim(store._db)
