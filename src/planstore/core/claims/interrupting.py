"""Ends the live claims on tasks for somebody other than their holders."""

from collections.abc import Collection

from sqlalchemy import Executable, select

from planstore.core.claims import fence
from planstore.db.backend import Deadlock
from planstore.db.sql import AnySelect, among
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.models import Claim
from planstore.models.claims import IS_LIVE
from planstore.records import ClaimOutcome


def _live_tokens(task_pks: Collection[int]) -> AnySelect:
    return select(Claim.token).where(among(Claim.task_pk, task_pks), IS_LIVE).order_by(Claim.pk)


_find_live_tokens = query(str)(_live_tokens)


@row_lock
def lock_claims_on(task_pks: Collection[int]) -> Executable:
    """Wait for what the tasks' holders are writing. It comes before the plan's and tasks' locks."""
    return _live_tokens(task_pks).with_for_update(key_share=True)


@query(str)
def _lock_free_claims_on(task_pks: Collection[int]) -> Executable:
    return _live_tokens(task_pks).with_for_update(key_share=True, skip_locked=True)


def end_claims_on(
    tx: Transaction, task_pks: Collection[int], outcome: ClaimOutcome, reason: str | None
) -> None:
    """End the live claims on locked tasks. The caller moves the tasks."""
    if tokens := _find_live_tokens.all(tx, task_pks):
        # If a task was claimed while we waited for its lock, its holder may now be waiting for us.
        if _lock_free_claims_on.all(tx, task_pks) != tokens:
            raise Deadlock("a task was claimed while its claims were being ended; try again")
        fence.end(tx, tokens, outcome, reason)
