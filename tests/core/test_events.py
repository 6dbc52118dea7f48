"""The event log, and messages."""

import os

import pytest
from sqlalchemy import insert, make_url

from planstore import InvalidInput, PlanNotFound, ProjectNotFound, Store, TaskNotFound
from planstore.models import Event
from planstore.testing import EventFactory, ProjectFactory, TaskFactory

from support.processes import eventually, in_thread, race
from support.watching import statements


def numbers(events):
    return [event.id for event in events]


def test_a_cursor_pages_through_a_project_or_everything(store):
    ours, theirs = ProjectFactory(), ProjectFactory()
    assert store.events.last_id(ours.id) == 0
    scopes = [ours.id, theirs.id, None, ours.id, ours.id]
    a, b, c, d, e = (EventFactory(project_id=scope).id for scope in scopes)

    assert numbers(store.events.after(ours.id, limit=2)) == [a, d]
    assert numbers(store.events.after(None, a)) == [b, c, d, e]
    assert numbers(store.events.recent(ours.id, limit=2)) == [e, d]
    assert (store.events.last_id(theirs.id), store.events.last_id(None)) == (b, e)


def test_an_event_is_in_its_plans_project(store, clock):
    task = TaskFactory()
    event = store.events.emit("agent.said", plan_id=task.plan_id, task_id=task.id, payload=[1])
    assert (event.project_id, event.payload, event.occurred_at) == (task.project_id, [1], clock())
    assert store.events.for_task(task.plan_id, task.id) == [event]
    assert store.events.emit("tick").payload == {}


def test_unknown_scopes_are_refused(store, plan):
    for scope, error in [
        ({"project_id": "nothing"}, ProjectNotFound),
        ({"plan_id": "nothing"}, PlanNotFound),
        ({"plan_id": plan.id, "task_id": "nothing"}, TaskNotFound),
        ({"task_id": "alone"}, InvalidInput),
    ]:
        with pytest.raises(error):
            store.events.emit("tick", **scope)
    for read in (
        store.events.after,
        store.events.recent,
        store.events.last_id,
        store.events.follow,
    ):
        with pytest.raises(ProjectNotFound):
            read("nothing")


def test_a_follower_sees_each_event_of_racing_writers_once(store, url):
    def emit(number, go):
        with Store.open(url) as mine:
            go()
            return [mine.events.emit("tick", payload=number).id for _ in range(100)]

    follower = store.events.follow(None)
    seen = in_thread(lambda: [next(follower).id for _ in range(400)])
    written = sorted(id for each in race(4, emit) for id in each)
    assert seen.result() == written


def test_an_idle_follower_only_reads_and_ends_with_its_store(url):
    with Store.open(url) as store, statements(store) as seen:
        follower = in_thread(list, store.events.follow(None))
        eventually(lambda: len(seen) > 5)
    assert follower.result() == []
    assert all(sql.startswith("SELECT") for sql in seen)


@pytest.mark.sqlite
def test_a_paused_follower_does_not_make_the_wal_grow(store, url):
    EventFactory.create_batch(2)
    follower = store.events.follow(None)
    next(follower)
    with store.engine.connect() as connection:
        for _ in range(200):
            connection.execute(insert(Event), [{"kind": "tick", "payload": "x" * 200}] * 500)
            connection.commit()

    path = make_url(url).database
    assert os.path.getsize(f"{path}-wal") < 5_000_000 < os.path.getsize(path) / 4
    assert next(follower).id == 2


def test_messages_keep_their_order_and_need_no_claim(store):
    task = TaskFactory(done=True)
    sent = [
        store.messages.append(task.plan_id, task.id, "user", "Why?"),
        store.messages.append(task.plan_id, task.id, "agent", {"parts": ["So"]}, worker_id="gone"),
    ]
    assert store.messages.list(task.plan_id, task.id) == sent
    with pytest.raises(TaskNotFound):
        store.messages.append(task.plan_id, "nothing", "user", "Hello?")
