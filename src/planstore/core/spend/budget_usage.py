"""What counts against each budget, and how many more reservations fit.

Spend is counted on the budget's row as it is recorded, so no check reads the spend table except
the first of each period. Reservations are on the claims, so they end when their claims do.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, case, exists, func, select, union_all, update

from planstore import records
from planstore.core import event_log
from planstore.core.claims import holds
from planstore.core.event_log import Entry, Subject
from planstore.core.spend.amounts import NO_DOLLARS, Amounts
from planstore.db.sql import AnySelect, among
from planstore.db.statements import Pending, columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.db.types import ALL_TIME, WholeSum
from planstore.models import Budget, Claim, Spend, Task, Worker
from planstore.models.claims import HAS_RESERVATION
from planstore.models.workers import PROVIDER_OF_CLAIM
from planstore.records import BudgetPeriod, EventKind
from planstore.records.validation import MAX_INTEGER, MONEY


class Spender(NamedTuple):
    """Whose work it is."""

    project_id: str
    plan_id: str | None
    provider: str | None


class Spent(NamedTuple):
    """What counts against a budget, and how many of those dollars stand for unknown costs."""

    amounts: Amounts
    assumed_usd: Decimal = NO_DOLLARS

    def plus(self, other: "Spent") -> "Spent":
        """The sum."""
        assumed = MONEY.add(self.assumed_usd, other.assumed_usd)
        return Spent(self.amounts.plus(other.amounts), assumed)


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
    assumed_usd: Decimal
    refused_usd: Decimal | None
    refused_tokens: int | None

    @property
    def spent(self) -> Spent:
        """The stored count."""
        return Spent(Amounts(self.spent_usd, self.spent_tokens), self.assumed_usd)

    @property
    def refused(self) -> Amounts | None:
        """The last reservation that its spend left no room for."""
        if self.refused_usd is None or self.refused_tokens is None:
            return None
        return Amounts(self.refused_usd, self.refused_tokens)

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

    def lacks_room(self, spent: Amounts, reservation: Amounts) -> bool:
        """Whether this much spend keeps a reservation out, even once all others have ended."""
        return self.is_exhausted_by(spent) or spent.plus(reservation).passes(self.usd, self.tokens)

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
    assumed_usd: Decimal | None
    tokens: int


BUDGETS = select(*columns_of(BudgetRow, Budget)).order_by(Budget.pk)


def _covering(project_ids: Collection[str], plan_ids: Collection[str], provider: Any) -> AnySelect:
    return BUDGETS.where(
        among(Budget.project_id, project_ids),
        Budget.plan_id.is_(None) | among(Budget.plan_id, plan_ids),
        Budget.provider.is_(None) | (Budget.provider == provider),
    )


_find_covering = query(BudgetRow)(_covering)


@query(BudgetRow)
def covering_worker(project_ids: Collection[str], plan_ids: Collection[str], id: str) -> Executable:
    """The budgets of a worker's work in plans."""
    provider = select(Worker.provider).where(Worker.id == id).scalar_subquery()
    return _covering(project_ids, plan_ids, provider)


@query(BudgetRow)
def _lock_covering(
    project_ids: Collection[str], plan_ids: Collection[str], provider: str | None
) -> Executable:
    return _covering(project_ids, plan_ids, provider).with_for_update(key_share=True)


