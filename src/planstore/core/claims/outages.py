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
#: An outage that it meets again so often, while others succeed, is its own failure.
_MOST_OWN_OUTAGES = 2
_MOST_LOOKED_AT = 1000
_SUCCESS, _OUTAGE = ClaimOutcome.COMPLETED, ClaimOutcome.PROVIDER_UNAVAILABLE


class _PassedOver(NamedTuple):
    pk: int
    outage_count: int


def _outcomes(provider: str | None, since: Any, *wanted: ClaimOutcome) -> AnySelect:
    claim, worker = aliased(Claim, name="other"), aliased(Worker, name="its_worker")
    was_live = worker.ended_at.is_(None) | (worker.ended_at > since)
    workers = select(worker.id).where(worker.provider == provider, was_live)
    is_theirs = among(claim.worker_id, workers.correlate_except(worker))
    found = select(claim.outcome).where(is_theirs, claim.ended_at > since)
    # In the order of their index, or else for a limit PostgreSQL may read from the oldest claim on.
    in_order = found.where(one_of(claim.outcome, wanted)).order_by(claim.worker_id, claim.ended_at)
    return in_order.correlate_except(claim)


@query(ClaimOutcome, replan=True)
def _successes_and_outages(provider: str, since: datetime) -> Executable:
    return _outcomes(provider, since, _SUCCESS, _OUTAGE).limit(constant(_MOST_LOOKED_AT))


@query(datetime)
def _end_of_attempt(task_pk: int, attempt: int) -> Executable:
    return select(Claim.ended_at).where(Claim.task_pk == task_pk, Claim.attempt == attempt)


@query(_PassedOver, replan=True)
def passed_over(plan_ids: Collection[str], provider: str) -> Executable:
    """The queued tasks that go last for a provider, as they may be what makes it fail."""
    successes = _outcomes(provider, Claim.ended_at, _SUCCESS)
    enough = successes.offset(constant(_SUCCESSES_BEFORE_ITS_TURN - 1)).limit(constant(1))
    goes_last = select(Claim.pk).where(
        IS_LAST_ATTEMPT,
        Claim.outcome == constant(_OUTAGE),
        type_coerce(provider, Text) == PROVIDER_OF_CLAIM,
        enough.scalar_subquery().is_(None),
    )
    tasks = select(*columns_of(_PassedOver, Task)).where(among(Task.plan_id, plan_ids), IS_SET_BACK)
    return tasks.where(goes_last.correlate(Task).scalar_subquery().is_not(None))


def meet(tx: Transaction, claim: ClaimRow, outage: Outage) -> tuple[Ending, TaskChanges]:
    """Pause the provider, unless the task is the cause. Says how the locked claim is to end."""
    own_provider = lookups.worker(tx, claim.worker_id).provider
    provider = outage.provider or own_provider
    changes, _ = counts.setbacks(tx, claim)
    if changes["outage_count"]:
        last_time = _end_of_attempt.one(tx, claim.task_pk, claim.attempt - 1)
        others = _successes_and_outages.all(tx, provider, last_time)
        successes, outages = others.count(_SUCCESS), others.count(_OUTAGE)
        changes["own_outage_count"] += successes > outages
        is_down = outages > 0 and outages >= successes
        if changes["own_outage_count"] >= _MOST_OWN_OUTAGES and not is_down:
            return endings.FAILED, changes
    changes["outage_count"] += 1

    until = tx.now + outage.until if isinstance(outage.until, timedelta) else outage.until
    if until is not None and until <= tx.now:
        until = None
    end = _pause(tx, provider, own_provider, outage.reason, until)
    if provider != own_provider:  # The pause does not keep the task from coming straight back.
        changes["not_before"] = end
    if until is None:
        return endings.OUTAGE, changes
    return endings.TIMED_OUTAGE, changes | TaskChanges(outage_since=None)


def _pause(
    tx: Transaction,
    provider: str,
    own_provider: str,
    reason: str,
    until: datetime | None,
) -> datetime:
    """Jobs that meet one outage together make one pause."""
    last = providers.lock_pause(tx, provider)
    if last and last.until > tx.now and (until is None or until < last.until + FIRST_PAUSE):
        return last.until
    earlier = 0
    if last and last.outage_at:
        since = (
            _successes_and_outages.all(tx, p, last.outage_at) for p in {provider, own_provider}
        )
        earlier = 0 if any(_SUCCESS in outcomes for outcomes in since) else last.outage_count
    end = until or tx.now + growing_pause(earlier)
    providers.store_pause(tx, providers.Pause(provider, end, reason, tx.now, earlier + 1))
    return end
