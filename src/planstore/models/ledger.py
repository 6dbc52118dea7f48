"""Runs, and the steps, frames and forks in them. Ids are the caller's, and unique in a run."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import (
    CheckConstraint,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    UniqueConstraint,
    column,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.ids import uuid7
from planstore.db.sql import PartialIndex, constant
from planstore.db.types import by_value
from planstore.models.base import Base, Json, RowNumber, Timestamp, holds_member, owned_by
from planstore.models.tasks import Task
from planstore.records import ForkStatus, RunStatus, StepStatus

OPEN = (StepStatus.RUNNING, StepStatus.SUSPENDED)


class Run(Base):
    """The work on a task. It is live while `finished_at` is NULL."""

    __tablename__ = "planstore_runs"

    pk: Mapped[RowNumber]
    id: Mapped[str] = mapped_column(unique=True, default=uuid7, info={"filled_by": "ids"})
    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"), index=True)
    status: Mapped[RunStatus] = mapped_column(by_value(RunStatus), default=RunStatus.RUNNING)
    #: The run's claims are the task's attempts from the first of these to the last.
    first_attempt: Mapped[int]
    last_attempt: Mapped[int | None]
    current_step_id: Mapped[str | None]
    rewind_to: Mapped[str | None]
    max_cost_usd: Mapped[Decimal | None] = mapped_column("max_cost_nano_usd", key="max_cost_usd")
    outcome: Mapped[str | None]
    #: Whether `runs.finish` gave the outcome, and not the end of a claim or of the task.
    finished_by_holder: Mapped[bool] = mapped_column(default=False)
    compacted: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[Timestamp]
    updated_at: Mapped[Timestamp]
    finished_at: Mapped[datetime | None]
    input: Mapped[Json]
    prefixes: Mapped[Json]
    receipt: Mapped[Json]

    task: Mapped[Task] = relationship(back_populates="runs")
    steps: Mapped[list["StepExecution"]] = relationship(
        back_populates="run",
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by="StepExecution.pk",
    )
    frames: Mapped[list["WireFrame"]] = relationship(
        back_populates="run",
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by="WireFrame.pk",
    )
    forks: Mapped[list["Fork"]] = relationship(
        back_populates="run", cascade="all, delete-orphan", passive_deletes=True, order_by="Fork.pk"
    )

    __table_args__ = (
        holds_member("status", RunStatus),
        CheckConstraint(
            (column("status") == constant(RunStatus.FINISHED)).self_group()
            == column("finished_at").is_not(None).self_group(),
            name="finished_with_time",
        ),
        PartialIndex(
            "uq_planstore_runs_live", "task_pk", where=column("finished_at").is_(None), unique=True
        ),
        {"sqlite_autoincrement": True},  # Spend names a run by `pk`, and outlives it.
    )


RUN_IS_LIVE = Run.finished_at.is_(None)


class StepExecution(Base):
    """One try at a step."""

    __tablename__ = "planstore_step_executions"

    pk: Mapped[RowNumber]
    run_pk: Mapped[int] = mapped_column(owned_by("runs.pk"))
    id: Mapped[str] = mapped_column(default=uuid7, info={"filled_by": "ids"})
    step_id: Mapped[str]
    status: Mapped[StepStatus] = mapped_column(by_value(StepStatus), default=StepStatus.RUNNING)
    rewound: Mapped[bool] = mapped_column(default=False)
    executable_id: Mapped[str | None]
    input_message_id: Mapped[str | None]
    #: A hash of how it was started, which tells a repeat from a clash after it has changed.
    digest: Mapped[str | None]
    started_at: Mapped[Timestamp]
    updated_at: Mapped[Timestamp]
    base_checkpoint: Mapped[str | None]
    head_checkpoint: Mapped[str | None]
    output: Mapped[Json]
    telemetry: Mapped[Json]
    stack: Mapped[Json]

    run: Mapped[Run] = relationship(back_populates="steps")

    __table_args__ = (UniqueConstraint("run_pk", "id"), holds_member("status", StepStatus))


class WireFrame(Base):
    """One message of a transcript. Its parent is stored before it, and so has a lower `pk`."""

    __tablename__ = "planstore_wire_frames"

    pk: Mapped[RowNumber]
    run_pk: Mapped[int] = mapped_column(owned_by("runs.pk"))
    message_id: Mapped[str]
    parent_id: Mapped[str | None]
    vendor: Mapped[str]
    prefix_digest: Mapped[str | None]
    #: A hash of how it was appended, which tells a repeat from a clash after it has changed.
    digest: Mapped[str | None]
    tombstones: Mapped[Json]
    canonical: Mapped[Json]
    #: NULL once the run is compacted.
    raw: Mapped[bytes | None] = mapped_column(LargeBinary)

    run: Mapped[Run] = relationship(back_populates="frames")

    __table_args__ = (
        UniqueConstraint("run_pk", "message_id"),
        ForeignKeyConstraint(
            ["run_pk", "parent_id"],
            ["planstore_wire_frames.run_pk", "planstore_wire_frames.message_id"],
            deferrable=True,
            initially="DEFERRED",
        ),
        Index("ix_planstore_wire_frames_children", "parent_id", "run_pk"),
    )


class Transcript(Base):
    """The name that an agent's SDK has for a chain of frames."""

    __tablename__ = "planstore_transcripts"

    pk: Mapped[RowNumber]
    run_pk: Mapped[int] = mapped_column(owned_by("runs.pk"), index=True)
    vendor: Mapped[str]
    #: The SDK's id of the conversation. It is not that of a planstore session.
    conversation_id: Mapped[str]
    #: What the id is unique in. For Claude Code, that is the working folder.
    scope: Mapped[str]
    #: Empty for the conversation itself, and a name for each subagent in it.
    subpath: Mapped[str]
    #: The attempt that wrote to it last.
    attempt: Mapped[int]
    #: The `message_id` of its last frame.
    leaf_id: Mapped[str | None]
    #: Whether it has more than the SDK's notes to itself, and so can be resumed.
    has_messages: Mapped[bool] = mapped_column(default=False)
    #: A hash of the last batch, which tells a repeat of entries that have no ids.
    batch_digest: Mapped[str | None]
    updated_at: Mapped[Timestamp]

    run: Mapped[Run] = relationship()


class Fork(Base):
    """A child agent at one of its pauses."""

    __tablename__ = "planstore_forks"

    pk: Mapped[RowNumber]
    run_pk: Mapped[int] = mapped_column(owned_by("runs.pk"))
    fork_id: Mapped[str]
    epoch: Mapped[int]
    parent_execution_id: Mapped[str]
    status: Mapped[ForkStatus] = mapped_column(by_value(ForkStatus), default=ForkStatus.SUSPENDED)
    suspended_at: Mapped[Timestamp]
    stack: Mapped[Json]
    data: Mapped[Json]

    run: Mapped[Run] = relationship(back_populates="forks")

    __table_args__ = (
        UniqueConstraint("run_pk", "fork_id", "epoch"),
        holds_member("status", ForkStatus),
    )
