"""Tasks, and the edges between them."""

from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import TYPE_CHECKING

from sqlalchemy import (
    CheckConstraint,
    ForeignKeyConstraint,
    Index,
    UniqueConstraint,
    column,
    false,
    literal_column,
    or_,
)
from sqlalchemy.ext.associationproxy import AssociationProxy, association_proxy
from sqlalchemy.orm import Mapped, mapped_column, relationship

from planstore.db.sql import PartialIndex, constant, one_of, sealed
from planstore.db.types import by_value
from planstore.models.base import (
    Base,
    Count,
    Json,
    LaterCount,
    RowNumber,
    Strings,
    Timestamp,
    holds_member,
    owned_by,
)
from planstore.models.plans import Plan
from planstore.records import TaskStatus
from planstore.records.tasks import SUCCEEDED

if TYPE_CHECKING:
    from planstore.models.claims import Claim
    from planstore.models.events import Message, Question
    from planstore.models.ledger import Run

QUEUED = (TaskStatus.PENDING, TaskStatus.READY)
SETTLED = (*SUCCEEDED, TaskStatus.FAILED, TaskStatus.CANCELLED)
RUNNING_OR_SUCCEEDED = (TaskStatus.RUNNING, *SUCCEEDED)

#: The `sort_ordinal` of a task with no `sequence_ordinal`.
UNORDERED = 2**62
#: The `routing` of a task for any worker, with no shared path. It sorts before every other.
UNROUTED = ""


class TaskOrigin(StrEnum):
    """What made a task."""

    PLAN = "plan"
    #: Made by `claims.decompose`.
    DECOMPOSE = "decompose"
    #: Made by `claims.spawn`.
    SPAWN = "spawn"


class Listing(StrEnum):
    """What the plan's list of tasks last said of a task, at `plans.create` or `plans.sync`."""

    LISTED = "listed"
    TICKED = "ticked"  # It is listed as done.
    TICKED_WHILE_RUNNING = "ticked_while_running"  # So the tick has yet to be applied.
    REMOVED = "removed"  # A sync cancelled it, and restores it if it is listed again.
    UNLISTED = "unlisted"  # It is not the list's, so a sync leaves it alone.