@query(_EqualReservations)
def _reservations_in(project_ids: Collection[str], now: datetime) -> Executable:
    def if_budgeted(column: Any, value: ColumnElement[str]) -> ColumnElement[str]:
        """Each look-up is made for every live claim, while others wait for the budgets' locks."""
        is_needed = exists().where(among(Budget.project_id, project_ids), column.is_not(None))
        return case((is_needed, value))

    # Subqueries, since a planner might serve a join by reading every task.
    project_id, plan_id = (
        select(column).where(Task.pk == Claim.task_pk).scalar_subquery()
        for column in (Task.project_id, Task.plan_id)
    )
    spender = columns_of(
        Spender,
        project_id=func.coalesce(Claim.reserved_in, project_id),
        plan_id=if_budgeted(Budget.plan_id, plan_id),
        provider=if_budgeted(Budget.provider, PROVIDER_OF_CLAIM),
    )
    amounts = columns_of(Amounts, usd=Claim.reserved_usd, tokens=Claim.reserved_tokens)
    reservations = select(*spender, *amounts).where(HAS_RESERVATION)
    of_claim = (PROVIDER_OF_CLAIM, Claim.reserved_usd, Claim.reserved_tokens)
    of_held = (Task.project_id, Task.plan_id, *map(holds.of_last_claim, of_claim))
    rows = union_all(
        reservations.where(among(Claim.reserved_in, project_ids)),
        reservations.where(Claim.reserved_in.is_(None)),
        holds.held_tasks(now).with_only_columns(*of_held),
    ).subquery()
    # Counted and not summed, since a sum could pass 64 bits.
    return select(*rows.c, func.count().label("claims")).group_by(*rows.c)


@query(_Sums)
def _sum_spend(budget_pk: int, start: datetime, end: datetime) -> Executable:
    tokens = func.sum(Spend.input_tokens + Spend.output_tokens, type_=WholeSum)
    dollars = {"usd": func.sum(Spend.cost_usd), "assumed_usd": func.sum(Spend.assumed_usd)}
    return select(*columns_of(_Sums, tokens=tokens, **dollars)).where(
        Budget.pk == budget_pk,
        Spend.project_id == Budget.project_id,
        Spend.occurred_at >= start,
        Spend.occurred_at < end,
        Budget.provider.is_(None) | (Budget.provider == Spend.provider),
        Budget.plan_id.is_(None) | (Budget.plan_id == Spend.plan_id),
    )


@command
def _store_count(
    budget_pk: int, start: datetime, usd: Decimal, tokens: int, assumed: Decimal
) -> Executable:
    budget = update(Budget).where(Budget.pk == budget_pk)
    return budget.values(
        counted_from=start, spent_usd=usd, spent_tokens=tokens, assumed_usd=assumed
    )


@command
def store_refusal(budget_pk: int, usd: Decimal | None, tokens: int | None) -> Executable:
    """Set or clear a budget's `refused`."""
    budget = update(Budget).where(Budget.pk == budget_pk)
    return budget.values(refused_usd=usd, refused_tokens=tokens)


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
        self._reserved = _reservations_in.send(tx, project_ids, tx.now).into(_sum_by_spender)
        self._spent: dict[int, Spent] = {}
        self._noted: set[int] = set()

    def all(self) -> list[records.Budget]:
        """Every budget that was asked for."""
        return [self._record(budget) for budget in self._budgets.all()]

    def of(self, spender: Spender) -> list[records.Budget]:
        """Those that cover some work, oldest first."""
        return [self._record(budget) for budget in self._covering(spender)]

    def note_refusal(self, spender: Spender, reservation: Amounts) -> None:
        """On locked budgets that the spend alone keeps a reservation out of, note that, once."""
        for budget in self._covering(spender) if self._are_locked else ():
            spent = self._spent_on(budget).amounts
            is_news = budget.pk not in self._noted and not budget.is_exhausted_by(spent)
            if is_news and budget.lacks_room(spent, reservation):
                self._noted.add(budget.pk)
                earlier = budget.refused if is_current(self._tx, budget) else None
                if earlier is None or not budget.lacks_room(spent, earlier):
                    store_refusal(self._tx, budget.pk, *reservation)
                    log_exhausted(self._tx, budget, spent, reservation)

    def add_reservation(self, spender: Spender, amounts: Amounts) -> None:
        """Count a reservation that has just been made."""
        of_project = self._reserved()[spender.project_id]
        of_project[spender] = of_project[spender].plus(amounts)

    def _covering(self, spender: Spender) -> list[BudgetRow]:
        scopes = {(spender.project_id, None), (spender.project_id, spender.plan_id)}
        in_scope = (budget for scope in scopes for budget in self._by_scope()[scope])
        return [budget for budget in sorted(in_scope) if budget.covers(spender)]

    def _record(self, budget: BudgetRow) -> records.Budget:
        reserved = Amounts()
        for spender, amounts in self._reserved()[budget.project_id].items():
            if budget.covers(spender):
                reserved = reserved.plus(amounts)
        scope = (budget.project_id, budget.provider, budget.plan_id, budget.period)
        spent, assumed = self._spent_on(budget)
        known = spent.beyond(Amounts(assumed)) if assumed else spent
        return records.Budget(*scope, budget.usd, budget.tokens, *known, *reserved, assumed)

    def _spent_on(self, budget: BudgetRow) -> Spent:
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


