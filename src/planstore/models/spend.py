"""Spend, and the reports of usage that some of it is worked out from."""

from decimal import Decimal
from enum import StrEnum

from sqlalchemy import CheckConstraint, ForeignKey, Index, UniqueConstraint, column, false, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import PartialIndex, constant
from planstore.db.types import by_value
from planstore.models.base import Base, Count, Json, RowNumber, Timestamp, owned_by
from planstore.models.claims import Claim
from planstore.models.projects import Project
from planstore.models.tasks import Task


class Spend(Base):
    """One charge. It outlives its plan, task, claim and worker."""

    __tablename__ = "planstore_spend"

    id: Mapped[RowNumber]
    project_id: Mapped[str] = mapped_column(owned_by("projects.id"))
    plan_id: Mapped[str | None]
    task_id: Mapped[str | None]
    claim_pk: Mapped[int | None] = mapped_column(
        ForeignKey("planstore_claims.pk", ondelete="SET NULL")
    )
    worker_id: Mapped[str | None]
    provider: Mapped[str]
    model: Mapped[str | None]
    cost_usd: Mapped[Decimal | None] = mapped_column("cost_nano_usd", key="cost_usd")
    input_tokens: Mapped[Count]
    output_tokens: Mapped[Count]
    cached_tokens: Mapped[Count]
    key: Mapped[str | None]
    occurred_at: Mapped[Timestamp]
    run_pk: Mapped[int | None]
    cache_write_tokens: Mapped[Count] = mapped_column(server_default=text("0"))
    reasoning_tokens: Mapped[Count] = mapped_column(server_default=text("0"))
    estimated: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: If the cost is unknown, what a cap in dollars counts in its place.
    assumed_usd: Mapped[Decimal | None] = mapped_column("assumed_nano_usd", key="assumed_usd")

    project: Mapped[Project] = relationship()
    claim: Mapped[Claim | None] = relationship()

    __table_args__ = (
        CheckConstraint(column("cost_nano_usd") >= constant(0), name="cost_not_negative"),
        Index("ix_planstore_spend_project", "project_id", "occurred_at"),
        PartialIndex("ix_planstore_spend_claim", "claim_pk", where=column("claim_pk").is_not(None)),
        PartialIndex("ix_planstore_spend_run", "run_pk", where=column("run_pk").is_not(None)),
        PartialIndex(
            "uq_planstore_spend_key",
            "key",
            "project_id",
            where=column("key").is_not(None),
            unique=True,
        ),
    )


class ReportKind(StrEnum):
    """What a `UsageReport` counts."""

    MESSAGE = "message"  # One answer of the model.
    RESULT = "result"  # The running totals at the end of a turn.
    SAVED = "saved"  # The running totals that a process wrote to its transcript as it ended.
    START = "start"  # The running totals that a process was resumed with. They are no charge.
    TURN = "turn"  # The tokens of one turn, with the running total of the cost.


class ReportStatus(StrEnum):
    """How far a `UsageReport` has got."""

    PENDING = "pending"
    ESTIMATED = "estimated"  # A message that was charged by itself. Totals may yet include it.
    SETTLED = "settled"
    OUTDATED = "outdated"  # Totals that came after higher ones.


class UsageReport(Base):
    """What an agent has said of its usage. Reports overlap, so `Spend` is the table to add up."""

    __tablename__ = "planstore_usage_reports"

    pk: Mapped[RowNumber]
    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"))
    key: Mapped[str]
    attempt: Mapped[int]
    conversation_id: Mapped[str]
    kind: Mapped[ReportKind] = mapped_column(by_value(ReportKind))
    status: Mapped[ReportStatus] = mapped_column(by_value(ReportStatus))
    #: The fields of a `Usage` for each model.
    usages: Mapped[Json]

    task: Mapped[Task] = relationship()

    __table_args__ = (UniqueConstraint("task_pk", "key"),)
