"""All that an agent does under its claim."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from planstore.core import arguments
from planstore.core.claims import context, fence, outcomes
from planstore.core.claims.asker import Asker
from planstore.core.claims.outcomes import Reason
from planstore.core.claims.retries import RetryPolicy
from planstore.core.tasks import messages
from planstore.core.workers import leases, reaper
from planstore.db.retrying import write_retrying
from planstore.display import views
from planstore.errors import TRANSIENT_ERRORS, ClaimLost, ClaimNotFound, PlanstoreError
from planstore.operations import adding
from planstore.records import Claim, ClaimOutcome, Spend, TaskSpec, Usage, validation
from planstore.store import Store, database_of, shared_state_of


@dataclass(frozen=True)
class CallResult:
    """What a call has done. `outcome` is how the claim ended, or None if it goes on."""

    task: str
    outcome: ClaimOutcome | None
    message: str


@dataclass(frozen=True)
class Answered(CallResult):
    """What became of a question. With no `answer`, the claim has ended."""

    answer: str | None


class HeldClaim:
    """Each call keeps the claim's worker alive, and raises `ClaimLost` if the claim has ended.

    A repeat of the call that ended it is fine, and so is recording spend.
    """

    def __init__(self, store: Store, claim: Claim) -> None:
        self._store, self._database = store, database_of(store)
        #: As it was when this object was made.
        self.claim = claim

    @classmethod
    def of_token(cls, store: Store, token: str) -> Self:
        """The claim with this token, live or not."""
        with database_of(store).read() as tx:
            found = context.claim_by_token.first(tx, arguments.token(token))
        if found is None:
            raise ClaimNotFound(
                "no claim has this token; if it is the one that `task claim` printed, and this is "
                "the same store, the task is gone: stop working on it"
            )
        return cls(store, found)

    def is_live(self) -> bool:
        """Whether the claim is still good."""
        with suppress(ClaimLost):
            return bool(self._store.claims.check(self.claim))
        return False

    def slug(self) -> str:
        """The slug of the task's plan."""
        return self._store.plans.get(self.claim.plan_id).slug

    def lease(self) -> timedelta | None:
        """How long each use keeps the claim. It is None if a process keeps the worker alive."""
        with self._database.read() as tx:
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

    def give_back(self) -> None:
        """Release a claim that its agent never received, if the store can be reached."""
        with suppress(PlanstoreError), self._in_use():
            write_retrying(self._database, outcomes.release_unreceived, [self.claim.token])

    def heartbeat(self) -> CallResult:
        """Keep the worker alive. It ends an overdue claim, since there may be no reaper."""
        with self._in_use():
            if self._is_overdue():
                write_retrying(self._database, reaper.end_if_live, self.claim.token)
            self._store.claims.check(self.claim)
        return CallResult(self.claim.task_id, None, f"You hold {self.slug()} {self.claim.task_id}.")

    def complete(self, evidence: Any) -> CallResult:
        """Mark the task done."""
        with self._in_use() as report:
            self._store.claims.complete(self.claim, evidence)
        return report(ClaimOutcome.COMPLETED, f"Completed {self.claim.task_id}.")

    def fail(self, reason: str, max_retries: int, retry_in: timedelta | None = None) -> CallResult:
        """Report a failed attempt.

        If `worker.run` made the claim, its policy applies, except that a `retry_in` above 0 stands.
        """
        why, id = Reason.given(validation.text(reason, "the reason")), self.claim.task_id
        requested = arguments.retry_policy(max_retries, retry_in or 0, resume=False)
        with self._in_use() as report:
            policy = self._supervisors_policy() or requested
            if retry_in:
                policy = policy._replace(retry_in=requested.retry_in)
            is_retried = write_retrying(
                self._database, outcomes.fail, self.claim.token, why, policy
            )
        if is_retried:
            return report(ClaimOutcome.RETRIED, f"{id} has failed, and will be retried.")
        return report(ClaimOutcome.FAILED, f"{id} has failed for good, and needs a person.")

    def release(self, reason: str | None = None, retry_in: timedelta | None = None) -> CallResult:
        """Put the task back in the queue, uncharged."""
        with self._in_use() as report:
            self._store.claims.release(self.claim, reason, retry_in=retry_in)
        return report(ClaimOutcome.RELEASED, f"{self.claim.task_id} is back in the queue.")

    def send_back(self, task_ids: Sequence[str], note: str) -> CallResult:
        """Reopen work that the task depends on."""
        id = self.claim.task_id
        with self._in_use() as report:
            was_sent = self._store.claims.send_back(self.claim, task_ids, note)
        if was_sent:
            message = f"The work is sent back, and {id} waits until it is done again."
            return report(ClaimOutcome.SENT_BACK, message)
        message = f"{id} has sent work back too often, and is blocked for a person to decide."
        return report(ClaimOutcome.BLOCKED, message)

    def ask(
        self, question: str, wait: timedelta, while_waiting: Callable[[], None] | None = None
    ) -> Answered:
        """Ask a person. If `while_waiting` raises, the claim and the question both stay."""
        id = self.claim.task_id
        question, shared = validation.text(question, "question"), shared_state_of(self._store)
        seconds = validation.seconds(wait, "wait", endless=True)
        with self._in_use():
            asker = Asker(self._database, shared, self.claim.token, question, wait=seconds)
            answer = asker.ask(while_waiting)
        if answer is not None:
            return Answered(id, None, f"A person has answered. Go on with {id}.", answer)
        message = (
            f"No answer came in time, so your claim on {id} has ended: stop working on it. "
            "It can be claimed again once a person has answered."
        )
        return Answered(id, ClaimOutcome.BLOCKED, message, None)

    def comment(self, text: str) -> CallResult:
        """Leave a message on the task."""
        text = validation.text(text, "the comment")
        with self._in_use():
            write_retrying(self._database, messages.append_as_holder, self.claim.token, text)
        return CallResult(self.claim.task_id, None, f"Left a comment on {self.claim.task_id}.")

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

    def _supervisors_policy(self) -> RetryPolicy | None:
        with self._database.read() as tx:
            return fence.find(tx, self.claim.token).policy

    def _is_overdue(self) -> bool:
        if self.claim.deadline is None:
            return False
        with self._database.read() as tx:
            return self.claim.deadline < tx.now

    @contextmanager
    def _in_use(self) -> Iterator[Callable[[ClaimOutcome, str], CallResult]]:
        """It gives the function that makes the report of a call that has ended the claim."""
        is_repeat = False
        try:
            self._store.claims.heartbeat(self.claim)
        except ClaimLost:  # Unless it is a repeat, the call itself raises this too.
            is_repeat = True

        def report(outcome: ClaimOutcome, message: str) -> CallResult:
            of_repeat = f"This was reported before, and the first report stands ({outcome})."
            return CallResult(self.claim.task_id, outcome, of_repeat if is_repeat else message)

        try:
            yield report
        finally:
            end_leases(self._store)


def end_leases(store: Store) -> None:
    """End the leased workers whose claims have ended, or else leave that to the next reap."""
    with suppress(*TRANSIENT_ERRORS):
        leases.end_workers_past_their_claim(database_of(store))
