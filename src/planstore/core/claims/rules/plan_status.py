"""Only a draft or an active plan hands out tasks."""

from sqlalchemy import ColumnElement

from planstore.core.claims.rules.rule import UNLIMITED, Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import one_of
from planstore.models import Plan
from planstore.records import Explanation, PlanStatus, WaitReason

_OPEN = (PlanStatus.DRAFT, PlanStatus.ACTIVE)


class PlanStatusRule(Rule):
    """Stops every task of a plan with another status."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return ~one_of(Plan.status, _OPEN)

    def room(self, plan: PlanRow) -> int:
        return UNLIMITED if plan.status in _OPEN else 0

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        if self.room(plan):
            return None
        return Explanation(WaitReason.PLAN_NOT_ACTIVE, f"waits, as its plan is {plan.status}")
