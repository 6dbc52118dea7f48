"""What `worker.run` waits for, besides work."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

from sqlalchemy import Executable, select

from planstore.core.claims.outcomes import HOLDERS_OUTCOMES
from planstore.core.plans import unfinished
from planstore.core.watcher import Condition
from planstore.db.database import Database
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.models import Claim
from planstore.records import ClaimOutcome


class _ClaimState(NamedTuple):
    token: str
    outcome: ClaimOutcome | None
    deadline: datetime | None


@query(_ClaimState)
def _states(tokens: Collection[str]) -> Executable:
    return select(*columns_of(_ClaimState, Claim)).where(among(Claim.token, tokens))


@dataclass(frozen=True)
class ClaimIsLost(Condition):
    """Somebody other than its holder has ended or deleted a claim, or it is overdue."""

    token: str = field(repr=False)

    @property
    def look_interval(self) -> float:
        """A handler must know within a second, also while the log is held back."""
        return 0.4

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that are surely met."""
        with database.read() as tx:
            kept = {
                claim.token
                for claim in _states.all(tx, [each.token for each in conditions])
                if claim.outcome is None or claim.outcome in HOLDERS_OUTCOMES
                if claim.deadline is None or claim.deadline >= tx.now
            }
        return [each for each in conditions if each.token not in kept]


@dataclass(frozen=True)
class Finished(Condition):
    """Nothing more can run in some plans, and no question is open."""

    plans: unfinished.Plans

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that are met. It takes a statement for each, and one round trip."""
        with database.read() as tx:
            replies = {each: unfinished.send_query(tx, each.plans) for each in conditions}
            return [each for each, reply in replies.items() if not reply.all()]
