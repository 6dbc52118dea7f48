"""Sets, lists and deletes budgets."""

from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Executable, delete, insert, update

from planstore import records
from planstore.core import locks, lookups
from planstore.core.spend.budget_usage import BUDGETS, BudgetRow, BudgetUsage
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Budget
from planstore.records import BudgetPeriod


class BudgetScope(NamedTuple):
    """What a budget caps. A project has one budget for each scope."""

    project_id: str
    provider: str | None
    plan_id: str | None
    period: BudgetPeriod | None


@query(BudgetRow)
def _budgets_of(project_id: str) -> Executable:
    return BUDGETS.where(Budget.project_id == project_id)


@query(BudgetRow)
def _insert_budget(
    project_id: str,
    provider: str | None,
    plan_id: str | None,
    period: BudgetPeriod | None,
    usd: Decimal | None,
    tokens: int | None,
) -> Executable:
    return (
        insert(Budget)
        .values(project_id=project_id, provider=provider, plan_id=plan_id, period=period)
        .values(usd=usd, tokens=tokens)
        .returning(*columns_of(BudgetRow, Budget))
    )


@query(BudgetRow)
def _set_caps(pk: int, usd: Decimal | None, tokens: int | None) -> Executable:
    budget = update(Budget).where(Budget.pk == pk)
    return budget.values(usd=usd, tokens=tokens).returning(*columns_of(BudgetRow, Budget))


@command
def _delete_budget(pk: int) -> Executable:
    return delete(Budget).where(Budget.pk == pk)


def set_caps(
    tx: Transaction, scope: BudgetScope, usd: Decimal | None, tokens: int | None
) -> records.Budget:
    """Create the scope's budget, or replace its caps."""
    if earlier := _find(tx, scope):
        budget = _set_caps.send(tx, earlier.pk, usd, tokens)
    else:
        budget = _insert_budget.send(tx, *scope, usd, tokens)
    return BudgetUsage(tx, budget, [scope.project_id], locked=True).all()[0]


def remove(tx: Transaction, scope: BudgetScope) -> bool:
    """Delete the scope's budget. False if it has none."""
    budget = _find(tx, scope)
    return budget is not None and bool(_delete_budget.count(tx, budget.pk))


def of_project(tx: Transaction, project_id: str) -> list[records.Budget]:
    """A project's budgets, oldest first."""
    budgets = _budgets_of.send(tx, lookups.project(tx, project_id))
    return BudgetUsage(tx, budgets, [project_id], locked=False).all()


def _find(tx: Transaction, scope: BudgetScope) -> BudgetRow | None:
    locks.project_for_new_budget(tx, lookups.project(tx, scope.project_id))
    if scope.plan_id is not None:
        lookups.plan_in(tx, scope.project_id, scope.plan_id)
    for budget in _budgets_of.all(tx, scope.project_id):
        if BudgetScope(budget.project_id, budget.provider, budget.plan_id, budget.period) == scope:
            return budget
    return None