class Task(Base):
    """A node of a plan. Callers name it by `plan_id` and `id`, other tables by `pk`."""

    __tablename__ = "planstore_tasks"

    pk: Mapped[RowNumber]
    plan_id: Mapped[str] = mapped_column(owned_by("plans.id"))
    id: Mapped[str]
    status: Mapped[TaskStatus] = mapped_column(by_value(TaskStatus), default=TaskStatus.PENDING)
    priority: Mapped[Count]
    parallel_group: Mapped[int | None]
    sequence_ordinal: Mapped[int | None]
    parent_task_id: Mapped[str | None]
    origin: Mapped[TaskOrigin] = mapped_column(by_value(TaskOrigin), default=TaskOrigin.PLAN)
    listing: Mapped[Listing] = mapped_column(by_value(Listing), server_default=Listing.LISTED.value)
    requires_approval: Mapped[bool] = mapped_column(default=False)
    approved_at: Mapped[datetime | None]
    #: Set by `retry_in`. The first claim on the plan after this time clears it.
    not_before: Mapped[datetime | None]
    start_after: Mapped[datetime | None]
    time_limit: Mapped[timedelta | None]
    milestone: Mapped[bool] = mapped_column(server_default=false())
    #: A milestone that was given as done while it still waited. Its dependencies have no say.
    ticked_early: Mapped[bool] = mapped_column(server_default=false())
    attempts: Mapped[Count]
    retry_count: Mapped[Count]
    reclaim_count: Mapped[Count]
    #: How often it has sent work back, since it was last requeued or reopened.
    send_back_count: Mapped[LaterCount]
    #: Its `attempts` when it was last reopened. NULL if it never was.
    attempts_before_reopening: Mapped[int | None]
    created_at: Mapped[Timestamp]
    updated_at: Mapped[Timestamp]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    # Its setbacks since it last recorded a step, which it had done `steps_counted` times by then.
    steps_counted: Mapped[LaterCount]
    give_back_count: Mapped[LaterCount]
    outage_count: Mapped[LaterCount]
    #: How many of its outages in a row were followed by another task's success.
    own_outage_count: Mapped[LaterCount]
    #: When it began to meet outages of no known end.
    outage_since: Mapped[datetime | None]

    #: The room that a budget must have before it is claimed again. Both are set, or neither.
    wanted_usd: Mapped[Decimal | None] = mapped_column("wanted_nano_usd", key="wanted_usd")
    wanted_tokens: Mapped[int | None]
    #: Until then, or until its handler has stopped, its last claim keeps all that it had taken.
    held_until: Mapped[datetime | None]

    # Derived, so that no hot path has to search. `Store.check` compares them with their sources.
    project_id: Mapped[str]
    unmet_dependencies: Mapped[Count]
    #: Higher than the level of every task that this one waits for.
    level: Mapped[Count]
    #: `sequence_ordinal` without NULL, which a SQLite index cannot sort last.
    sort_ordinal: Mapped[int] = mapped_column(default=UNORDERED)
    has_runs: Mapped[bool] = mapped_column(server_default=false())
    #: A spawned edge leads to it, or once did.
    is_prerequisite: Mapped[bool] = mapped_column(server_default=false())
    #: For a prerequisite that cannot run, the id of the failed task that it needs.
    failed_ancestor: Mapped[str | None]
    claimed_by_session: Mapped[str | None]
    claimed_by_worker_id: Mapped[str | None]
    #: `start_after`, until the first claim on the plan after that time clears this copy.
    awaited_start: Mapped[datetime | None]
    #: A kind of task that a claim can pass over at once: who may take it, and any shared path.
    routing: Mapped[str] = mapped_column(server_default=UNROUTED)
    #: Its `reviewer_providers` and, while its dependencies are met, the providers that completed
    #: its `different_from`.
    excluded_providers: Mapped[Strings]

    # Long values go last: SQLite reads a row from the front.
    resources: Mapped[Strings]
    requires: Mapped[Strings]
    providers: Mapped[Strings]
    different_from: Mapped[Strings]
    labels: Mapped[Strings]
    #: The providers of the reviewers who have sent it back, and must differ from whoever redoes it.
    reviewer_providers: Mapped[Strings]
    description: Mapped[str]
    reason: Mapped[str | None]
    acceptance: Mapped[Json]
    input: Mapped[Json]
    evidence: Mapped[Json]
    #: By field, what the list last said of those that have been changed by hand.
    last_listed: Mapped[Json]
    #: The list's changes of fields that came while it was running or over, by name.
    unapplied_changes: Mapped[Json]

    plan: Mapped[Plan] = relationship(back_populates="tasks")
    dependencies: Mapped[list["Dependency"]] = relationship(
        back_populates="task",
        foreign_keys="Dependency.task_pk",
        cascade="all, delete-orphan",
        passive_deletes=True,
    )
    depends_on: AssociationProxy[list["Task"]] = association_proxy(
        "dependencies", "depends_on", creator=lambda task: Dependency(depends_on=task)
    )
    claims: Mapped[list["Claim"]] = relationship(
        back_populates="task",
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by="Claim.attempt",
    )
    messages: Mapped[list["Message"]] = relationship(
        back_populates="task",
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by="Message.id",
    )
    questions: Mapped[list["Question"]] = relationship(
        back_populates="task",
        cascade="all, delete-orphan",
        passive_deletes=True,
        order_by="Question.pk",
    )
    runs: Mapped[list["Run"]] = relationship(
        back_populates="task", cascade="all, delete-orphan", passive_deletes=True, order_by="Run.pk"
    )

    __table_args__ = (
        UniqueConstraint("plan_id", "id"),
        ForeignKeyConstraint(
            ["plan_id", "parent_task_id"],
            ["planstore_tasks.plan_id", "planstore_tasks.id"],
            deferrable=True,
            initially="DEFERRED",
        ),
        holds_member("status", TaskStatus),
        Index("ix_planstore_tasks_status", "status", "plan_id", "unmet_dependencies"),
        PartialIndex(
            "ix_planstore_tasks_children",
            "parent_task_id",
            "plan_id",
            where=column("parent_task_id").is_not(None),
        ),
    )


