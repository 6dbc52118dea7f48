"""What counts against each budget, and how many more holds fit.

Spend is counted on the budget's row as it is recorded, so no check reads the spend table except
the first of each period. Holds are on the claims, so they end when their claims do.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from planstore import records, validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.db.types import ALL_TIME
from planstore.models import Budget, Claim, Spend, Task, Worker
from planstore.models.claims import HOLDS_RESERVATION
from planstore.records import BudgetPeriod
from planstore.validation import MAX_INTEGER, MONEY

_ZERO = Decimal("0.00")

BUDGETS = select(
    Budget.pk,
    Budget.project_id,
    Budget.provider,
    Budget.plan_id,
    Budget.period,
    Budget.usd.label("usd"),
    Budget.tokens,
    Budget.counted_from,
    Budget.spent_usd.label("spent_usd"),
    Budget.spent_tokens,
).order_by(Budget.pk)
_MATCHING = BUDGETS.where(
    Budget.project_id == bindparam("project"),
    Budget.provider.is_(None) | (Budget.provider == bindparam("provider")),
    Budget.plan_id.is_(None) | (Budget.plan_id == bindparam("plan")),
)
_LOCK_MATCHING = _MATCHING.with_for_update(key_share=True)
_STORE = update(Budget).where(Budget.pk == bindparam("budget"))
_SPENT = select(func.sum(Spend.cost_usd), func.sum(Spend.input_tokens + Spend.output_tokens)).where(
    Budget.pk == bindparam("budget"),
    Spend.project_id == Budget.project_id,
    Spend.occurred_at >= bindparam("start"),
    Spend.occurred_at < bindparam("end"),
    Budget.provider.is_(None) | (Budget.provider == Spend.provider),
    Budget.plan_id.is_(None) | (Budget.plan_id == Spend.plan_id),
)
_OF_CLAIM = select(Task.project_id).where(Task.pk == Claim.task_pk)
_HOLDS = select(
    _OF_CLAIM.scalar_subquery().label("project_id"),
    _OF_CLAIM.with_only_columns(Task.plan_id).scalar_subquery().label("plan_id"),
    select(Worker.provider).where(Worker.id == Claim.worker_id).scalar_subquery().label("provider"),
    Claim.reserved_usd.label("usd"),
    Claim.reserved_tokens.label("tokens"),
).where(HOLDS_RESERVATION)


class Amounts(NamedTuple):
    """Dollars and tokens."""

    usd: Decimal = _ZERO
    tokens: int = 0

    @classmethod
    def to_reserve(cls, usd: object, tokens: object) -> "Amounts":
        """The hold that a caller asks for."""
        return cls(
            validation.optional_money(usd, "reserve_usd") or _ZERO,
            validation.optional_integer(tokens, "reserve_tokens") or 0,
        )


class Scope(NamedTuple):
    """Whose work it is. A budget applies if it names nothing else."""

    project: str
    plan: str | None
    provider: str | None


def matching(tx: Transaction, scope: Scope, *, lock: bool) -> list[records.Budget]:
    """The budgets that apply. Locked, they stay as they are until we commit."""
    rows = tx.all(_LOCK_MATCHING if lock else _MATCHING, **scope._asdict())
    return with_usage(tx, rows, locked=lock)


def with_usage(tx: Transaction, rows: Sequence[AnyRow], *, locked: bool) -> list[records.Budget]:
    """The records of budgets."""
    holds = tx.all(_HOLDS) if rows else []
    budgets = []
    for row in rows:
        spent = Amounts(row.spent_usd, row.spent_tokens)
        if not is_current(tx, row):
            spent = recount(tx, row) if locked else count(tx, row)
        held = Amounts()
        for hold in (hold for hold in holds if _covers(row, hold)):
            held = _add(held, Amounts(hold.usd, hold.tokens))
        caps = (row.project_id, row.provider, row.plan_id, row.period, row.usd, row.tokens)
        budgets.append(records.Budget(*caps, *spent, *held))
    return budgets


def room(budget: records.Budget, hold: Amounts) -> int:
    """How many more claims, each with this hold, the budget allows."""

    def fits(rest: Decimal | int, wanted: Decimal | int) -> int:
        return 0 if rest <= 0 else int(MONEY.divide_int(rest, wanted)) if wanted else MAX_INTEGER

    usd, tokens = left(budget)
    return min(fits(usd, hold.usd), fits(tokens, hold.tokens))


def left(budget: records.Budget) -> Iterator[Decimal | int]:
    """The dollars, and then the tokens, that are neither spent nor held."""
    used_usd = MONEY.add(budget.spent_usd, budget.held_usd)
    yield MAX_INTEGER if budget.usd is None else MONEY.subtract(budget.usd, used_usd)
    used_tokens = budget.spent_tokens + budget.held_tokens
    yield MAX_INTEGER if budget.tokens is None else budget.tokens - used_tokens


def charge(tx: Transaction, scope: Scope, amounts: Amounts) -> None:
    """Count spend that has just been inserted."""
    for row in tx.all(_LOCK_MATCHING, **scope._asdict()):
        if is_current(tx, row):
            usd, tokens = _add(Amounts(row.spent_usd, row.spent_tokens), amounts)
            tx.run(_STORE, budget=row.pk, spent_usd=usd, spent_tokens=tokens)
        else:
            recount(tx, row)


def is_current(tx: Transaction, budget: AnyRow) -> bool:
    """Whether the row's counts are for the present period."""
    return bool(budget.counted_from == _period(tx.now, budget.period)[0])


def count(tx: Transaction, budget: AnyRow) -> Amounts:
    """The present period's spend, from the spend table."""
    start, end = _period(tx.now, budget.period)
    usd, tokens = tx.one(_SPENT, budget=budget.pk, start=start, end=end)
    return Amounts(usd or _ZERO, int(tokens or 0))


def recount(tx: Transaction, budget: AnyRow) -> Amounts:
    """Store the present period's spend on a locked budget."""
    spent, (start, _) = count(tx, budget), _period(tx.now, budget.period)
    tx.run(_STORE, budget=budget.pk, counted_from=start, spent_usd=spent.usd, spent_tokens=spent[1])
    return spent


def _period(now: datetime, period: BudgetPeriod | None) -> tuple[datetime, datetime]:
    if period is None:
        return ALL_TIME
    day = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if period == BudgetPeriod.DAY:
        return day, day + timedelta(days=1)
    month = day.replace(day=1)
    return month, (month + timedelta(days=31)).replace(day=1)


def _covers(budget: AnyRow, hold: AnyRow) -> bool:
    return (
        budget.project_id == hold.project_id
        and budget.plan_id in (None, hold.plan_id)
        and budget.provider in (None, hold.provider)
    )


def _add(first: Amounts, second: Amounts) -> Amounts:
    return Amounts(MONEY.add(first.usd, second.usd), first.tokens + second.tokens)
