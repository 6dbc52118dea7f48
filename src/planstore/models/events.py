"""Events, messages and questions."""

from datetime import datetime

from sqlalchemy import Index, column
from sqlalchemy.ext.associationproxy import AssociationProxy, association_proxy
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import PartialIndex
from planstore.models.base import Base, Json, RowNumber, Timestamp, owned_by
from planstore.models.tasks import Task


class Event(Base):
    """An entry of the log. It has no foreign keys, because it may outlive what it tells of."""

    __tablename__ = "planstore_events"

    id: Mapped[RowNumber]
    project_id: Mapped[str | None]
    plan_id: Mapped[str | None]
    task_id: Mapped[str | None]
    kind: Mapped[str]
    stream: Mapped[str | None]
    actor: Mapped[str | None]
    occurred_at: Mapped[Timestamp]
    payload: Mapped[Json]

    __table_args__ = (
        Index("ix_planstore_events_project", "project_id", "id"),
        Index("ix_planstore_events_task", "plan_id", "task_id", "id"),
        {"sqlite_autoincrement": True},  # Ids are cursors, so none may be used twice.
    )


class Message(Base):
    """Something said about a task."""

    __tablename__ = "planstore_messages"

    id: Mapped[RowNumber]
    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"), index=True)
    worker_id: Mapped[str | None]
    role: Mapped[str]
    occurred_at: Mapped[Timestamp]
    content: Mapped[Json]
    #: For a note that came while the task was running: that attempt, until it is shown the note.
    unread_by_attempt: Mapped[int | None]

    task: Mapped[Task] = relationship(back_populates="messages")
    task_id: AssociationProxy[str] = association_proxy("task", "id")
    plan_id: AssociationProxy[str] = association_proxy("task", "plan_id")


class Question(Base):
    """What a task's holder has asked since the task was last opened. Older ones are in the log."""

    __tablename__ = "planstore_questions"

    pk: Mapped[RowNumber]
    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"), index=True)
    #: The attempt that asked. Once there is a later one, the question takes no answer.
    attempt: Mapped[int]
    asked_at: Mapped[Timestamp]
    answered_at: Mapped[datetime | None]
    text: Mapped[str]
    answer: Mapped[str | None]

    task: Mapped[Task] = relationship(back_populates="questions")

    __table_args__ = (
        PartialIndex(
            "uq_planstore_questions_unanswered",
            "task_pk",
            where=column("answer").is_(None),
            unique=True,
        ),
    )
