"""Budgets, and providers' pauses and limits."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import column, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import PartialIndex
from planstore.db.types import by_value
from planstore.models.base import Base, Count, LaterCount, RowNumber, holds_member, owned_by
from planstore.models.plans import Plan
from planstore.models.projects import Project
from planstore.records import BudgetPeriod


class Budget(Base):
    """A cap on spend. NULL in `provider`, `plan_id` or `period` means all of them."""

    __tablename__ = "planstore_budgets"

    pk: Mapped[RowNumber]
    project_id: Mapped[str] = mapped_column(owned_by("projects.id"), index=True)
    provider: Mapped[str | None]
    plan_id: Mapped[str | None] = mapped_column(owned_by("plans.id"))
    period: Mapped[BudgetPeriod | None] = mapped_column(by_value(BudgetPeriod))
    usd: Mapped[Decimal | None] = mapped_column("nano_usd", key="usd")
    tokens: Mapped[int | None]

    # Derived: the spend in the period that began at `counted_from`. NULL has it counted afresh.
    counted_from: Mapped[datetime | None]
    spent_usd: Mapped[Decimal] = mapped_column("spent_nano_usd", key="spent_usd", default=0)
    spent_tokens: Mapped[Count]
    #: The part of `spent_usd` that stands for charges of unknown cost.
    assumed_usd: Mapped[Decimal] = mapped_column(
        "assumed_nano_usd", key="assumed_usd", server_default=text("0")
    )

    #: The last reservation that the spend left no room for. Both are set, or neither.
    refused_usd: Mapped[Decimal | None] = mapped_column("refused_nano_usd", key="refused_usd")
    refused_tokens: Mapped[int | None]

    project: Mapped[Project] = relationship()
    plan: Mapped[Plan | None] = relationship()

    __table_args__ = (
        holds_member("period", BudgetPeriod),
        PartialIndex("ix_planstore_budgets_plan", "plan_id", where=column("plan_id").is_not(None)),
    )


class ProviderPause(Base):
    """No worker of this provider gets a task before `until`."""

    __tablename__ = "planstore_provider_pauses"

    provider: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[datetime]
    reason: Mapped[str | None]
    #: When an outage last paused it, and how many had then done so with no success between them.
    outage_at: Mapped[datetime | None]
    outage_count: Mapped[LaterCount]


class ProviderLimit(Base):
    """The workers of this provider get no task while they have `max_claims` live claims."""

    __tablename__ = "planstore_provider_limits"

    provider: Mapped[str] = mapped_column(primary_key=True)
    max_claims: Mapped[int]