def counted(budget: records.Budget) -> Amounts:
    """The spend that counts against the caps."""
    return Amounts(budget.spent_usd, budget.spent_tokens).plus(Amounts(budget.assumed_usd))


def left(budget: records.Budget) -> Amounts:
    """What is neither spent nor reserved."""
    used = counted(budget).plus(Amounts(budget.held_usd, budget.held_tokens))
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


def charge(tx: Transaction, spender: Spender, new: Spent) -> bool:
    """Count spend that has just been inserted. Says whether it is now past a cap."""
    plan_ids, is_past = [] if spender.plan_id is None else [spender.plan_id], False
    for budget in _lock_covering.all(tx, [spender.project_id], plan_ids, spender.provider):
        if is_current(tx, budget):
            spent = _store(tx, budget, budget.spent.plus(new)).amounts
        else:
            spent = recount(tx, budget).amounts
        if budget.is_exhausted_by(spent) and not budget.is_exhausted_by(spent.beyond(new.amounts)):
            log_exhausted(tx, budget, spent)
        is_past |= spent.passes(budget.usd, budget.tokens)
    return is_past


def log_exhausted(
    tx: Transaction, budget: BudgetRow, spent: Amounts, refused: Amounts | None = None
) -> None:
    """Log that spend has just reached a budget, or has left no room for a reservation."""
    amounts = {"spent_usd": str(spent.usd), "spent_tokens": spent.tokens}
    if refused is not None:
        amounts |= {"refused_usd": str(refused.usd), "refused_tokens": refused.tokens}
    event_log.write(
        tx, budget.event(EventKind.BUDGET_EXHAUSTED, event_log.SERVICE, None, **amounts)
    )


def is_current(tx: Transaction, budget: BudgetRow) -> bool:
    """Whether the row's counts are for the present period."""
    start, _ = _period(tx.now, budget.period)
    return budget.counted_from == start


def spent_now(tx: Transaction, budget: BudgetRow) -> Amounts:
    """What counts against a budget in the present period."""
    return (budget.spent if is_current(tx, budget) else count(tx, budget)).amounts


def count(tx: Transaction, budget: BudgetRow) -> Spent:
    """The present period's spend, from the spend table."""
    sums = _sum_spend.one(tx, budget.pk, *_period(tx.now, budget.period))
    assumed = sums.assumed_usd or NO_DOLLARS
    return Spent(Amounts(sums.usd or NO_DOLLARS, sums.tokens).plus(Amounts(assumed)), assumed)


def recount(tx: Transaction, budget: BudgetRow) -> Spent:
    """Store the present period's spend on a locked budget."""
    if budget.refused:
        store_refusal(tx, budget.pk, None, None)
    return _store(tx, budget, count(tx, budget))


def _store(tx: Transaction, budget: BudgetRow, spent: Spent) -> Spent:
    start, _ = _period(tx.now, budget.period)
    _store_count(tx, budget.pk, start, *spent.amounts, spent.assumed_usd)
    return spent


def _period(now: datetime, period: BudgetPeriod | None) -> tuple[datetime, datetime]:
    if period is None:
        return ALL_TIME
    day = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if period == BudgetPeriod.DAY:
        return day, day + timedelta(days=1)
    month = day.replace(day=1)
    return month, (month + timedelta(days=31)).replace(day=1)
