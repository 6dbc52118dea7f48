"""Budgets."""

import builtins
from decimal import Decimal
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from planstore import models, validation
from planstore.core import lookups
from planstore.core.claiming import fence
from planstore.core.spend import budget_usage
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import BudgetExceeded, InvalidInput
from planstore.models import Claim, Project, Run, Spend
from planstore.models.ledger import RUN_IS_LIVE
from planstore.records import Budget, BudgetPeriod, ClaimRef
from planstore.repositories.base import Repository, retried
from planstore.validation import MONEY, Amount

_OF_PROJECT = budget_usage.BUDGETS.where(models.Budget.project_id == bindparam("project"))
_IS_BUDGET = models.Budget.pk == bindparam("budget")
_GET = budget_usage.BUDGETS.where(_IS_BUDGET)
_INSERT = insert(models.Budget).returning(models.Budget.pk)
_UPDATE = update(models.Budget).where(_IS_BUDGET).returning(models.Budget.pk)
_DELETE = delete(models.Budget).where(_IS_BUDGET)
# FOR UPDATE waits for spend that is being inserted, which a new budget's count would miss.
_LOCK_PROJECT = select(Project.id).where(Project.id == bindparam("project")).with_for_update()
SET_HOLD = update(Claim).where(Claim.pk == bindparam("claim"))
_RUN_CAP = select(
    Run.max_cost_usd,
    select(func.sum(Spend.cost_usd)).where(Spend.run_pk == Run.pk).scalar_subquery(),
).where(Run.task_pk == bindparam("task"), RUN_IS_LIVE, Run.max_cost_usd.is_not(None))


class Budgets(Repository):
    """`store.budgets`. Once spend plus holds reach a budget, it lets no more claims through."""

    @retried
    def set(
        self,
        project_id: str,
        *,
        usd: Amount | None = None,
        tokens: int | None = None,
        provider: str | None = None,
        plan_id: str | None = None,
        period: str | None = None,
    ) -> Budget:
        """Cap dollars, tokens (input plus output) or both, in all or for each "day" or "month".

        It replaces a budget with the same provider, plan and period. Earlier spend counts.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: There is no cap, or the plan is another project's.
        """
        if usd is None and tokens is None:
            raise InvalidInput("give usd or tokens; to remove a budget, use budgets.delete()")
        scope = _scope(provider, plan_id, period)
        caps = {
            "usd": validation.optional_money(usd, "usd"),
            "tokens": validation.optional_integer(tokens, "tokens"),
        }
        with self._db.write() as tx:
            if earlier := _find(tx, project_id, scope):
                pk = tx.scalar(_UPDATE, budget=earlier.pk, **caps)
            else:
                pk = tx.scalar(_INSERT, project_id=project_id, **scope, **caps)
            return budget_usage.with_usage(tx, tx.all(_GET, budget=pk), locked=True)[0]

    @retried
    def delete(
        self,
        project_id: str,
        *,
        provider: str | None = None,
        plan_id: str | None = None,
        period: str | None = None,
    ) -> bool:
        """Remove the budget with exactly this scope. False if there was none.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
        """
        scope = _scope(provider, plan_id, period)
        with self._db.write() as tx:
            budget = _find(tx, project_id, scope)
            return budget is not None and bool(tx.run(_DELETE, budget=budget.pk).rowcount)

    @retried
    def reserve(
        self, claim: ClaimRef, *, usd: Amount | None = None, tokens: int | None = None
    ) -> None:
        """Set what the claim holds from now on. Its spend draws that down, and its end frees it.

        Raises:
            BudgetExceeded: More does not fit a budget, or the run's `max_cost_usd`. The claim
                keeps the hold that it had.
            ClaimLost: The claim has ended.
        """
        if usd is None and tokens is None:
            raise InvalidInput("give usd or tokens; 0 frees a hold")
        token = fence.token_of(claim)
        usd = validation.optional_money(usd, "usd")
        tokens = validation.optional_integer(tokens, "tokens")
        with self._db.write() as tx:
            held = fence.hold(tx, token)
            if usd:
                _refuse_if_over_run_cap(tx, held, usd)
            usd = held.reserved_usd if usd is None else usd
            tokens = held.reserved_tokens if tokens is None else tokens
            more = (MONEY.subtract(usd, held.reserved_usd), tokens - held.reserved_tokens)
            provider = lookups.worker(tx, held.worker_id).provider
            scope = budget_usage.Scope(held.project_id, held.plan_id, provider)
            for budget in budget_usage.matching(tx, scope, lock=True):
                rests = budget_usage.left(budget)
                if any(extra > max(rest, 0) for extra, rest in zip(more, rests, strict=True)):
                    raise BudgetExceeded(
                        f"that does not fit the budget of {budget}; reserve less, or raise it"
                    )
            tx.run(SET_HOLD, claim=held.pk, reserved_usd=usd, reserved_tokens=tokens)

    def list(self, project_id: str) -> builtins.list[Budget]:
        """A project's budgets, oldest first, with what is spent and held.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            rows = tx.all(_OF_PROJECT, project=lookups.project(tx, project_id))
            return budget_usage.with_usage(tx, rows, locked=False)


def _scope(provider: object, plan_id: object, period: object) -> dict[str, Any]:
    return {
        "provider": validation.optional_identifier(provider, "provider"),
        "plan_id": validation.optional_identifier(plan_id, "plan_id"),
        "period": None if period is None else validation.member(period, BudgetPeriod, "period"),
    }


def _find(tx: Transaction, project_id: str, scope: dict[str, Any]) -> AnyRow | None:
    tx.one(_LOCK_PROJECT, project=lookups.project(tx, project_id))
    if scope["plan_id"] and lookups.plan(tx, scope["plan_id"]).project_id != project_id:
        raise InvalidInput(f"plan {scope['plan_id']!r} is not in project {project_id!r}")
    rows = tx.all(_OF_PROJECT, project=project_id)
    return next((r for r in rows if all(getattr(r, k) == v for k, v in scope.items())), None)


def _refuse_if_over_run_cap(tx: Transaction, claim: AnyRow, usd: Decimal) -> None:
    for cap, cost in tx.all(_RUN_CAP, task=claim.task_pk):
        if MONEY.add(cost or 0, usd) > cap:
            raise BudgetExceeded(
                f"the run has cost ${cost or 0} and its max_cost_usd is ${cap}; "
                "reserve less, or raise that with runs.start()"
            )
