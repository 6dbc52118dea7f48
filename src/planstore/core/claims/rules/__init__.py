"""The one list of what can keep a ready task from being claimed.

Claiming, looking before a wait, `take` and `explain` all read it.
"""

from collections.abc import Mapping, Sequence

from planstore import records
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.budget import BudgetRule
from planstore.core.claims.rules.delay import DelayRule
from planstore.core.claims.rules.paths import PathsRule
from planstore.core.claims.rules.pause import PauseRule
from planstore.core.claims.rules.plan_status import PlanStatusRule
from planstore.core.claims.rules.provider_limit import ProviderLimitRule
from planstore.core.claims.rules.routing import RoutingRule
from planstore.core.claims.rules.rule import UNLIMITED, Candidate, Rule
from planstore.core.claims.rules.setback import SetbackRule
from planstore.core.lookups import PlanRow
from planstore.core.spend.amounts import Amounts
from planstore.db.transaction import Transaction
from planstore.records import Explanation

#: In the order in which they explain, and in which they take their locks.
RULES: tuple[type[Rule], ...] = (
    PlanStatusRule,
    DelayRule,
    RoutingRule,
    PauseRule,
    ProviderLimitRule,
    BudgetRule,
    SetbackRule,
    PathsRule,
)


class ClaimRules:
    """The rules of some plans, asked as one. With `lock`, their answers stand until we commit."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        plans: Mapping[PlanRow, Sequence[type[Rule]]],
        *,
        lock: bool,
    ) -> None:
        self._all: list[Rule] = []
        self._of_plan: dict[PlanRow, list[Rule]] = {plan: [] for plan in plans}
        for kind in RULES:
            if its_plans := [plan for plan, kinds in plans.items() if kind in kinds]:
                rule = kind(tx, claimant, its_plans, lock=lock)
                self._all.append(rule)
                for plan in its_plans:
                    self._of_plan[plan].append(rule)

    def answer_for(self, reservation: Amounts) -> None:
        """From now on, answer for another reservation. It takes no further read."""
        for rule in self._all:
            rule.claimant = rule.claimant._replace(reservation=reservation)

    def room(self, plan: PlanRow) -> int:
        """How many more of the plan's tasks they let through."""
        room = UNLIMITED
        for rule in self._of_plan[plan]:
            room = room and min(room, rule.room(plan))
        return room

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        """The reason of the first rule that stops the task."""
        for rule in self._of_plan[plan]:
            if why := rule.why_not(plan, task):
                return why
        return None

    def count_claim(self, plan: PlanRow, task: records.Task) -> None:
        """Note that the task has been claimed."""
        for rule in self._of_plan[plan]:
            rule.count_claim(plan, task)
