"""What every claim rule says: which tasks it lets through, how many, and why not."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import ColumnElement

from planstore import records
from planstore.core.claims.request import Claimant
from planstore.core.lookups import PlanRow
from planstore.db.transaction import Transaction
from planstore.records import Explanation
from planstore.records.validation import MAX_INTEGER

UNLIMITED = MAX_INTEGER


class Candidate(NamedTuple):
    """What the rules know of a task whose dependencies and gate are met."""

    id: str
    resources: tuple[str, ...]
    not_before: datetime | None
    start_after: datetime | None
    requires: tuple[str, ...]
    providers: tuple[str, ...]
    excluded_providers: tuple[str, ...]
    milestone: bool
    reclaim_count: int
    wanted_usd: Decimal | None
    wanted_tokens: int | None
    held_until: datetime | None


class ClaimantSql(NamedTuple):
    """The claimant and the time, as expressions in a statement."""

    provider: Any
    is_reserving: ColumnElement[bool]
    now: datetime


class Rule(ABC):
    """A rule, for one claimant in one transaction."""

    #: For a rule that can stop one queued task and pass the next: the tasks that it never stops.
    #: A plan to which it applies is searched task by task.
    never_stops: ClassVar[ColumnElement[bool] | None] = None

    @staticmethod
    @abstractmethod
    def applies(claimant: ClaimantSql) -> ColumnElement[bool]:
        """Whether it may matter to the `Plan` of an enclosing query.

        This is all that a claim pays for a rule that its plan does not use.
        """

    def __init__(
        self, tx: Transaction, claimant: Claimant, plans: Sequence[PlanRow], *, lock: bool
    ) -> None:
        """A subclass sends what it must read, for all the plans at once, and does not wait."""
        self.tx, self.claimant = tx, claimant

    def room(self, plan: PlanRow) -> int:
        """How many more of the plan's tasks it lets through."""
        return UNLIMITED

    @abstractmethod
    def why_not(self, plan: PlanRow, task: Candidate) -> Explanation | None:
        """Why it stops the task, or None."""

    def count_claim(self, plan: PlanRow, task: records.Task) -> None:  # noqa: B027
        """Note that the task has been claimed, if that changes its later answers."""
