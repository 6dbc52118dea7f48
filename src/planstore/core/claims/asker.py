"""A holder's question from beginning to end: asking, waiting, and giving up."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from sqlalchemy import Executable, select

from planstore.core import event_log, lookups, waiting
from planstore.core.claims import endings, fence
from planstore.core.claims.endings import Reason
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.wait_conditions import WorkerNews
from planstore.core.event_log import Entry
from planstore.core.lookups import TaskRow
from planstore.core.masking import masked
from planstore.core.shared_state import SharedState
from planstore.core.tasks import messages, questions
from planstore.core.tasks.questions import IS_UNANSWERED
from planstore.core.watcher import Condition
from planstore.core.workers import heartbeats, leases
from planstore.core.workers.heartbeats import LiveWorker
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import ClaimLost, InvalidState
from planstore.models import Claim, Question
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome, EventKind

#: Empty while the wait goes on. Then it has the answer, or None if the task was blocked.
Result = list[str | None]


class _Asked(NamedTuple):
    token: str
    text: str


@query(_Asked)
def _still_waiting(tokens: Collection[str]) -> Executable:
    asked = select(*columns_of(_Asked, Claim, Question)).where(Question.task_pk == Claim.task_pk)
    return asked.where(among(Claim.token, tokens), IS_LIVE, IS_UNANSWERED)


@dataclass(frozen=True)
class AnswerOrEnd(Condition):
    """A claim's question has been answered or replaced, or the claim has ended."""

    token: str = field(repr=False)
    question: str

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have nothing left to wait for."""
        with database.read() as tx:
            unanswered = set(_still_waiting.all(tx, [each.token for each in conditions]))
        return [each for each in conditions if (each.token, each.question) not in unanswered]


class Asker:
    """Asks one question, and waits up to `wait` seconds for its answer."""

    #: As the last attempt found it.
    _worker: LiveWorker

    def __init__(
        self,
        database: Database,
        shared: SharedState,
        token: str,
        question: str,
        wait: float,
        on_tick: Callable[[], object] | None,
    ) -> None:
        self._database, self._shared = database, shared
        self._token, self._question = token, masked(question)
        self._deadline, self._on_tick = time.monotonic() + wait, on_tick
        self._has_asked = False

    def ask(self) -> str | None:
        """The answer. If time runs out, the task is blocked on the question."""
        result = self._attempt() or waiting.wait(
            self._shared.watcher,
            self._conditions(),
            self._attempt,
            self._deadline,
            on_tick=self._on_tick,
        )
        return (result or self._attempt())[0]

    async def ask_async(
        self, run: Callable[[Callable[[], Result]], Awaitable[Result]]
    ) -> str | None:
        """`ask`, for a coroutine. `run` makes an attempt where it cannot block the loop."""
        result = await run(self._attempt) or await waiting.wait_async(
            self._shared.watcher,
            self._conditions(),
            lambda: run(self._attempt),
            self._deadline,
            self._on_tick,
        )
        return (result or await run(self._attempt))[0]

    def _conditions(self) -> list[Condition]:
        news = WorkerNews(self._worker.id, self._worker.stale_after, self._shared.unreceived)
        return [AnswerOrEnd(self._token, self._question), news]

    def _attempt(self) -> Result:
        result = write_retrying(self._database, self._ask_or_give_up)
        self._has_asked = True
        self._shared.unreceived.clear([self._token])
        if result == [None]:
            leases.tidy(self._database, [self._token])
        return result

    def _ask_or_give_up(self, tx: Transaction) -> Result:
        is_out_of_time = time.monotonic() >= self._deadline
        if not is_out_of_time or leases.is_leased(self._token):
            with suppress(ClaimLost):  # The fence below tells a repeat from a lost claim.
                self._worker = heartbeats.beat_for_claim(tx, fence.read(tx, self._token))
        claim = fence.enter(tx, self._token, repeats=[ClaimOutcome.BLOCKED])
        if claim.outcome is not None:
            if claim.reason != self._question:
                raise fence.lost(claim)
            return [None]
        # An answer takes this lock too, so it is either seen here or finds the task blocked.
        task = lookups.task(tx, claim.plan_id, claim.task_id, lock=True)
        asked = questions.by_text.first(tx, task.pk, self._question)
        if asked and asked.answer is not None:
            return [asked.answer]
        if asked is None and self._has_asked:
            raise InvalidState("another question under this claim has replaced this one")
        if asked is None:
            messages.append(
                tx, task, messages.QUESTION, self._question, claim.worker_id, claim.session_id
            )
        if asked is None or asked.attempt != claim.attempt:
            self._put(tx, claim, task)
        if not is_out_of_time:
            return []
        endings.end(tx, [claim], endings.BLOCKED, Reason.given(self._question))
        return [None]

    def _put(self, tx: Transaction, claim: ClaimRow, task: TaskRow) -> None:
        questions.put(tx, task.pk, self._question)
        payload, subject = {"question": self._question}, event_log.about_task(task)
        kind, stream = EventKind.TASK_QUESTION, event_log.WORKER
        event_log.write(tx, Entry(kind, stream, claim.session_id, payload, subject))
