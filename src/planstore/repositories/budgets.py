"""Budgets."""

import builtins

from planstore.core import arguments
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef
from planstore.core.spend import budgets, reservations
from planstore.errors import InvalidInput
from planstore.records import (
    Budget,
    BudgetPeriod,
    validation,
)
from planstore.records.enum_literals import BudgetPeriodName
from planstore.records.validation import Amount
from planstore.repositories.base import Repository, writes


class Budgets(Repository):
    """`store.budgets`. Once spend and reservations reach a budget, it stops all claims."""

    @writes
    def set(
        self,
        project_id: ProjectRef,
        *,
        usd: Amount | None = None,
        tokens: int | None = None,
        provider: str | None = None,
        plan_id: PlanRef | None = None,
        period: BudgetPeriodName | None = None,
        actor: str | None = None,
    ) -> Budget:
        """Cap dollars, tokens (input plus output) or both, in all or for each "day" or "month".

        It replaces a budget with the same provider, plan and period. Earlier spend counts.

        Every budget that matches a claim applies to it.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: There is no cap, or the plan is another project's.
        """
        if usd is None and tokens is None:
            raise InvalidInput("give usd or tokens; to remove a budget, use budgets.delete()")
        scope = _scope(project_id, provider, plan_id, period)
        usd = validation.optional_money(usd, "usd")
        tokens, actor = validation.optional_integer(tokens, "tokens"), arguments.actor(actor)
        with self._db.write() as tx:
            return budgets.set_caps(tx, scope, usd, tokens, actor)

    @writes
    def delete(
        self,
        project_id: ProjectRef,
        *,
        provider: str | None = None,
        plan_id: PlanRef | None = None,
        period: BudgetPeriodName | None = None,
        actor: str | None = None,
    ) -> bool:
        """Remove the budget with exactly this scope. False if there was none.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
        """
        scope, actor = _scope(project_id, provider, plan_id, period), arguments.actor(actor)
        with self._db.write() as tx:
            return budgets.remove(tx, scope, actor)

    @writes
    def reserve(
        self, claim: ClaimRef, *, usd: Amount | None = None, tokens: int | None = None
    ) -> None:
        """Set the claim's reservation. Its spend draws that down, and its end frees it.

        Raises:
            BudgetExceeded: More does not fit a budget, or the run's `max_cost_usd`. The claim
                keeps the reservation that it had.
            ClaimLost: The claim has ended.
        """
        if usd is None and tokens is None:
            raise InvalidInput("give usd or tokens; 0 frees a reservation")
        token, usd = arguments.token(claim), validation.optional_money(usd, "usd")
        tokens = validation.optional_integer(tokens, "tokens")
        with self._db.write() as tx:
            reservations.reserve(tx, token, usd, tokens)

    def list(self, project_id: ProjectRef) -> builtins.list[Budget]:
        """A project's budgets, oldest first, with what is spent and held.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.project(project_id)
        with self._db.read(snapshot=True) as tx:
            return budgets.of_project(tx, project_id)


def _scope(
    project_id: ProjectRef, provider: str | None, plan_id: PlanRef | None, period: str | None
) -> budgets.BudgetScope:
    return budgets.BudgetScope(
        arguments.project(project_id),
        validation.optional_identifier(provider, "provider"),
        arguments.optional_plan(plan_id),
        None if period is None else validation.member(period, BudgetPeriod, "period"),
    )
