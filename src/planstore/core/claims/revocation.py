"""Ends claims for somebody other than their holders: a person, the reaper or a deadline."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Executable, select

from planstore.core import locks
from planstore.core.claims import endings
from planstore.core.claims.endings import Ending, Reason
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS
from planstore.core.tasks import questions
from planstore.db.backend import Deadlock
from planstore.db.sql import AnySelect, among
from planstore.db.statements import query, row_lock
from planstore.db.transaction import Transaction
from planstore.models import Claim
from planstore.models.claims import IS_LIVE

_OVERDUE = "it overran its time limit"


def time_out(
    tx: Transaction, claims: Sequence[ClaimRow], max_reclaims: int = DEFAULT_MAX_RECLAIMS
) -> None:
    """End overdue claims. The time that a person takes to answer is not the task's fault."""
    alike: defaultdict[tuple[Ending, str], list[ClaimRow]] = defaultdict(list)
    for claim in sorted(claims, key=lambda claim: claim.plan_id):
        if question := _locked_question(tx, claim):
            alike[endings.UNANSWERED, question].append(claim)
        else:
            alike[endings.JOB_OVERRAN if claim.policy else endings.OVERRAN, _OVERDUE].append(claim)
    for (ending, reason), some in alike.items():
        endings.end(tx, some, ending, Reason(reason), max_reclaims=max_reclaims)


def _locked_question(tx: Transaction, claim: ClaimRow) -> str | None:
    """An answer takes the task's lock, so it is either seen here or finds the task blocked."""
    if questions.open_of_task.first(tx, claim.task_pk) is None:
        return None
    locks.tasks(tx, [claim.task_pk])
    question = questions.open_of_task.first(tx, claim.task_pk)
    return question.text if question else None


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
    tx: Transaction, task_pks: Collection[int], ending: Ending, reason: str | None
) -> None:
    """End the live claims on locked tasks. The caller moves the tasks."""
    if tokens := _find_live_tokens.all(tx, task_pks):
        # If a task was claimed while we waited for its lock, its holder may now be waiting for us.
        if _lock_free_claims_on.all(tx, task_pks) != tokens:
            raise Deadlock("a task was claimed while its claims were being ended; try again")
        endings.end_claims_only(tx, tokens, ending, reason)
