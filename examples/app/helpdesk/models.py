"""The application's own tables."""

from sqlalchemy import ForeignKeyConstraint, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from planstore.models import Task


class Base(DeclarativeBase):
    pass


class Ticket(Base):
    __tablename__ = "tickets"
    __table_args__ = (
        ForeignKeyConstraint(
            ["plan_id", "task_id"], [Task.plan_id, Task.id], name="fk_tickets_task"
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(Text)
    plan_id: Mapped[str] = mapped_column(Text)
    task_id: Mapped[str] = mapped_column(Text)

    #: The last task of the ticket's plan.
    task: Mapped[Task] = relationship()
