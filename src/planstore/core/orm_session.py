"""An ORM session whose flushes keep the derived columns right."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, Executable, RootTransaction, event, inspect, select, update
from sqlalchemy.orm import Session, aliased

from planstore.core import locks, lookups
from planstore.core.runs import states
from planstore.core.tasks import (
    cycle_check,
    derived_columns,
    edges,
    fields,
    list_overrides,
    milestones,
    spawners,
    transitions,
)
from planstore.db.channel import Channel
from planstore.db.database import Database
from planstore.db.sql import among
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.models import Base, Budget, Claim, Dependency, Run, Spend, Task
from planstore.models.tasks import Listing
from planstore.records import TaskStatus

M = TypeVar("M", bound=Base)

#: The columns of a task that a flush may have changed.
_DERIVED = (*derived_columns.NAMES, "level", "failed_ancestor", "last_listed", "ticked_early")
_OF_MILESTONE = (*_DERIVED, "status", "approved_at", "updated_at")


class _Edge(NamedTuple):
    id: str
    plan_id: str
    target_plan_id: str
    points_up: bool


@query(str)
def _plans_of(pks: Collection[int]) -> Executable:
    return select(Task.plan_id).where(among(Task.pk, pks)).distinct()


@query(_Edge)
def _edges_from(pks: Collection[int]) -> Executable:
    target = aliased(Task, name="target")
    points_up = Task.level <= target.level
    return (
        select(*columns_of(_Edge, Task, target_plan_id=target.plan_id, points_up=points_up))
        .join(Dependency, Dependency.task_pk == Task.pk)
        .join(target, target.pk == Dependency.depends_on_pk)
        .where(among(Task.pk, pks))
    )


@command
def _have_budgets_recounted(project_ids: Collection[str]) -> Executable:
    return update(Budget).where(among(Budget.project_id, project_ids)).values(counted_from=None)


class StoreSession(Session):
    """What `Store.orm` gives. Its listeners are on this class, and touch no other session."""

    def __init__(self, database: Database) -> None:
        super().__init__(
            None if database.joined else database.backend.engine,
            expire_on_commit=False,
            join_transaction_mode="rollback_only",
        )
        self.database = database
        self.touched: set[int] = set()
        self.rewired: set[int] = set()
        self.new_different_from: list[Task] = []
        self.ticked_milestones: list[Task] = []
        self._joined: RootTransaction | None = None
        self.rejoin(write=True)

    def rejoin(self, *, write: bool = False) -> None:
        """In a host's transaction, go on to its next one once that has ended."""
        if self.database.joined and not (self._joined and self._joined.is_active):
            self.commit()  # It only lets go of the connection.
            with self.database.write() if write else self.database.read() as tx:
                self.bind, self._joined = tx.connection, tx.connection.get_transaction()

    def store_transaction(self) -> Transaction:
        """The session's transaction, as the engine takes it. Its statements run at once."""
        return self.database.on(Channel(self.connection()))


@event.listens_for(StoreSession, "after_begin")
def _configure(session: StoreSession, _: object, connection: Connection) -> None:
    if not session.database.joined:
        session.database.backend.configure(connection)


@event.listens_for(StoreSession, "before_flush")
def _fill_new_rows(session: StoreSession, *_: object) -> None:
    tx = session.store_transaction()
    for row in _of(Base, session.new):
        for attribute in inspect(type(row)).column_attrs:
            source = getattr(attribute.columns[0], "info", {}).get("filled_by")
            if source and getattr(row, attribute.key) is None:
                setattr(row, attribute.key, tx.now if source == "clock" else tx.new_id())
    tasks = _of(Task, (*session.new, *session.dirty))
    for task in tasks:
        _check_fields(task)
    for task in _of(Task, session.new):
        task.project_id = task.project_id or ""  # Worked out once its plan is surely stored.
        task.listing = task.listing or Listing.UNLISTED
        below = (edge.depends_on for edge in task.dependencies)
        task.level = max(((other.level or 0) + 1 for other in below if other), default=0)
    # After the flush, the edges to a deleted task are gone.
    if changed := [task.pk for task in _of(Task, (*session.dirty, *session.deleted))]:
        locks.tasks_against_new_edges(tx, changed)
        session.touched.update(lookups.dependants.all(tx, changed))
        session.rewired.update(changed)
    _remember_listed_values(session, tx)
    session.new_different_from = [
        t for t in tasks if t.different_from and _has_new(t, "different_from")
    ]
    session.ticked_milestones = [
        t for t in tasks if t.milestone and t.status == TaskStatus.DONE and _has_new(t, "status")
    ]


