"""A provider with a limit has no more live claims than that, on all machines together.

The claims are counted each time, so a slot is free again however its claim ends.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, Text, exists, func, select, type_coerce

from planstore import records
from planstore.core.claims import holds
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import routing
from planstore.core.claims.rules.rule import UNLIMITED, Candidate, ClaimantSql, Rule
from planstore.core.lookups import PlanRow
from planstore.db.statements import columns_of, query, row_lock
from planstore.db.transaction import Transaction
from planstore.models import Claim, ProviderLimit, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import PROVIDER_OF_CLAIM, WORKER_IS_LIVE
from planstore.records import Explanation, WaitReason


class _Slots(NamedTuple):
    provider: str
    max_claims: int
    live_claims: int


@row_lock
def _lock_limit(provider: str | None) -> Executable:
    limit = select(ProviderLimit.provider).where(ProviderLimit.provider == provider)
    return limit.with_for_update(key_share=True)


@query(_Slots)
def _slots_of(provider: str | None, now: datetime) -> Executable:
    """A provider's slots, or every provider's if none is given."""
    workers = select(Worker.id).where(Worker.provider == ProviderLimit.provider, WORKER_IS_LIVE)
    # Not `among`, for which PostgreSQL would compare each claim with each worker.
    is_theirs = Claim.worker_id.in_(workers.correlate(ProviderLimit))
    count = select(func.count()).select_from(Claim).where(is_theirs, IS_LIVE).scalar_subquery()
    held = holds.held_tasks(now).where(
        holds.of_last_claim(PROVIDER_OF_CLAIM) == ProviderLimit.provider
    )
    taken = count + held.with_only_columns(func.count()).correlate(ProviderLimit).scalar_subquery()
    is_wanted = type_coerce(provider, Text).is_(None) | (ProviderLimit.provider == provider)
    return select(*columns_of(_Slots, ProviderLimit, live_claims=taken)).where(is_wanted)


class ProviderLimitRule(Rule):
    """Lets through as many tasks as the provider has free slots."""

    @staticmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        return exists().where(ProviderLimit.provider == claimant.provider)

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        super().__init__(tx, claimant, plans, lock=lock)
        if lock:  # In a statement of its own, so that the count is of what is there after any wait.
            _lock_limit(tx, claimant.provider)
        self._slots = _slots_of.send(tx, claimant.provider, tx.now).into(_by_provider)
        self._claimed = 0
        self._providers_for = routing.send_providers_for_tasks(tx, claimant)

    def room(self, plan: PlanRow) -> int:
        return self._free_slots(self.claimant.provider)

    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        providers = self._providers_for(task) if self._slots() else []
        if not providers or any(map(self._free_slots, providers)):
            return None
        limits = (f"{name} (limit {self._slots()[name].max_claims:,})" for name in providers)
        message = f"waits for a free slot of {' or '.join(limits)}"
        return Explanation(WaitReason.PROVIDER_FULL, message, provider=providers[0])

    def count_claim(self, plan: PlanRow, task: records.Task) -> None:
        self._claimed += 1

    def _free_slots(self, provider: str | None) -> int:
        if provider is None or (slots := self._slots().get(provider)) is None:
            return UNLIMITED
        return max(slots.max_claims - slots.live_claims - self._claimed, 0)


def _by_provider(found: list[_Slots]) -> dict[str, _Slots]:
    return {slots.provider: slots for slots in found}
