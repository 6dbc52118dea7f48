"""What follows when a task meets an outage of its provider.

The provider's claims show whether it has worked since, so a success has nothing to write.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Executable, Text, select, type_coerce
from sqlalchemy.orm import aliased

from planstore.core import lookups
from planstore.core.claims import counts, endings
from planstore.core.claims.causes import Outage
from planstore.core.claims.endings import Ending
from planstore.core.claims.fence import ClaimRow
from planstore.core.claims.retries import FIRST_PAUSE, growing_pause
from planstore.core.tasks.transitions import TaskChanges
from planstore.core.workers import providers
from planstore.core.workers.providers import Pause
from planstore.db.sql import AnySelect, among, constant, one_of
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Task, Worker
from planstore.models.claims import IS_LAST_ATTEMPT
from planstore.models.tasks import IS_SET_BACK
from planstore.models.workers import PROVIDER_OF_CLAIM
from planstore.records import ClaimOutcome

#: A task goes last until so many others have succeeded.
_SUCCESSES_BEFORE_ITS_TURN = 2
#: Once so many of its outages in a row were followed by another's success, they are its own.
_MOST_OWN_OUTAGES = 2
_MOST_LOOKED_AT = 1000
_SUCCESS, _OUTAGE = ClaimOutcome.COMPLETED, ClaimOutcome.PROVIDER_UNAVAILABLE


class _Attempt(NamedTuple):
    outcome: ClaimOutcome
    claimed_at: datetime
    ended_at: datetime


class _PassedOver(NamedTuple):
    pk: int
    outage_count: int


def _attempts(provider: str | None, since: Any, *wanted: ClaimOutcome) -> AnySelect:
    claim, worker = aliased(Claim, name="other"), aliased(Worker, name="its_worker")
    was_live = worker.ended_at.is_(None) | (worker.ended_at > since)
    workers = select(worker.id).where(worker.provider == provider, was_live)
    is_theirs = among(claim.worker_id, workers.correlate_except(worker))
    found = select(*columns_of(_Attempt, claim)).where(is_theirs, claim.ended_at > since)
    # In the order of their index, or else for a limit PostgreSQL may read from the oldest claim on.
    in_order = found.where(one_of(claim.outcome, wanted)).order_by(claim.worker_id, claim.ended_at)
    return in_order.correlate_except(claim)


@query(_Attempt, replan=True)
def _successes_and_outages(provider: str, since: datetime) -> Executable:
    return _attempts(provider, since, _SUCCESS, _OUTAGE).limit(constant(_MOST_LOOKED_AT))


@query(datetime)
def _end_of_attempt(task_pk: int, attempt: int) -> Executable:
    return select(Claim.ended_at).where(Claim.task_pk == task_pk, Claim.attempt == attempt)


@query(_PassedOver, replan=True)
def passed_over(plan_ids: Collection[str], provider: str) -> Executable:
    """The queued tasks that go last for a provider, as they may be what makes it fail."""
    successes = _attempts(provider, Claim.ended_at, _SUCCESS)
    enough = successes.offset(constant(_SUCCESSES_BEFORE_ITS_TURN - 1)).limit(constant(1))
    goes_last = select(Claim.pk).where(
        IS_LAST_ATTEMPT,
        Claim.outcome == constant(_OUTAGE),
        type_coerce(provider, Text) == PROVIDER_OF_CLAIM,
        enough.with_only_columns(enough.selected_columns.outcome).scalar_subquery().is_(None),
    )
    tasks = select(*columns_of(_PassedOver, Task)).where(among(Task.plan_id, plan_ids), IS_SET_BACK)
    return tasks.where(goes_last.correlate(Task).scalar_subquery().is_not(None))


def meet(tx: Transaction, claim: ClaimRow, outage: Outage) -> tuple[Ending, TaskChanges]:
    """Pause the provider, unless the task seems to be the cause. Says how the claim is to end.

    A success after a pause proves nothing, as a usage limit allows just that. So a suspect's outage
    makes no pause, and the provider's next task shows whether it was the task's own.
    """
    own_provider = lookups.worker(tx, claim.worker_id).provider
    provider = outage.provider or own_provider
    changes, _ = counts.setbacks(tx, claim)
    earlier, own = changes["outage_count"], changes["own_outage_count"]
    last_pause = providers.lock_pause(tx, provider)
    since = _outcomes_since_last_attempt(tx, claim, provider) if earlier else []
    was_alone = since[0] == _SUCCESS if since else own >= _MOST_OWN_OUTAGES
    is_suspect = was_alone and not (last_pause and last_pause.until > tx.now)
    changes["outage_count"], changes["own_outage_count"] = earlier + 1, own + 1 if is_suspect else 0
    if changes["own_outage_count"] >= _MOST_OWN_OUTAGES:
        return endings.FAILED, changes

    until = tx.now + outage.until if isinstance(outage.until, timedelta) else outage.until
    if until is not None and until <= tx.now:
        until = None
    began = None if _SUCCESS in since else changes["outage_since"]
    changes["outage_since"] = None if until else began or tx.now
    if is_suspect:
        end = tx.now + growing_pause(earlier)
    elif last_pause and _covers(last_pause, tx.now, until):
        end = last_pause.until
    else:
        in_a_row = _pauses_in_a_row(tx, last_pause, {provider, own_provider})
        if provider != own_provider:  # Its worker's successes may not have needed that provider.
            in_a_row = max(in_a_row, earlier)
        end = tx.now + growing_pause(in_a_row)
        if until:  # An end that has proved wrong before cannot shorten the pause.
            end = max(end, until) if in_a_row else until
        providers.store_pause(tx, Pause(provider, end, outage.reason, tx.now, in_a_row + 1))
    if provider != own_provider:  # No pause keeps the task from coming straight back.
        changes["not_before"] = end
    return endings.OUTAGE, changes


def _outcomes_since_last_attempt(
    tx: Transaction, claim: ClaimRow, provider: str
) -> list[ClaimOutcome]:
    """In order. A job that was under way may have succeeded with no more use of the provider."""
    last_time = _end_of_attempt.one(tx, claim.task_pk, claim.attempt - 1)
    others = _successes_and_outages.all(tx, provider, last_time)
    telling = [each for each in others if each.outcome == _OUTAGE or each.claimed_at >= last_time]
    telling.sort(key=lambda each: (each.ended_at, each.outcome == _SUCCESS))
    return [each.outcome for each in telling]


def _covers(pause: Pause, now: datetime, until: datetime | None) -> bool:
    """Jobs that meet one outage together make one pause."""
    return pause.until > now and (until is None or until < pause.until + FIRST_PAUSE)


def _pauses_in_a_row(tx: Transaction, last: Pause | None, of_providers: set[str]) -> int:
    if last is None or last.outage_at is None:
        return 0
    since = (a for p in of_providers for a in _successes_and_outages.all(tx, p, last.outage_at))
    return 0 if any(each.outcome == _SUCCESS for each in since) else last.outage_count
