"""Projects, their identifiers and their settings."""

from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import UniqueConstraint, column
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import PartialIndex, constant
from planstore.models.base import Base, Id, Json, RowNumber, Timestamp, owned_by
from planstore.records import FingerprintKind

if TYPE_CHECKING:
    from planstore.models.plans import Plan


class Project(Base):
    """A code base."""

    __tablename__ = "planstore_projects"

    id: Mapped[Id]
    name: Mapped[str]
    created_at: Mapped[Timestamp]
    updated_at: Mapped[Timestamp]
    last_seen_at: Mapped[datetime | None]

    identifiers: Mapped[list["ProjectIdentifier"]] = relationship(
        back_populates="project", cascade="all, delete-orphan", passive_deletes=True
    )
    config: Mapped[list["ProjectConfig"]] = relationship(
        back_populates="project", cascade="all, delete-orphan", passive_deletes=True
    )
    plans: Mapped[list["Plan"]] = relationship(
        back_populates="project", cascade="all, delete-orphan", passive_deletes=True
    )


class ProjectIdentifier(Base):
    """A fingerprint of a project. The highest `pk` is the one seen last."""

    __tablename__ = "planstore_project_identifiers"

    pk: Mapped[RowNumber]
    project_id: Mapped[str] = mapped_column(owned_by("projects.id"), index=True)
    kind: Mapped[str]
    value: Mapped[str]
    added_at: Mapped[Timestamp]

    project: Mapped[Project] = relationship(back_populates="identifiers")

    __table_args__ = (
        UniqueConstraint("value", "kind", "project_id"),
        # Forks share their root commits. Every other fingerprint has one owner.
        PartialIndex(
            "uq_planstore_project_identifiers_owner",
            "kind",
            "value",
            where=column("kind") != constant(FingerprintKind.GIT_ROOT_COMMIT),
            unique=True,
        ),
    )


class ProjectConfig(Base):
    """One setting of a project."""

    __tablename__ = "planstore_project_config"

    project_id: Mapped[str] = mapped_column(owned_by("projects.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Json]
    updated_at: Mapped[Timestamp]

    project: Mapped[Project] = relationship(back_populates="config")
