"""Changes what a live claim has reserved."""

from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Executable, func, select, update

from planstore.core import locks, lookups
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.spend import budget_usage
from planstore.core.spend.amounts import Amounts, NoRoom
from planstore.core.spend.budget_usage import BudgetUsage, Spender
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, Run, Spend
from planstore.models.ledger import RUN_IS_LIVE
from planstore.records.validation import MONEY


class _CappedRun(NamedTuple):
    max_cost_usd: Decimal
    cost_usd: Decimal | None


@command
def _set_reservation(claim_pk: int, project_id: str, usd: Decimal, tokens: int) -> Executable:
    claim = update(Claim).where(Claim.pk == claim_pk)
    return claim.values(reserved_in=project_id, reserved_usd=usd, reserved_tokens=tokens)


@query(_CappedRun)
def _capped_live_run(task_pk: int) -> Executable:
    cost = (
        select(func.sum(func.coalesce(Spend.cost_usd, Spend.assumed_usd)))
        .where(Spend.run_pk == Run.pk)
        .scalar_subquery()
    )
    run = select(*columns_of(_CappedRun, Run, cost_usd=cost)).where(Run.task_pk == task_pk)
    return run.where(RUN_IS_LIVE, Run.max_cost_usd.is_not(None))


def reserve(tx: Transaction, token: str, usd: Decimal | None, tokens: int | None) -> None:
    """Replace whichever amounts are given, or raise `BudgetExceeded`."""
    claim = fence.enter(tx, token)
    if usd and (run := passed_cap_of_run(tx, claim, usd)):
        raise NoRoom(
            f"the run has cost ${run.cost_usd or 0} and its max_cost_usd is ${run.max_cost_usd}; "
            "reserve less, or raise that with runs.start()"
        ).wanting(Amounts(usd))
    before = _reservation_of(claim)
    after = Amounts(before.usd if usd is None else usd, before.tokens if tokens is None else tokens)
    usage, _ = _lock_budgets(tx, claim)
    increase = after.beyond(before)
    for budget in usage.all():
        if any(increase.beyond(budget_usage.left(budget))):
            message = f"that does not fit the budget of {budget}; reserve less, or raise it"
            raise NoRoom(message).wanting(after)
    _set_reservation(tx, claim.pk, claim.project_id, *after)


def note_if_refused(tx: Transaction, claim: ClaimRow, wanted: Amounts) -> bool:
    """For a locked claim that is about to end: whether a budget will then have no such room."""
    _set_reservation(tx, claim.pk, claim.project_id, *Amounts())
    usage, spender = _lock_budgets(tx, claim)
    usage.note_refusal(spender, wanted)
    return not all(budget_usage.room(budget, wanted) for budget in usage.all())


def draw_down(tx: Transaction, claim: ClaimRow, spent: Amounts) -> None:
    """Take a charge from a locked claim's reservation."""
    if any(reservation := _reservation_of(claim)):
        _set_reservation(tx, claim.pk, claim.project_id, *reservation.beyond(spent))


def _reservation_of(claim: ClaimRow) -> Amounts:
    return Amounts(claim.reserved_usd, claim.reserved_tokens)


def _lock_budgets(tx: Transaction, claim: ClaimRow) -> tuple[BudgetUsage, Spender]:
    provider = lookups.worker(tx, claim.worker_id).provider
    locks.projects_for_reserving(tx, [claim.project_id])
    usage = budget_usage.covering(tx, [claim.project_id], [claim.plan_id], provider, lock=True)
    return usage, Spender(claim.project_id, claim.plan_id, provider)


def passed_cap_of_run(tx: Transaction, claim: ClaimRow, usd: Decimal) -> _CappedRun | None:
    """The claim's run, if so much more would pass its `max_cost_usd`."""
    run = _capped_live_run.first(tx, claim.task_pk)
    return run if run and MONEY.add(run.cost_usd or 0, usd) > run.max_cost_usd else None