#: The task's dependencies and its gate are met.
IS_READY = one_of(Task.status, QUEUED) & (Task.unmet_dependencies == constant(0))

#: It needs an approval that it has not had.
IS_GATED = Task.requires_approval & Task.approved_at.is_(None)

#: The order in which one plan hands out its tasks.
CLAIM_ORDER = (Task.priority.desc(), Task.sort_ordinal, Task.pk)

_IS_IN_QUEUE = IS_READY & Task.not_before.is_(None) & Task.awaited_start.is_(None)

IS_CLAIMABLE = sealed(_IS_IN_QUEUE)
IS_UNROUTED = Task.routing == constant(UNROUTED)
IS_DELAYED = Task.not_before.is_not(None)
AWAITS_START = Task.awaited_start.is_not(None)
WANTS_RESOURCES = sealed(_IS_IN_QUEUE & Task.resources.is_not(None))
RUNS_WITH_RESOURCES = (Task.status == constant(TaskStatus.RUNNING)) & Task.resources.is_not(None)
#: A task that has been reaped this often may be what kills its worker, and so runs alone.
REAPINGS_BEFORE_ALONE = 2
MAY_BE_HELD = Task.held_until.is_not(None)
HAS_SETBACK = or_(
    Task.outage_count > constant(0),
    Task.reclaim_count >= constant(REAPINGS_BEFORE_ALONE),
    Task.wanted_tokens.is_not(None),
    MAY_BE_HELD,
)
IS_SET_BACK = sealed(one_of(Task.status, QUEUED) & HAS_SETBACK)
IS_WAITING_PREREQUISITE = sealed(
    Task.is_prerequisite.is_(literal_column("TRUE"))
    & ((Task.unmet_dependencies > constant(0)) | Task.failed_ancestor.is_not(None))
)
#: True of every task. It keeps the index for `tasks.find` from being chosen over a better one.
IS_FINDABLE = sealed(Task.pk > constant(0))

PartialIndex("ix_planstore_tasks_findable", Task.plan_id, Task.pk, where=IS_FINDABLE)
PartialIndex("ix_planstore_tasks_prerequisites", Task.plan_id, where=IS_WAITING_PREREQUISITE)
PartialIndex(
    "ix_planstore_tasks_claimable", Task.plan_id, Task.routing, *CLAIM_ORDER, where=IS_CLAIMABLE
)
PartialIndex("ix_planstore_tasks_delayed", Task.plan_id, Task.not_before, where=IS_DELAYED)
PartialIndex("ix_planstore_tasks_awaiting", Task.plan_id, Task.awaited_start, where=AWAITS_START)
PartialIndex("ix_planstore_tasks_wanting", Task.plan_id, where=WANTS_RESOURCES)
PartialIndex("ix_planstore_tasks_set_back", Task.plan_id, where=IS_SET_BACK)
PartialIndex("ix_planstore_tasks_held", Task.held_until, where=MAY_BE_HELD)
PartialIndex("ix_planstore_tasks_holding", Task.project_id, where=RUNS_WITH_RESOURCES)


class Dependency(Base):
    """`task` waits for `depends_on`."""

    __tablename__ = "planstore_dependencies"

    task_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"), primary_key=True)
    depends_on_pk: Mapped[int] = mapped_column(owned_by("tasks.pk"), primary_key=True, index=True)
    #: An edge made by `claims.spawn` is also met by a task that has failed, or cannot run.
    spawned: Mapped[bool] = mapped_column(default=False)

    task: Mapped[Task] = relationship(back_populates="dependencies", foreign_keys=task_pk)
    depends_on: Mapped[Task] = relationship(foreign_keys=depends_on_pk)

    __table_args__ = (
        CheckConstraint(column("task_pk") != column("depends_on_pk"), name="not_itself"),
        {"sqlite_with_rowid": False},
    )
