"""What counts against each budget, and how many more reservations fit.

Spend is counted on the budget's row as it is recorded, so no check reads the spend table except
the first of each period. Reservations are on the claims, so they end when their claims do.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Executable, func, select, union_all, update

from planstore import records
from planstore.core import event_log
from planstore.core.event_log import Entry, Subject
from planstore.core.spend.amounts import NO_DOLLARS, Amounts
from planstore.db.sql import AnySelect, among
from planstore.db.statements import Pending, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.db.types import ALL_TIME, WholeSum
from planstore.models import Budget, Claim, Spend, Task, Worker
from planstore.models.claims import HAS_RESERVATION
from planstore.records import BudgetPeriod, EventKind
from planstore.records.validation import MAX_INTEGER, MONEY


class Spender(NamedTuple):
    """Whose work it is."""

    project_id: str
    plan_id: str | None
    provider: str | None


class BudgetRow(NamedTuple):
    """A budget, with its count of the period that began at `counted_from`."""

    pk: int
    project_id: str
    provider: str | None
    plan_id: str | None
    period: BudgetPeriod | None
    usd: Decimal | None
    tokens: int | None
    counted_from: datetime | None
    spent_usd: Decimal
    spent_tokens: int

    @property
    def spent(self) -> Amounts:
        """The stored count."""
        return Amounts(self.spent_usd, self.spent_tokens)

    def covers(self, spender: Spender) -> bool:
        """Whether the work counts against it."""
        return (
            self.project_id == spender.project_id
            and self.plan_id in (None, spender.plan_id)
            and self.provider in (None, spender.provider)
        )

    def is_exhausted_by(self, spent: Amounts) -> bool:
        """Whether this much spend reaches one of its caps."""
        return spent.reaches(self.usd, self.tokens)

    def event(self, kind: EventKind, stream: str, actor: str | None, **more: object) -> Entry:
        """An event about it, which names its scope and its caps."""
        usd = None if self.usd is None else str(self.usd)
        payload = {
            "provider": self.provider,
            "period": self.period,
            "usd": usd,
            "tokens": self.tokens,
        }
        return Entry(kind, stream, actor, payload | more, Subject(self.project_id, self.plan_id))


class _EqualReservations(NamedTuple):
    spender: Spender
    each: Amounts
    claims: int


class _Sums(NamedTuple):
    usd: Decimal | None
    tokens: int


BUDGETS = select(*columns_of(BudgetRow, Budget)).order_by(Budget.pk)


def _covering(
    project_ids: Collection[str], plan_ids: Collection[str], provider: str | None
) -> AnySelect:
    return BUDGETS.where(
        among(Budget.project_id, project_ids),
        Budget.plan_id.is_(None) | among(Budget.plan_id, plan_ids),
        Budget.provider.is_(None) | (Budget.provider == provider),
    )


_find_covering = query(BudgetRow)(_covering)


@query(BudgetRow)
def _lock_covering(
    project_ids: Collection[str], plan_ids: Collection[str], provider: str | None
) -> Executable:
    return _covering(project_ids, plan_ids, provider).with_for_update(key_share=True)


@query(_EqualReservations)
def _reservations_in(project_ids: Collection[str]) -> Executable:
    # Subqueries, since a planner might serve a join by reading every task.
    is_its_task = Task.pk == Claim.task_pk
    spender = columns_of(
        Spender,
        project_id=select(Task.project_id).where(is_its_task).scalar_subquery(),
        plan_id=select(Task.plan_id).where(is_its_task).scalar_subquery(),
        provider=select(Worker.provider).where(Worker.id == Claim.worker_id).scalar_subquery(),
    )
    amounts = columns_of(Amounts, usd=Claim.reserved_usd, tokens=Claim.reserved_tokens)
    reservations = select(*spender, *amounts).where(HAS_RESERVATION)
    rows = union_all(
        reservations.where(among(Claim.reserved_in, project_ids)),
        reservations.where(Claim.reserved_in.is_(None)),
    ).subquery()
    # Counted and not summed, since a sum could pass 64 bits.
    return select(*rows.c, func.count().label("claims")).group_by(*rows.c)


@query(_Sums)
def _sum_spend(budget_pk: int, start: datetime, end: datetime) -> Executable:
    tokens = func.sum(Spend.input_tokens + Spend.output_tokens, type_=WholeSum)
    return select(*columns_of(_Sums, usd=func.sum(Spend.cost_usd), tokens=tokens)).where(
        Budget.pk == budget_pk,
        Spend.project_id == Budget.project_id,
        Spend.occurred_at >= start,
        Spend.occurred_at < end,
        Budget.provider.is_(None) | (Budget.provider == Spend.provider),
        Budget.plan_id.is_(None) | (Budget.plan_id == Spend.plan_id),
    )


@command
def _store_count(budget_pk: int, start: datetime, usd: Decimal, tokens: int) -> Executable:
    budget = update(Budget).where(Budget.pk == budget_pk)
    return budget.values(counted_from=start, spent_usd=usd, spent_tokens=tokens)


class BudgetUsage:
    """Budgets that have been asked for, with what is spent and reserved against each."""

    def __init__(
        self,
        tx: Transaction,
        budgets: Pending[BudgetRow],
        project_ids: Collection[str],
        *,
        locked: bool,
    ) -> None:
        self._tx, self._budgets, self._are_locked = tx, budgets, locked
        self._by_scope = budgets.into(_group_by_scope)
        self._reserved = _reservations_in.send(tx, project_ids).into(_sum_by_spender)
        self._spent: dict[int, Amounts] = {}

    def all(self) -> list[records.Budget]:
        """Every budget that was asked for."""
        return [self._record(budget) for budget in self._budgets.all()]

    def of(self, spender: Spender) -> list[records.Budget]:
        """Those that cover some work, oldest first."""
        scopes = {(spender.project_id, None), (spender.project_id, spender.plan_id)}
        in_scope = (budget for scope in scopes for budget in self._by_scope()[scope])
        return [self._record(budget) for budget in sorted(in_scope) if budget.covers(spender)]

    def add_reservation(self, spender: Spender, amounts: Amounts) -> None:
        """Count a reservation that has just been made."""
        of_project = self._reserved()[spender.project_id]
        of_project[spender] = of_project[spender].plus(amounts)

    def _record(self, budget: BudgetRow) -> records.Budget:
        reserved = Amounts()
        for spender, amounts in self._reserved()[budget.project_id].items():
            if budget.covers(spender):
                reserved = reserved.plus(amounts)
        scope = (budget.project_id, budget.provider, budget.plan_id, budget.period)
        return records.Budget(*scope, budget.usd, budget.tokens, *self._spent_on(budget), *reserved)

    def _spent_on(self, budget: BudgetRow) -> Amounts:
        if is_current(self._tx, budget):
            return budget.spent
        if budget.pk not in self._spent:
            self._spent[budget.pk] = (recount if self._are_locked else count)(self._tx, budget)
        return self._spent[budget.pk]


def _group_by_scope(budgets: list[BudgetRow]) -> dict[tuple[str, str | None], list[BudgetRow]]:
    found = defaultdict(list)
    for budget in budgets:
        found[budget.project_id, budget.plan_id].append(budget)
    return found


def _sum_by_spender(rows: list[_EqualReservations]) -> dict[str, dict[Spender, Amounts]]:
    """For each project, what each of its spenders has reserved."""
    found: dict[str, dict[Spender, Amounts]] = defaultdict(lambda: defaultdict(Amounts))
    for spender, each, claims in rows:
        of_project = found[spender.project_id]
        of_project[spender] = of_project[spender].plus(each, times=claims)
    return found


def covering(
    tx: Transaction,
    project_ids: Collection[str],
    plan_ids: Collection[str],
    provider: str | None,
    *,
    lock: bool,
) -> BudgetUsage:
    """The budgets of a provider's work in plans. Locked, they stay as they are until we commit."""
    budgets = (_lock_covering if lock else _find_covering).send(tx, project_ids, plan_ids, provider)
    return BudgetUsage(tx, budgets, project_ids, locked=lock)


