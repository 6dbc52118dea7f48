"""Sessions and workers."""

from datetime import datetime, timedelta

from sqlalchemy import ForeignKey, case, column, exists, select, type_coerce
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from planstore.db.ids import uuid7
from planstore.db.sql import PartialIndex, constant
from planstore.db.types import by_value
from planstore.models.base import Base, Id, Strings, Timestamp, owned_by
from planstore.models.claims import IS_LIVE, Claim
from planstore.records import WorkerStatus

#: The role of a leased worker's session. It is stored, so it must never change.
LEASE_ROLE = "planstore task claim"
DEFAULT_STALE_AFTER = 90


class Session(Base):
    """A process that uses the store."""

    __tablename__ = "planstore_sessions"

    id: Mapped[Id]
    role: Mapped[str]
    pid: Mapped[int | None]
    pid_start_time: Mapped[str | None]
    host: Mapped[str | None]
    started_at: Mapped[Timestamp]
    last_heartbeat: Mapped[Timestamp]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)

    workers: Mapped[list["Worker"]] = relationship(
        back_populates="session", cascade="all, delete-orphan", passive_deletes=True
    )


class Worker(Base):
    """An agent in a session."""

    __tablename__ = "planstore_workers"

    id: Mapped[str] = mapped_column(primary_key=True, default=uuid7, info={"filled_by": "ids"})
    session_id: Mapped[str] = mapped_column(owned_by("sessions.id"), index=True)
    provider: Mapped[str]
    model: Mapped[str | None]
    capabilities: Mapped[Strings]
    native_fanout: Mapped[bool] = mapped_column(default=False)
    pid: Mapped[int | None]
    pid_start_time: Mapped[str | None]
    #: Set by `workers.attach`: a digest of where its session's pid and start time have meaning.
    machine: Mapped[str | None]
    #: A task that `workers.set_task` named, and that the worker had no claim on.
    assigned_task_pk: Mapped[int | None] = mapped_column(
        ForeignKey("planstore_tasks.pk", ondelete="SET NULL")
    )
    stale_after: Mapped[timedelta] = mapped_column(default=timedelta(seconds=DEFAULT_STALE_AFTER))
    started_at: Mapped[Timestamp]
    last_heartbeat: Mapped[Timestamp]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)
    crashed: Mapped[bool] = mapped_column(default=False)
    #: Set while its loop has slowed down, with the reason.
    slowed_at: Mapped[datetime | None]
    slowed_by: Mapped[str | None]

    #: Worked out and not stored, so that ending a claim need not lock its worker.
    status: Mapped[WorkerStatus] = column_property(
        type_coerce(
            case(
                (ended_at.is_not(None) & crashed, constant(WorkerStatus.CRASHED)),
                (ended_at.is_not(None), constant(WorkerStatus.TERMINATED)),
                (assigned_task_pk.is_not(None), constant(WorkerStatus.RUNNING)),
                (
                    exists().where(Claim.worker_id == id, IS_LIVE).correlate_except(Claim),
                    constant(WorkerStatus.RUNNING),
                ),
                else_=constant(WorkerStatus.IDLE),
            ),
            by_value(WorkerStatus),
        )
    )

    session: Mapped[Session] = relationship(back_populates="workers")
    claims: Mapped[list[Claim]] = relationship(back_populates="worker", passive_deletes="all")

    __table_args__ = (
        PartialIndex(
            "ix_planstore_workers_assigned",
            "assigned_task_pk",
            where=column("assigned_task_pk").is_not(None),
        ),
    )


SESSION_IS_LIVE = Session.ended_at.is_(None)
WORKER_IS_LIVE = Worker.ended_at.is_(None)
#: For the `Claim` of an enclosing query. A planner might serve a join by reading every worker.
PROVIDER_OF_CLAIM = (
    select(Worker.provider).where(Worker.id == Claim.worker_id).correlate(Claim).scalar_subquery()
)
