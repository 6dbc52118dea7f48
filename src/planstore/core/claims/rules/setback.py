"""What an earlier attempt has left a task to wait for."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists

from planstore import records
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.budget import why_no_room
from planstore.core.claims.rules.rule import Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.core.spend import budget_usage
from planstore.core.spend.amounts import Amounts
from planstore.core.spend.budget_usage import BudgetUsage, Spender
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import HAS_SETBACK, IS_SET_BACK
from planstore.records import Explanation, WaitReason


class SetbackRule(Rule):
    """Stops a task until its last agent has stopped, and a budget has room."""

    never_stops = ~HAS_SETBACK

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return exists().where(Task.plan_id == Plan.id, IS_SET_BACK).correlate(Plan)

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        self._plans = plans
        self._usage: BudgetUsage | None = None

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        if task.held_until and task.held_until > self.tx.now:
            message = "waits for its last attempt's agent to stop"
            return Explanation(WaitReason.STOPPING, message, until=task.held_until)
        if task.wanted_usd is None or task.wanted_tokens is None:
            return None
        return why_no_room(self._budgets_of(plan), Amounts(task.wanted_usd, task.wanted_tokens))

    def _budgets_of(self, plan: PlanRow) -> list[records.Budget]:
        """They are not locked, as the task's own `reserve` is checked again."""
        provider, plans = self.claimant.provider, self._plans
        if self._usage is None:
            ids = {plan.project_id for plan in plans}, [plan.id for plan in plans]
            self._usage = budget_usage.covering(self.tx, *ids, provider, lock=False)
        return self._usage.of(Spender(plan.project_id, plan.id, provider))
