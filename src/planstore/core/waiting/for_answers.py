"""What a holder that has asked a question waits for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from sqlalchemy import Executable, select

from planstore.core.tasks.questions import IS_UNANSWERED
from planstore.core.watcher import Condition
from planstore.db.database import Database
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.models import Claim, Question
from planstore.models.claims import IS_LIVE


class _Asked(NamedTuple):
    token: str
    text: str


@query(_Asked)
def _still_waiting(tokens: Collection[str]) -> Executable:
    asked = select(*columns_of(_Asked, Claim, Question)).where(Question.task_pk == Claim.task_pk)
    return asked.where(among(Claim.token, tokens), IS_LIVE, IS_UNANSWERED)


@dataclass(frozen=True)
class AnswerOrEnd(Condition):
    """A claim's question has been answered or replaced, or the claim has ended."""

    token: str = field(repr=False)
    question: str

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have nothing left to wait for."""
        with database.read() as tx:
            waiting = set(_still_waiting.all(tx, [each.token for each in conditions]))
        return [each for each in conditions if (each.token, each.question) not in waiting]
