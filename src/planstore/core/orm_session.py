"""An ORM session whose flushes keep the derived columns right."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, event, inspect, select, update
from sqlalchemy.orm import Session, aliased

from planstore.core import lookups
from planstore.core.runs import states
from planstore.core.tasks import cycle_check, derived_columns, hand_edits, prerequisites
from planstore.db.database import Database, JoinedDatabase, Transaction
from planstore.db.sql import among
from planstore.errors import InvalidInput
from planstore.models import Base, Budget, Claim, Dependency, Run, Spend, Task
from planstore.models.tasks import Listing

_Target = aliased(Task, name="target")
_DEPENDANTS = select(Dependency.task_pk).where(among(Dependency.depends_on_pk, "pks"))
_SETTLE = select(Task.pk).where(among(Task.pk, "pks")).order_by(Task.pk).with_for_update()
_PLANS = select(Task.plan_id).where(among(Task.pk, "pks")).distinct()
_COUNT_AFRESH = update(Budget).where(among(Budget.project_id, "projects")).values(counted_from=None)
_EDGES = (
    select(Task.plan_id, Task.id, _Target.plan_id, Task.level <= _Target.level)
    .join(Dependency, Dependency.task_pk == Task.pk)
    .join(_Target, _Target.pk == Dependency.depends_on_pk)
    .where(among(Task.pk, "pks"))
)


class StoreSession(Session):
    """What `Store.orm` gives. Its listeners are on this class, and touch no other session."""

    def __init__(self, database: Database) -> None:
        if isinstance(database, JoinedDatabase):
            with database.write() as tx:
                connection = tx.connection
            super().__init__(
                connection, expire_on_commit=False, join_transaction_mode="rollback_only"
            )
        else:
            super().__init__(database.backend.engine, expire_on_commit=False)
        self.database = database
        self.touched: set[int] = set()
        self.rewired: set[int] = set()

    def store_transaction(self) -> Transaction:
        """The session's transaction, as the repositories' helpers take it."""
        return Transaction(self.connection(), self.database)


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
    for task in _of(Task, session.new):
        task.project_id = task.project_id or ""  # Worked out once its plan is surely stored.
        task.listing = task.listing or Listing.UNLISTED
        below = (edge.depends_on for edge in task.dependencies)
        task.level = max(((other.level or 0) + 1 for other in below if other), default=0)
    # After the flush, the edges to a deleted task are gone.
    if changed := [task.pk for task in _of(Task, (*session.dirty, *session.deleted))]:
        tx.all(_SETTLE, pks=changed)
        session.touched.update(tx.scalars(_DEPENDANTS, pks=changed))
        session.rewired.update(changed)
    _remember_listed_values(session, tx)


def _remember_listed_values(session: StoreSession, tx: Transaction) -> None:
    """An edit of a stored task is by hand, so the next sync must not undo it."""
    for task in _of(Task, session.dirty):
        history = inspect(task).attrs
        if edited := [name for name in hand_edits.FIELDS if history[name].history.has_changes()]:
            hand_edits.remember(tx, task.pk, edited)
        if history.dependencies.history.has_changes():
            hand_edits.remember(tx, task.pk, [hand_edits.EDGES])
    for edge in _of(Dependency, (*session.new, *session.dirty, *session.deleted)):
        if task_pk := edge.task_pk or (edge.task and edge.task.pk):
            hand_edits.remember(tx, task_pk, [hand_edits.EDGES])


@event.listens_for(StoreSession, "after_flush")
def _note_flushed_rows(session: StoreSession, *_: object) -> None:
    rows = (*session.new, *session.dirty, *session.deleted)
    session.touched.update(task.pk for task in _of(Task, rows))
    session.touched.update(row.task_pk for row in (*_of(Claim, rows), *_of(Run, rows)))
    session.rewired.update(edge.task_pk for edge in _of(Dependency, rows))
    session.touched.update(edge.depends_on_pk for edge in _of(Dependency, rows) if edge.spawned)
    if projects := {row.project_id for row in (*_of(Spend, rows), *_of(Budget, rows))}:
        session.store_transaction().run(_COUNT_AFRESH, projects=projects)


@event.listens_for(StoreSession, "after_flush_postexec")
def _refresh_derived_columns(session: StoreSession, *_: object) -> None:
    tx = session.store_transaction()
    touched, rewired = session.touched | session.rewired, session.rewired
    session.touched, session.rewired = set(), set()
    disordered = set()
    for plan_id, id, target_plan_id, points_up in tx.all(_EDGES, pks=rewired) if rewired else ():
        if plan_id != target_plan_id:
            raise InvalidInput(f"task {id!r} cannot wait for a task of another plan")
        if points_up:
            disordered.add(plan_id)
    for plan_id in sorted(disordered):
        cycle_check.rebuild(tx, lookups.plan(tx, plan_id, lock=True).id)
    derived_columns.refresh(tx, touched)
    states.follow_tasks(tx, touched)
    for plan_id in tx.scalars(_PLANS, pks=rewired) if rewired else ():
        prerequisites.review(tx, plan_id)
    for pk in touched:
        if (task := session.identity_map.get(Session.identity_key(Task, pk))) is not None:
            session.expire(
                task, [*derived_columns.DEFINITIONS, "level", "failed_ancestor", "last_listed"]
            )


def _of(model: type[Any], rows: Iterable[object]) -> list[Any]:
    return [row for row in rows if isinstance(row, model)]
