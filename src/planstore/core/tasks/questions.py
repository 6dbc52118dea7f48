"""The questions of a task. Whoever writes them has the task's lock."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Executable, delete, insert, select, update

from planstore.db.sql import among, one_of, sealed
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Question, Task
from planstore.models.tasks import SETTLED

IS_UNANSWERED = Question.answer.is_(None)
#: It stays open if its claim is lost, so that the next holder may find the answer.
_IS_OPEN = IS_UNANSWERED & sealed(
    (Question.attempt == Task.attempts) & ~one_of(Task.status, SETTLED)
)


class QuestionRow(NamedTuple):
    """A question, with its answer if it has one."""

    pk: int
    task_pk: int
    attempt: int
    text: str
    answer: str | None
    asked_at: datetime


_QUESTIONS = select(*columns_of(QuestionRow, Question))
_PLAN_IF_OPEN = select(Task.plan_id).where(Task.pk == Question.task_pk, _IS_OPEN)
#: A subquery, since a planner might serve a join by reading every task. It may also give NULL.
PLANS_WITH_OPEN_QUESTIONS = select(_PLAN_IF_OPEN.correlate(Question).scalar_subquery()).where(
    IS_UNANSWERED
)


@query(QuestionRow)
def by_text(task_pk: int, text: str) -> Executable:
    """The task's question with exactly this text."""
    return _QUESTIONS.where(Question.task_pk == task_pk, Question.text == text).order_by(
        Question.pk
    )


@query(QuestionRow)
def open_of_task(task_pk: int) -> Executable:
    """The task's open question. It has one at the most."""
    return _QUESTIONS.join(Task).where(Question.task_pk == task_pk, _IS_OPEN)


@query(QuestionRow)
def open_in_plans(plan_ids: Collection[str]) -> Executable:
    """The open questions of some plans, oldest first."""
    # A subquery, since a planner might serve a join by reading every task of the plans.
    is_wanted = select(_IS_OPEN & among(Task.plan_id, plan_ids)).where(Task.pk == Question.task_pk)
    unanswered = _QUESTIONS.where(IS_UNANSWERED, is_wanted.correlate(Question).scalar_subquery())
    return unanswered.order_by(Question.asked_at, Question.task_pk)


@command
def _insert_question(task_pk: int, text: str, now: datetime) -> Executable:
    attempt = select(Task.attempts).where(Task.pk == task_pk).scalar_subquery()
    question = insert(Question).inline()
    return question.values(task_pk=task_pk, attempt=attempt, text=text, asked_at=now)


@command
def store_answer(pk: int, text: str, now: datetime) -> Executable:
    """Close a question."""
    return update(Question).where(Question.pk == pk).values(answer=text, answered_at=now)


@command
def withdraw(task_pk: int) -> Executable:
    """Drop the task's question, if it has one with no answer."""
    return delete(Question).where(Question.task_pk == task_pk, IS_UNANSWERED)


@command
def forget_all(task_pks: Collection[int]) -> Executable:
    """Drop the questions of tasks that are reopened: their answers were for the earlier work."""
    return delete(Question).where(among(Question.task_pk, task_pks))


@command
def forget_answers(task_pks: Collection[int]) -> Executable:
    """Drop the answered questions of tasks whose work has changed."""
    return delete(Question).where(among(Question.task_pk, task_pks), ~IS_UNANSWERED)


def put(tx: Transaction, task_pk: int, text: str) -> None:
    """Make this the open question of the task's latest attempt."""
    withdraw(tx, task_pk)
    _insert_question(tx, task_pk, text, tx.now)
