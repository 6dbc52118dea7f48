"""The fence: whatever is done under a claim first locks its row and sees that it is live.

Locks are taken in one order: worker, claim, plan, task.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import bindparam, select, update

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import ClaimLost, ClaimNotFound, InvalidInput
from planstore.models import Claim, Task
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome, ClaimRef

#: Claims with their tasks. Only a claim's holder changes these columns of the task.
CLAIMS = select(
    Claim.pk,
    Claim.token,
    Claim.task_pk,
    Claim.attempt,
    Claim.worker_id,
    Claim.session_id,
    Claim.outcome,
    Claim.reserved_usd.label("reserved_usd"),
    Claim.reserved_tokens,
    Task.id,
    Task.plan_id,
    Task.project_id,
    Task.retry_count,
    Task.reclaim_count,
).join_from(Claim, Task)

_FIND = CLAIMS.where(Claim.token == bindparam("token"))
_LOCK = _FIND.with_for_update(key_share=True, of=Claim)
_END = (
    update(Claim)
    .where(among(Claim.token, "tokens"), IS_LIVE)
    .returning(Claim.token, Claim.task_pk, Claim.session_id)
)


def token_of(claim: ClaimRef) -> str:
    """The token of a claim, or the token itself."""
    token = getattr(claim, "token", claim)
    if not isinstance(token, str):
        raise InvalidInput(f"claim must be a Claim or its token, not {type(claim).__name__}")
    return validation.identifier(validation.storable(token), "the claim's token")


def find(tx: Transaction, token: str) -> AnyRow | None:
    """A claim, live or not, without locking it."""
    return tx.first(_FIND, token=token)


def lock(tx: Transaction, token: str) -> AnyRow | None:
    """Lock a claim, live or not."""
    return tx.first(_LOCK, token=token)


def hold(tx: Transaction, token: str, *, repeats: Collection[ClaimOutcome] = ()) -> AnyRow:
    """Lock a claim that is live, or that this same call has already ended in one of `repeats`."""
    return admit(lock(tx, token), repeats)


def admit(claim: AnyRow | None, repeats: Collection[ClaimOutcome] = ()) -> AnyRow:
    """The claim's row if it passes the fence."""
    if claim is None:
        raise ClaimNotFound("no claim has this token; stop working on the task")
    if claim.outcome is not None and claim.outcome not in repeats:
        raise lost(claim)
    return claim


def lost(claim: AnyRow) -> ClaimLost:
    """The error for a claim that has ended."""
    return ClaimLost(
        f"the claim on task {claim.id!r} has ended ({claim.outcome}); stop working on it"
    )


def end(
    tx: Transaction, tokens: Sequence[str], outcome: ClaimOutcome, reason: str | None = None
) -> list[AnyRow]:
    """End the claims that are live, and return them. The others must have ended in the same way."""
    rows = tx.all(_END, tokens=tokens, ended_at=tx.now, outcome=outcome, reason=reason)
    ended = {row.token: row for row in rows}
    for token in tokens:
        if token not in ended:
            admit(find(tx, token), [outcome])
    return [ended[token] for token in tokens if token in ended]
