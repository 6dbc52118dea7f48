"""Spend."""

from decimal import Decimal

from sqlalchemy import CheckConstraint, ForeignKey, Index, column
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import constant, partial_index
from planstore.models.base import Base, Count, RowNumber, Timestamp, owned_by
from planstore.models.claims import Claim
from planstore.models.projects import Project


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

    project: Mapped[Project] = relationship()
    claim: Mapped[Claim | None] = relationship()

    __table_args__ = (
        CheckConstraint(column("cost_nano_usd") >= constant(0), name="cost_not_negative"),
        Index("ix_planstore_spend_project", "project_id", "occurred_at"),
        partial_index(
            "ix_planstore_spend_claim", "claim_pk", where=column("claim_pk").is_not(None)
        ),
        partial_index("ix_planstore_spend_run", "run_pk", where=column("run_pk").is_not(None)),
        partial_index(
            "uq_planstore_spend_key",
            "key",
            "project_id",
            where=column("key").is_not(None),
            unique=True,
        ),
    )
