"""An application's own models and sessions, beside the store's."""

import asyncio
from contextlib import nullcontext

import factory
import pytest
from sqlalchemy import ForeignKeyConstraint, create_engine, event, func, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    mapped_column,
    relationship,
    scoped_session,
    selectinload,
    sessionmaker,
)

from planstore import AsyncStore, InvalidState, TaskSpec, models
from planstore.testing import ClaimFactory, TaskFactory, bind

from support.postgres import engine_url


class Base(DeclarativeBase):
    pass


class Ticket(Base):
    __tablename__ = "tickets"
    __table_args__ = (
        ForeignKeyConstraint(["plan_id", "task_id"], [models.Task.plan_id, models.Task.id]),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    plan_id: Mapped[str | None]
    task_id: Mapped[str | None]
    task: Mapped[models.Task] = relationship()


@pytest.fixture
def engine(store, url):
    engine = create_engine(engine_url(url))
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine):
    with Session(engine) as session:
        yield session


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_factorys_row_can_be_given_to_an_applications_row(store, session, plan, is_joined):
    with bind(store.using(session)) if is_joined else nullcontext():
        first = TaskFactory(plan=plan, id="first")
        own_copy = session.get(models.Plan, first.plan.id)
        session.add(Ticket(task=first))
        session.commit()
        assert first.plan is own_copy

        claim = ClaimFactory(task__plan=plan, task__id="second", task__depends_on=[first])
        session.add(later := Ticket())
        session.commit()
        later.task = claim.task
        session.add(TaskFactory(plan=plan, id="third"))
        session.commit()
        assert [task.id for task in plan.tasks] == ["first", "second", "third"]

    tickets = session.scalars(select(Ticket).order_by(Ticket.id))
    assert [(each.task_id, each.task.status) for each in tickets] == [
        ("first", "pending"),
        ("second", "running"),
    ]


def test_bound_to_a_session_the_factories_rows_roll_back_with_it(store, session):
    with bind(store.using(session)):
        for _ in range(2):
            session.add(Ticket(task=TaskFactory()))
            assert session.scalar(select(func.count()).select_from(Ticket).join(Ticket.task)) == 1
            session.rollback()
    assert store.projects.list() == []


@pytest.mark.parametrize("kind", [Session, lambda engine: scoped_session(sessionmaker(engine))])
def test_a_loaded_row_shows_what_a_call_did_and_keeps_its_own_changes(store, engine, kind):
    gated, session = TaskFactory(gated=True), kind(engine)
    task = session.get(models.Task, gated.pk)
    assert (task.status, task.messages) == ("ready_pending_approval", [])
    task.description = "Not flushed yet"

    with store.using(session).transaction() as tx:
        tx.tasks.approve(task.plan_id, task.id, note="Go")
        assert task.status == "ready"
    assert (task.description, [each.content for each in task.messages]) == (
        "Not flushed yet",
        ["Go"],
    )

    with pytest.raises(KeyError), store.using(session).transaction() as tx:  # noqa: PT012
        tx.tasks.cancel(task.plan_id, task.id)
        assert task.status == "cancelled"
        raise KeyError
    assert task.status == "ready"

    store.using(session).plans.delete(task.plan_id)
    assert session.get(models.Task, gated.pk) is None
    session.close()


def test_a_session_that_does_not_expire_can_read_its_rows_after_it_closes(store, engine):
    gated, doomed = TaskFactory(gated=True), TaskFactory()
    with Session(engine, expire_on_commit=False) as session, session.begin():
        task, gone = session.scalars(select(models.Task).order_by(models.Task.pk))
        assert task.messages == gone.messages == []
        store.using(session).plans.delete(doomed.plan_id)
        store.using(session).tasks.approve(gated.plan_id, gated.id, note="Go")
    assert (task.status, len(task.messages)) == ("ready", 1)


