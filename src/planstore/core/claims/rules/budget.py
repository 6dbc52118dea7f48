"""A claim and its reservation must fit every budget that covers them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists

from planstore import records
from planstore.core import locks
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.rule import UNLIMITED, Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.core.spend import budget_usage
from planstore.core.spend.amounts import Amounts
from planstore.core.spend.budget_usage import Spender
from planstore.db.transaction import Transaction
from planstore.models import Budget, Plan
from planstore.records import Explanation, WaitReason


class BudgetRule(Rule):
    """Lets through as many tasks as there are reservations that fit."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        # A budget that is being set just now must count our reservation.
        return claimant.is_reserving | exists().where(Budget.project_id == Plan.project_id)

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        project_ids, plan_ids = {plan.project_id for plan in plans}, [plan.id for plan in plans]
        if lock and any(claimant.reservation):
            locks.projects_for_reserving(tx, project_ids)
        self._usage = budget_usage.covering(tx, project_ids, plan_ids, claimant.provider, lock=lock)

    def room(self, plan: PlanRow) -> int:
        spender, reservation = self._spender(plan), self.claimant.reservation
        rooms = (budget_usage.room(budget, reservation) for budget in self._usage.of(spender))
        room = min(rooms, default=UNLIMITED)
        if not room:
            self._usage.note_refusal(spender, reservation)
        return room

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        return why_no_room(self._usage.of(self._spender(plan)), self.claimant.reservation)

    def count_claim(self, plan: PlanRow, task: records.Task) -> None:
        self._usage.add_reservation(self._spender(plan), self.claimant.reservation)

    def _spender(self, plan: PlanRow) -> Spender:
        return Spender(plan.project_id, plan.id, self.claimant.provider)


def why_no_room(budgets: Sequence[records.Budget], reservation: Amounts) -> Explanation | None:
    """The first of the budgets that the reservation does not fit."""
    for budget in budgets:
        if not budget_usage.room(budget, reservation):
            message = f"does not fit the budget of {budget}"
            return Explanation(WaitReason.OVER_BUDGET, message, budget=budget)
    return None
