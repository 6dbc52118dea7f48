"""Looking at what a store does to its database."""

from contextlib import contextmanager

from sqlalchemy import event, select

from planstore.models import Claim, Task

from support.processes import eventually


@contextmanager
def statements(store):
    """A list that fills with the SQL that the store runs."""
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(store.engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(store.engine, "before_cursor_execute", note)


@contextmanager
def just_before(store, fragment, action):
    """Run `action` once, when the store is about to run SQL that holds `fragment`."""
    waiting = [action]

    def interrupt(connection, cursor, statement, *_):
        if fragment in statement and waiting:
            waiting.pop()()

    event.listen(store.engine, "before_cursor_execute", interrupt)
    try:
        yield
    finally:
        event.remove(store.engine, "before_cursor_execute", interrupt)
    assert not waiting, f"the store never ran {fragment!r}"


def until_waiting(store):
    """Return once the store's watcher has polled twice, and so has looked for every waiter."""
    with statements(store) as seen:
        eventually(lambda: sum("AS horizon" in sql for sql in seen[:]) >= 2)


def only_reads(store):
    """Whether the store's next few statements write and lock nothing."""
    with statements(store) as seen:
        eventually(lambda: len(seen) > 5)
    return all(sql.startswith("SELECT") and " FOR " not in sql for sql in seen)


def all_events(store, project_id=None):
    return list(store.events.follow(project_id, timeout=0))


def kinds(store, task):
    """The kinds of a task's events, oldest first."""
    task_id = getattr(task, "task_id", None) or task.id
    return [each.kind for each in reversed(store.events.for_task(task.plan_id, task_id, 1000))]


def ids(records):
    return [getattr(record, "task_id", None) or record.id for record in records]


def now(store, task):
    """The task as it is stored now."""
    return store.tasks.get(task.plan_id, getattr(task, "task_id", None) or task.id)


def outcomes_by_token(store, plan_id, task_id):
    """A task's claims, oldest first. No call gives the tokens of those that have ended."""
    claims = select(Claim.token, Claim.outcome).join(Task).order_by(Claim.pk)
    with store.engine.connect() as connection:
        return dict(
            connection.execute(claims.where(Task.plan_id == plan_id, Task.id == task_id)).all()
        )
