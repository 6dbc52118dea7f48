"""A provider that is paused gets no tasks."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists

from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import routing
from planstore.core.claims.rules.rule import UNLIMITED, Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.core.workers import providers
from planstore.db.transaction import Transaction
from planstore.models import ProviderPause
from planstore.records import Explanation, WaitReason


class PauseRule(Rule):
    """Stops every task until the pause ends."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        is_theirs = ProviderPause.provider == claimant.provider
        return exists().where(is_theirs, ProviderPause.until > claimant.now)

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        in_force = providers.pauses_in_force.send(tx, tx.now)
        self._pauses = in_force.into(lambda pauses: {each.provider: each for each in pauses})
        self._providers_for = routing.send_providers_for_tasks(tx, claimant)

    def room(self, plan: PlanRow) -> int:
        return 0 if self.claimant.provider in self._pauses() else UNLIMITED

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        names = self._providers_for(task) if self._pauses() else []
        if not names or not self._pauses().keys() >= set(names):
            return None
        first = min((self._pauses()[name] for name in names), key=lambda pause: pause.until)
        return Explanation(
            WaitReason.PROVIDER_PAUSED,
            f"waits, as {first.provider} is paused until {first.until:%Y-%m-%d %H:%M:%S} UTC",
            until=first.until,
            provider=first.provider,
        )