def left(budget: records.Budget) -> Amounts:
    """What is neither spent nor reserved."""
    used = Amounts(budget.spent_usd, budget.spent_tokens).plus(
        Amounts(budget.held_usd, budget.held_tokens)
    )
    usd = Decimal(MAX_INTEGER) if budget.usd is None else MONEY.subtract(budget.usd, used.usd)
    tokens = MAX_INTEGER if budget.tokens is None else budget.tokens - used.tokens
    return Amounts(max(usd, NO_DOLLARS), max(tokens, 0))


def room(budget: records.Budget, reservation: Amounts) -> int:
    """How many more claims, each with this reservation, the budget allows."""
    rest = left(budget)
    if not rest.usd or not rest.tokens:
        return 0
    by_usd = int(MONEY.divide_int(rest.usd, reservation.usd)) if reservation.usd else MAX_INTEGER
    by_tokens = rest.tokens // reservation.tokens if reservation.tokens else MAX_INTEGER
    return min(by_usd, by_tokens)


def charge(tx: Transaction, spender: Spender, amounts: Amounts) -> None:
    """Count spend that has just been inserted."""
    plan_ids = [] if spender.plan_id is None else [spender.plan_id]
    for budget in _lock_covering.all(tx, [spender.project_id], plan_ids, spender.provider):
        if is_current(tx, budget):
            spent = budget.spent.plus(amounts)
            _store(tx, budget, spent)
        else:
            spent = recount(tx, budget)
        if budget.is_exhausted_by(spent) and not budget.is_exhausted_by(spent.beyond(amounts)):
            log_exhausted(tx, budget, spent)


def log_exhausted(tx: Transaction, budget: BudgetRow, spent: Amounts) -> None:
    """Log that spend has just reached a budget. Reservations come and go, and do not count."""
    amounts = {"spent_usd": str(spent.usd), "spent_tokens": spent.tokens}
    event_log.write(
        tx, budget.event(EventKind.BUDGET_EXHAUSTED, event_log.SERVICE, None, **amounts)
    )


def is_current(tx: Transaction, budget: BudgetRow) -> bool:
    """Whether the row's counts are for the present period."""
    start, _ = _period(tx.now, budget.period)
    return budget.counted_from == start


def count(tx: Transaction, budget: BudgetRow) -> Amounts:
    """The present period's spend, from the spend table."""
    sums = _sum_spend.one(tx, budget.pk, *_period(tx.now, budget.period))
    return Amounts(sums.usd or NO_DOLLARS, sums.tokens)


def recount(tx: Transaction, budget: BudgetRow) -> Amounts:
    """Store the present period's spend on a locked budget."""
    spent = count(tx, budget)
    _store(tx, budget, spent)
    return spent


def _store(tx: Transaction, budget: BudgetRow, spent: Amounts) -> None:
    start, _ = _period(tx.now, budget.period)
    _store_count(tx, budget.pk, start, spent.usd, spent.tokens)


def _period(now: datetime, period: BudgetPeriod | None) -> tuple[datetime, datetime]:
    if period is None:
        return ALL_TIME
    day = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if period == BudgetPeriod.DAY:
        return day, day + timedelta(days=1)
    month = day.replace(day=1)
    return month, (month + timedelta(days=31)).replace(day=1)