def test_an_async_sessions_rows_show_it_without_loading(store, url):
    async def approve():
        engine = create_async_engine(engine_url(url.replace("sqlite:", "sqlite+aiosqlite:")))
        async with AsyncStore.open(url) as mine, AsyncSession(engine) as session:
            task = await session.scalar(
                select(models.Task).options(selectinload(models.Task.messages))
            )
            await mine.using(session).tasks.approve(task.plan_id, task.id, note="Go")
            seen = task.status, len(task.messages)
        await engine.dispose()
        return seen

    TaskFactory(gated=True)
    assert asyncio.run(approve()) == ("ready", 1)


def test_an_applications_key_protects_its_task(store, session):
    session.add(ticket := Ticket(task=TaskFactory()))
    session.commit()
    with pytest.raises(InvalidState, match="conflicts"):
        store.plans.delete(ticket.plan_id)
    assert len(store.tasks.list(ticket.plan_id)) == 1


def test_an_applications_factory_can_pass_rows_records_and_ids_to_ours(store, session, plan):
    class TicketFactory(factory.Factory):
        class Meta:
            model = Ticket

        task = factory.SubFactory(TaskFactory)

    session.add(first := TicketFactory(task__plan=store.plans.get(plan.id)))
    session.commit()
    session.add(TicketFactory(task__depends_on=[first.task]))
    session.add(TicketFactory(task__plan_id=plan.id, task__running=True))
    session.commit()

    found = sorted((task.status, task.unmet_dependencies) for task in store.tasks.list(plan))
    assert found == [("pending", 0), ("pending", 1), ("running", 0)]
    assert len(store.plans.list()) == 1


def test_a_session_that_has_its_own_copy_of_a_factorys_row_uses_that(store, session):
    task = TaskFactory()
    (loaded,) = session.scalars(select(models.Task))
    session.add(first := Ticket(task=task))
    session.commit()
    session.add(second := Ticket(task=ClaimFactory(task=loaded).task))
    session.commit()
    assert first.task is second.task is loaded
    assert (first.task_id, second.task_id) == (task.id, task.id)


def test_a_row_that_a_closed_session_took_can_still_be_given_to_a_factory(store, session):
    session.add(Ticket(task=(task := TaskFactory(id="a"))))
    session.commit()
    session.close()
    assert ClaimFactory(task=task).task_id == "a"


def test_a_test_can_be_rolled_back_though_its_session_commits(store):
    with store.engine.connect() as connection, connection.begin() as whole_test:
        session = Session(connection, join_transaction_mode="create_savepoint")
        with session, bind(store.using(session)):
            for _ in range(2):
                TaskFactory()
                session.commit()
            assert store.using(session).status().ready == 2
        whole_test.rollback()
    assert store.projects.list() == []


def test_reading_through_a_session_or_a_factorys_row_keeps_no_writer_out(store):
    with Session(store.engine) as session, bind(store.using(session)):
        task = TaskFactory()
        session.commit()
        assert (task.claims, store.using(session).status().ready) == ([], 1)
        store.projects.create("Meanwhile")
        store.using(session).projects.create("Later")
        session.commit()
    assert len(store.projects.list()) == 3


@pytest.mark.parametrize("expire_on_commit", [True, False])
def test_a_loop_of_calls_does_not_reload_every_row_each_time(store, engine, plan, expire_on_commit):
    store.plans.sync(plan, [TaskSpec(f"{n}", "Work", requires_approval=True) for n in range(30)])
    expired = []
    with Session(engine, expire_on_commit=expire_on_commit) as session:
        tasks = session.scalars(select(models.Task)).all()
        event.listen(models.Task, "expire", note := lambda *row: expired.append(row))
        for task in tasks:
            store.using(session).tasks.approve(task.plan_id, task.id)
        event.remove(models.Task, "expire", note)
        assert {task.status for task in tasks} == {"ready"}
    assert len(expired) <= 2 * len(tasks)
