"""The fence: whatever is done under a claim first locks its row and sees that it is live."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Executable, select, update

from planstore import records
from planstore.core.claims.retries import RetryPolicy
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import ClaimLost, ClaimNotFound
from planstore.models import Claim, Task
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome


class ClaimRow(NamedTuple):
    """A claim, with those columns of its task that nobody else changes while it is live."""

    pk: int
    token: str
    attempt: int
    worker_id: str
    session_id: str
    outcome: ClaimOutcome | None
    reason: str | None
    reserved_usd: Decimal
    reserved_tokens: int
    deadline: datetime | None
    retry_policy: Any
    task_pk: int
    task_id: str
    plan_id: str
    project_id: str
    retry_count: int
    reclaim_count: int
    send_back_count: int

    @property
    def policy(self) -> RetryPolicy | None:
        """The stored `retry_policy`, which only a claim of `worker.run` has."""
        return None if self.retry_policy is None else RetryPolicy(**self.retry_policy)


class EndedClaim(NamedTuple):
    """A claim that this call has ended."""

    token: str
    task_pk: int
    session_id: str
    report: Any


C = TypeVar("C", ClaimRow, records.Claim)

CLAIMS = select(*columns_of(ClaimRow, Claim, Task, task_id=Task.id)).join_from(Claim, Task)
LOCKED_CLAIMS = CLAIMS.order_by(Claim.pk).with_for_update(key_share=True, of=Claim)


@query(ClaimRow)
def _find_claim(token: str) -> Executable:
    return CLAIMS.where(Claim.token == token)


@query(ClaimRow)
def lock_claim(token: str) -> Executable:
    """Lock a claim, live or not."""
    return LOCKED_CLAIMS.where(Claim.token == token).order_by(None)


@query(EndedClaim)
def _end_live_claims(
    tokens: Collection[str], outcome: ClaimOutcome, reason: str | None, now: datetime
) -> Executable:
    live = select(Claim.pk).where(among(Claim.token, tokens), IS_LIVE)
    return (
        update(Claim)
        .where(among(Claim.pk, live.order_by(Claim.pk).with_for_update(key_share=True)))
        .values(ended_at=now, outcome=outcome, reason=reason)
        .returning(*columns_of(EndedClaim, Claim))
    )


def find(tx: Transaction, token: str, *, lock: bool = False) -> ClaimRow:
    """A claim, live or not."""
    return admit((lock_claim if lock else _find_claim).first(tx, token), list(ClaimOutcome))


def read(tx: Transaction, token: str) -> ClaimRow:
    """A claim that is live just now. It takes no lock."""
    return admit(_find_claim.first(tx, token))


def enter(tx: Transaction, token: str, *, repeats: Collection[ClaimOutcome] = ()) -> ClaimRow:
    """Lock a claim that is live, or that this same call has already ended in one of `repeats`."""
    return admit(lock_claim.first(tx, token), repeats)


def admit(claim: C | None, repeats: Collection[ClaimOutcome] = ()) -> C:
    """The claim, if it passes the fence."""
    if claim is None:
        raise ClaimNotFound("no claim has this token; stop working on the task")
    if claim.outcome is not None and claim.outcome not in repeats:
        raise lost(claim)
    return claim


def lost(claim: ClaimRow | records.Claim) -> ClaimLost:
    """The error for a claim that has ended."""
    return ClaimLost(
        f"the claim on task {claim.task_id!r} has ended ({claim.outcome}); stop working on it"
    )


def end(
    tx: Transaction, tokens: Sequence[str], outcome: ClaimOutcome, reason: str | None = None
) -> list[EndedClaim]:
    """End the claims that are live, and return them. The others must have ended in the same way."""
    return send_end(tx, tokens, outcome, reason)() if tokens else []


def send_end(
    tx: Transaction, tokens: Sequence[str], outcome: ClaimOutcome, reason: str | None = None
) -> Callable[[], list[EndedClaim]]:
    """`end`, without waiting. Nothing may be written for the claims before its result is asked."""
    reply = _end_live_claims.send(tx, tokens, outcome, reason, tx.now)

    def result() -> list[EndedClaim]:
        ended = {claim.token: claim for claim in reply.all()}
        for token in tokens:
            if token not in ended:
                admit(_find_claim.first(tx, token), [outcome])
        return [ended[token] for token in tokens if token in ended]

    return result
