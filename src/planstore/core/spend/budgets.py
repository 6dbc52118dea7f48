"""Sets, lists and deletes budgets."""

from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Executable, delete, insert, update

from planstore import records
from planstore.core import event_log, locks, lookups
from planstore.core.spend import budget_usage
from planstore.core.spend.budget_usage import BUDGETS, BudgetRow, BudgetUsage
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Budget
from planstore.records import BudgetPeriod, EventKind


class BudgetScope(NamedTuple):
    """What a budget caps. A project has one budget for each scope."""

    project_id: str
    provider: str | None
    plan_id: str | None
    period: BudgetPeriod | None


@query(BudgetRow)
def rows_of_project(project_id: str) -> Executable:
    """A project's budgets as they are stored, oldest first."""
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
    tx: Transaction, scope: BudgetScope, usd: Decimal | None, tokens: int | None, actor: str | None
) -> records.Budget:
    """Create the scope's budget, or replace its caps."""
    if earlier := _lock_project_and_find(tx, scope):
        reply = _set_caps.send(tx, earlier.pk, usd, tokens)
    else:
        reply = _insert_budget.send(tx, *scope, usd, tokens)
    (usage,) = BudgetUsage(tx, reply, [scope.project_id], locked=True).all()
    (budget,), spent = reply.all(), budget_usage.counted(usage)
    if earlier is None or (earlier.usd, earlier.tokens) != (usd, tokens):
        _log_change(tx, budget, actor)
    if budget.is_exhausted_by(spent) and not (earlier and earlier.is_exhausted_by(spent)):
        budget_usage.log_exhausted(tx, budget, spent)
    if budget.refused and not budget.lacks_room(spent, budget.refused):
        budget_usage.store_refusal(tx, budget.pk, None, None)
    return usage


def remove(tx: Transaction, scope: BudgetScope, actor: str | None) -> bool:
    """Delete the scope's budget. False if it has none."""
    budget = _lock_project_and_find(tx, scope)
    if budget is None or not _delete_budget.count(tx, budget.pk):
        return False
    _log_change(tx, budget._replace(usd=None, tokens=None), actor)
    return True


def of_project(tx: Transaction, project_id: str) -> list[records.Budget]:
    """A project's budgets, oldest first."""
    budgets = rows_of_project.send(tx, lookups.project(tx, project_id))
    return BudgetUsage(tx, budgets, [project_id], locked=False).all() if budgets.all() else []


def _log_change(tx: Transaction, budget: BudgetRow, actor: str | None) -> None:
    event_log.write(tx, budget.event(EventKind.BUDGET_CHANGED, event_log.ORCHESTRATOR, actor))


def _lock_project_and_find(tx: Transaction, scope: BudgetScope) -> BudgetRow | None:
    locks.project_for_new_budget(tx, lookups.project(tx, scope.project_id))
    if scope.plan_id is not None:
        lookups.plan_in(tx, scope.project_id, scope.plan_id)
    for budget in rows_of_project.all(tx, scope.project_id):
        if BudgetScope(budget.project_id, budget.provider, budget.plan_id, budget.period) == scope:
            return budget
    return None
