"""A provider that is paused gets no tasks."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, select

from planstore.core.claims.request import Claimant
from planstore.core.claims.rules.rule import UNLIMITED, Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.sql import AnySelect
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.models import ProviderPause
from planstore.records import Explanation, WaitReason


def _end_of_pause(provider: str | None, now: datetime) -> AnySelect:
    in_force = (ProviderPause.provider == provider) & (ProviderPause.until > now)
    return select(ProviderPause.until).where(in_force)


_find_end_of_pause = query(datetime)(_end_of_pause)


class PauseRule(Rule):
    """Stops every task until the pause ends."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return _end_of_pause(claimant.provider, claimant.now).exists()

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        self._end = _find_end_of_pause.send(tx, claimant.provider, tx.now)

    def room(self, plan: PlanRow) -> int:
        return 0 if self._end.first() else UNLIMITED

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        if (until := self._end.first()) is None:
            return None
        provider = self.claimant.provider
        message = f"waits, as {provider} is paused until {until:%Y-%m-%d %H:%M:%S} UTC"
        return Explanation(WaitReason.PROVIDER_PAUSED, message, until=until, provider=provider)