def _has_new(task: Task, name: str) -> bool:
    return inspect(task).attrs[name].history.has_changes()


def _check_fields(task: Task) -> None:
    """A bad value in one of these would make claims fail, or go to the wrong worker."""
    for field in fields.COLUMNS:
        value = getattr(task, field.name)
        if (
            (field.is_for_claims or field.is_set)
            and value is not None
            and _has_new(task, field.name)
        ):
            setattr(task, field.name, field.check(value, field.name))
    if task.milestone:
        fields.refuse_for_milestone(task.id, lambda name: getattr(task, name))


def _remember_listed_values(session: StoreSession, tx: Transaction) -> None:
    """An edit of a stored task is by hand, so the next sync must not undo it."""
    for task in _of(Task, session.dirty):
        if edited := [field.name for field in fields.COLUMNS if _has_new(task, field.name)]:
            list_overrides.remember(tx, task.pk, edited)
        if _has_new(task, "dependencies") or "different_from" in edited:
            list_overrides.remember(tx, task.pk, [list_overrides.EDGES])
    for edge in _of(Dependency, (*session.new, *session.dirty, *session.deleted)):
        if task_pk := edge.task_pk or (edge.task and edge.task.pk):
            list_overrides.remember(tx, task_pk, [list_overrides.EDGES])


@event.listens_for(StoreSession, "after_flush")
def _note_flushed_rows(session: StoreSession, *_: object) -> None:
    rows = (*session.new, *session.dirty, *session.deleted)
    session.touched.update(task.pk for task in _of(Task, rows))
    session.touched.update(row.task_pk for row in rows if isinstance(row, Claim | Run))
    session.rewired.update(edge.task_pk for edge in _of(Dependency, rows))
    session.touched.update(edge.depends_on_pk for edge in _of(Dependency, rows) if edge.spawned)
    projects = {row.project_id for row in rows if isinstance(row, Spend | Budget)}
    if projects:
        _have_budgets_recounted(session.store_transaction(), projects)


@event.listens_for(StoreSession, "after_flush_postexec")
def _refresh_derived_columns(session: StoreSession, *_: object) -> None:
    tx = session.store_transaction()
    touched, rewired = session.touched | session.rewired, session.rewired
    session.touched, session.rewired = set(), set()
    out_of_order = set()
    for edge in _edges_from.all(tx, rewired) if rewired else ():
        if edge.plan_id != edge.target_plan_id:
            raise InvalidInput(f"task {edge.id!r} cannot wait for a task of another plan")
        if edge.points_up:
            out_of_order.add(edge.plan_id)
    for plan_id in sorted(out_of_order):
        cycle_check.check_plan(tx, lookups.plan(tx, plan_id, lock=True).id)
    derived_columns.refresh(tx, touched)
    states.follow_tasks(tx, touched)
    for review in session.new_different_from:
        plan_id = lookups.plan(tx, review.plan_id, lock=True).id
        edges.link(tx, plan_id, [review.pk], edges.lock_named(tx, plan_id, review.different_from))
    if session.ticked_milestones:
        milestones.note_ticks(tx, [task.pk for task in session.ticked_milestones])
    moved = (
        transitions.settle_milestones(tx, milestones.among_tasks.all(tx, touched))
        if touched
        else {}
    )
    derived_columns.reroute_dependants(tx, rewired)
    for plan_id in _plans_of.all(tx, rewired) if rewired else ():
        spawners.review(tx, plan_id)
    for pk in touched | moved.keys():
        if (task := session.identity_map.get(Session.identity_key(Task, pk))) is not None:
            session.expire(task, _OF_MILESTONE if pk in moved else _DERIVED)


def _of(model: type[M], rows: Iterable[object]) -> list[M]:
    return [row for row in rows if isinstance(row, model)]
