"""Claims, their logs, and the agent processes that work under them."""

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from sqlalchemy import CheckConstraint, ForeignKey, Index, UniqueConstraint, column, false, text
from sqlalchemy.ext.associationproxy import AssociationProxy, association_proxy
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.ids import new_token
from planstore.db.sql import PartialIndex, constant
from planstore.db.types import by_value
from planstore.models.base import Base, Json, RowNumber, Timestamp, owned_by
from planstore.models.tasks import Task
from planstore.records import ClaimOutcome

if TYPE_CHECKING:
    from planstore.models.workers import Worker


class Claim(Base):
    """One attempt at a task. It is live while `ended_at` is NULL."""

    __tablename__ = "planstore_claims"

    pk: Mapped[RowNumber]
    #: A credential: whoever has it can report for the claim.
    token: Mapped[str] = mapped_column(unique=True, default=new_token)
    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"))
    attempt: Mapped[int]
    worker_id: Mapped[str] = mapped_column(ForeignKey("planstore_workers.id"))
    session_id: Mapped[str]
    claimed_at: Mapped[Timestamp]
    ended_at: Mapped[datetime | None]
    outcome: Mapped[ClaimOutcome | None] = mapped_column(by_value(ClaimOutcome))
    reason: Mapped[str | None]
    deadline: Mapped[datetime | None]
    #: Under `worker.run`: what follows if it overruns, or if its agent reports a failure.
    retry_policy: Mapped[Json]
    #: What is left of its reservation. It counts only while the claim is live, or its task is held.
    reserved_usd: Mapped[Decimal] = mapped_column(
        "reserved_nano_usd", key="reserved_usd", server_default=text("0")
    )
    reserved_tokens: Mapped[int] = mapped_column(server_default=text("0"))
    #: The task's project, to find reservations by. With NULL, it is looked at for every project.
    reserved_in: Mapped[str | None]
    #: What it completed its task with. It is on the task, and moves here when that is reopened.
    evidence: Mapped[Json]
    #: The verdict of its last check. NULL if none ran to its end.
    checked: Mapped[bool | None]
    #: Under `worker.run`: the evidence with which its agent said that it was done.
    report: Mapped[Json]

    task: Mapped[Task] = relationship(back_populates="claims")
    worker: Mapped["Worker"] = relationship(back_populates="claims")
    task_id: AssociationProxy[str] = association_proxy("task", "id")
    plan_id: AssociationProxy[str] = association_proxy("task", "plan_id")
    project_id: AssociationProxy[str] = association_proxy("task", "project_id")

    __table_args__ = (
        UniqueConstraint("task_pk", "attempt"),
        CheckConstraint(
            column("ended_at").is_(None).self_group() == column("outcome").is_(None).self_group(),
            name="ended_with_outcome",
        ),
        # One holder, whatever writes to the table.
        PartialIndex(
            "uq_planstore_claims_live", "task_pk", where=column("ended_at").is_(None), unique=True
        ),
        Index("ix_planstore_claims_worker", "worker_id", "ended_at"),
    )


class LogChunk(Base):
    """A piece of an attempt's log. Those in the middle of a long log are deleted."""

    __tablename__ = "planstore_log_chunks"

    claim_pk: Mapped[int] = mapped_column(owned_by("claims.pk"), primary_key=True)
    #: How many characters were logged before it.
    start: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]

    claim: Mapped[Claim] = relationship()


class AgentProcess(Base):
    """A process of `job.exec` or `job.track`, or a reaped supervisor, until it is found gone."""

    __tablename__ = "planstore_agent_processes"

    pk: Mapped[RowNumber]
    claim_pk: Mapped[int] = mapped_column(owned_by("claims.pk"))
    #: As `Worker.machine`.
    machine: Mapped[str] = mapped_column(index=True)
    pid: Mapped[int]
    pid_start_time: Mapped[str]
    #: Whether planstore started it, and so may end it.
    from_exec: Mapped[bool] = mapped_column(server_default=false())

    claim: Mapped[Claim] = relationship()

    __table_args__ = (
        UniqueConstraint(
            "claim_pk", "pid", "pid_start_time", name="uq_planstore_agent_processes_process"
        ),
    )


IS_LIVE = Claim.ended_at.is_(None)
IS_LAST_ATTEMPT = (Claim.task_pk == Task.pk) & (Claim.attempt == Task.attempts)
IS_LAST_COMPLETION = IS_LAST_ATTEMPT & (Claim.outcome == constant(ClaimOutcome.COMPLETED))
HAS_RESERVATION = IS_LIVE & (
    (Claim.reserved_usd > constant(0)) | (Claim.reserved_tokens > constant(0))
)
HAS_DEADLINE = IS_LIVE & Claim.deadline.is_not(None)

PartialIndex("ix_planstore_claims_deadline", Claim.deadline, where=HAS_DEADLINE)
PartialIndex("ix_planstore_claims_reserving", Claim.reserved_in, where=HAS_RESERVATION)
