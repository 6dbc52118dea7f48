"""The work that the database does for a call is counted, not timed, beside few rows and many."""

import asyncio
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

import pytest
from sqlalchemy import create_engine, insert, select, text

from planstore import ProviderUnavailable, Store, TaskSpec, WireFrame, models
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.claims.wait_conditions import ClaimIsLost
from planstore.db.postgres import pipeline
from planstore.integrations.claude import RunSessionStore
from planstore.integrations.openai import RunSession
from planstore.worker.finishing import Finishing

from support import postgres
from support.postgres import engine_url

pytestmark = pytest.mark.slow

ROWS_READ = text(
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
    "WHERE relname LIKE '%planstore%'"
)


def sizes(quick):
    """The long form is larger, and gives the planner statistics, with which it may choose anew."""
    long = pytest.param(3000, True, marks=pytest.mark.long)
    return pytest.mark.parametrize(("size", "analyzed"), [(quick, False), long])


@contextmanager
def effort(store):
    """Gives a joined store, and a function for the steps or rows that it has taken so far."""
    with store.engine.connect() as connection:
        if store.engine.name == "sqlite":
            steps = []
            driver = connection.connection.driver_connection
            driver.set_progress_handler(lambda: steps.append(1), 10)
            yield store.using(connection), steps.__len__
            driver.set_progress_handler(None, 10)
        else:
            yield store.using(connection), lambda: connection.scalar(ROWS_READ)


def analyze(store):
    with store.engine.begin() as connection:
        connection.exec_driver_sql("ANALYZE")


def grown(few, many):
    return {name: (few[name], many[name]) for name in few if many[name] > few[name] + 100}


def crowd(store, project_id, size):
    """A plan with this many tasks in every state, and as much history."""
    tasks = [TaskSpec("gate", "Gate", requires_approval=True)]
    for n in range(size):
        tasks += [
            TaskSpec(f"used-{n}", "Used", priority=1),
            TaskSpec(f"waiting-{n}", "Waiting", depends_on=["gate"], priority=2),
            TaskSpec(f"ready-{n}", "Ready"),
        ]
    tasks += [TaskSpec(f"then-{n}", "Then", depends_on=[f"ready-{n}"]) for n in range(50)]
    plan = store.plans.create(project_id, "crowd", "Crowd", tasks=tasks, status="active")
    worker = store.workers.create(store.sessions.create("test").id, "claude")
    claims = store.claims.batch(worker.id, limit=size)
    store.claims.complete_many(claims)
    with store.engine.begin() as connection:
        pks = connection.scalars(select(models.Task.pk).where(models.Task.status == "done")).all()
        done = {"status": "finished", "finished_at": claims[0].claimed_at, "first_attempt": 1}
        connection.execute(insert(models.Run), [done | {"task_pk": pk} for pk in pks])
        runs = connection.scalars(select(models.Run.pk)).all()
        for model, values in [
            (models.StepExecution, {"step_id": "s"}),
            (models.WireFrame, {"message_id": "m", "vendor": "v"}),
            (models.Spend, {"project_id": project_id, "provider": "claude"}),
        ]:
            connection.execute(insert(model), [values | {"run_pk": pk} for pk in runs])
    return plan, worker


def efforts(store, size, analyzed):
    project = store.projects.create("App")
    plan, worker = crowd(store, project.id, size)
    if analyzed:
        analyze(store)
    cursor, spent = store.events.last_id(None) - 5, {}
    with effort(store) as (tx, so_far):

        def measure(name, call, *arguments, **keywords):
            before = so_far()
            result = call(*arguments, **keywords)
            spent[name] = so_far() - before
            return result

        for round in range(12):  # PostgreSQL plans a statement anew once it has seen it often.
            if round == 6:
                tx.budgets.set(project.id, usd=100, period="day")
            claim = measure("claim by name", tx.claims.next, worker.id, plan.id, reserve_usd=1)
            measure("start a run", tx.runs.start, claim)
            step = measure("start a step", tx.steps.start, claim, "a", execution_id="e")
            measure("append", tx.frames.append, claim, WireFrame("m", None, "v", b"", {}))
            measure("end a step", tx.steps.transition, claim, step.id, "completed")
            measure("spend", tx.spend.record, project.id, "claude", claim=claim, key=f"{round}")
            measure("release", tx.claims.release, claim)
            claim = measure("claim", tx.claims.next, worker.id)
            measure("resume", tx.runs.start, claim)
            measure("complete", tx.claims.complete, claim)
            for _ in range(2):
                claim = measure("claim beside setbacks", tx.claims.next, worker.id)
                measure("outage", tx.claims.fail, claim, ProviderUnavailable("Down"))
                measure("attention", tx.attention, project.id)
                measure("end the pause", tx.workers.resume, "claude")
            measure("heartbeat", tx.workers.heartbeat, worker.id)
            measure("reap", tx.workers.reap)
            measure("interrupted", tx.runs.interrupted)
            for scope in (None, project.id):
                measure(f"after {bool(scope)}", tx.events.after, scope, cursor, 5)
                measure(f"last_id {bool(scope)}", tx.events.last_id, scope)
    return spent


@pytest.fixture
def two_urls(database, new_database, request):
    if database == "sqlite":
        yield new_database(database), new_database(database)
        return
    # A server of its own: another test's open transaction would keep dead rows in the indexes.
    server = request.getfixturevalue("own_server")
    with postgres.database(server.url) as first, postgres.database(server.url) as second:
        yield first, second


@sizes(1000)
def test_a_crowded_store_costs_no_more_than_a_small_one(two_urls, analyzed, size):
    with Store.open(two_urls[0]) as small, Store.open(two_urls[1]) as large:
        few, many = efforts(small, 100, analyzed), efforts(large, size, analyzed)
    assert few["complete"] > 0
    assert grown(few, many) == {}


@sizes(1000)
def test_status_passes_over_finished_and_waiting_tasks(two_urls, analyzed, size):
    def status_effort():
        if analyzed:
            analyze(store)
        with effort(store) as (tx, so_far):
            before = so_far()
            assert tx.status() == tx.status(plan.project_id)
            assert tx.attention(plan.project_id) == []
            return so_far() - before

    tasks = [
        TaskSpec(f"{n}", "Task", done=n < size, depends_on=[f"{n - 1}"][:n])
        for n in range(2 * size)
    ]
    with Store.open(two_urls[0]) as store:  # A database that is lent has other tests' dead rows.
        plan = store.plans.create(store.projects.create("App"), "p", "P", status="active")
        store.workers.create(store.sessions.create("test").id, "claude")
        few = status_effort()
        store.plans.create(plan.project_id, "long", "Long", tasks=tasks)
        assert status_effort() < few + 100


@pytest.mark.parametrize("analyzed", [False, pytest.param(True, marks=pytest.mark.long)])
def test_appending_to_a_long_transcript_costs_no_more_than_to_a_short_one(two_urls, analyzed):
    def answers(numbers):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return [
            {"type": "assistant", "uuid": f"{n}", "message": {"id": f"{n}", "usage": usage}}
            for n in numbers
        ]

    async def efforts(store, size):
        _, worker = crowd(store, store.projects.create("App").id, 50)
        claim, key = store.claims.next(worker), {"project_key": "p", "session_id": "s"}
        await RunSessionStore(store, claim).append(key, answers(range(size)))
        await RunSession(store, claim).add_items([{}] * size)
        if analyzed:
            analyze(store)
        spent = {}
        with effort(store) as (tx, so_far):
            claude, openai = RunSessionStore(tx, claim), RunSession(tx, claim)
            for n in range(size, size + 24, 2):
                for name, call in {
                    "append": claude.append(key, [{"type": "note"}, *answers([n, n + 1])]),
                    "add_items": openai.add_items([{}, {}]),
                    "get_items": openai.get_items(2),
                    "pop_item": openai.pop_item(),
                }.items():
                    before = so_far()
                    await call
                    spent[name] = so_far() - before
        return spent

    with Store.open(two_urls[0]) as short, Store.open(two_urls[1]) as long:
        few, many = asyncio.run(efforts(short, 10)), asyncio.run(efforts(long, 1500))
    assert few["append"] > 0
    assert grown(few, many) == {}


def routed_efforts(store, size, analyzed):
    """Beside better-placed tasks that the worker may not take, of every kind."""
    later = datetime(2999, 1, 1, tzinfo=UTC)
    tasks = []
    for n in range(size):
        tasks += [
            TaskSpec(f"written-{n}", "Work", priority=2),
            TaskSpec(f"review-{n}", "Work", priority=1, different_from=[f"written-{n}"]),
            TaskSpec(f"pinned-{n}", "Work", priority=1, providers=["codex"]),
            TaskSpec(f"later-{n}", "Work", priority=1, start_after=later),
        ]
    for n in range(24):
        tasks += [
            TaskSpec(f"ours-{n}", "Work", providers=["claude"][: n % 2], time_limit=600),
            TaskSpec(f"stage-{n}", "Stage", depends_on=[f"ours-{n}"], milestone=True),
            TaskSpec(f"check-{n}", "Work", different_from=[f"stage-{n}"]),
        ]
    plan = store.plans.create(store.projects.create("App"), "p", "P", tasks=tasks, status="active")
    worker = store.workers.create(store.sessions.create("test").id, "claude")
    store.claims.complete_many(store.claims.batch(worker, limit=size))
    store.workers.set_limit("claude", 5)
    if analyzed:
        analyze(store)
    spent = {}
    with effort(store) as (tx, so_far):
        for _ in range(12):
            for name, scope in {"by plan": plan, "anywhere": None}.items():
                before = so_far()
                claim = tx.claims.next(worker, scope)
                spent[name], before = so_far() - before, so_far()
                tx.workers.reap()
                spent["reap"], before = so_far() - before, so_far()
                assert len(tx.claims.complete(claim)) == 1
                spent["complete"] = so_far() - before
    return spent


@sizes(700)
def test_tasks_that_a_worker_may_not_take_cost_it_nothing(two_urls, analyzed, size):
    with Store.open(two_urls[0]) as small, Store.open(two_urls[1]) as large:
        few, many = routed_efforts(small, 50, analyzed), routed_efforts(large, size, analyzed)
    assert grown(few, many) == {}


def steering_efforts(store, size, analyzed):
    plan, worker = crowd(store, store.projects.create("App").id, size)
    if analyzed:
        analyze(store)
    middle, spent = store.tasks.get(plan, f"used-{size // 2}"), {}
    with effort(store) as (tx, so_far):

        def measure(call, *arguments, **keywords):
            before = so_far()
            result = call(*arguments, **keywords)
            spent[call.__name__, *keywords] = so_far() - before
            return result

        for n in range(12):  # PostgreSQL plans a statement anew once it has seen it often.
            work, review, used = f"ready-{n}", f"then-{n}", f"used-{n}"
            measure(tx.tasks.update, plan, work, description="Other")
            measure(tx.tasks.update, plan, review, different_from=[work])
            measure(tx.tasks.add_dependency, plan, work, used)
            measure(tx.tasks.remove_dependency, plan, work, used)
            measure(tx.tasks.block, plan, work, "Not yet")
            tx.tasks.requeue(plan, work)
            tx.tasks.update(plan, review, different_from=[])
            measure(tx.claims.ask, tx.claims.take(worker, plan, work), "Which?")
            measure(tx.tasks.answer, plan, work, "This")
            tx.claims.complete(tx.claims.take(worker, plan, work))
            claim = tx.claims.take(worker, plan, review)
            measure(tx.claims.context, claim)
            measure(tx.claims.send_back, claim, [work], "Again")
            measure(tx.tasks.attempts, plan, work)
            measure(tx.tasks.reopen, plan, used, cascade=n % 2 == 0)
            measure(tx.tasks.find, after=middle, limit=10)
            measure(tx.tasks.find, plan_id=plan, statuses=["done"], after=middle, limit=10)
    return spent


@sizes(1000)
def test_steering_costs_no_more_in_a_large_plan(two_urls, analyzed, size):
    with Store.open(two_urls[0]) as small, Store.open(two_urls[1]) as large:
        few, many = steering_efforts(small, 100, analyzed), steering_efforts(large, size, analyzed)
    assert grown(few, many) == {}


def loop_efforts(store, size, analyzed):
    """What `worker.run` asks besides its claims and reports."""
    plan, worker = crowd(store, store.projects.create("App").id, size)
    if analyzed:
        analyze(store)
    claim, spent = store.claims.next(worker), {}
    scopes = [(None, plan.id), (plan.project_id, None), (None, None)]
    with effort(store) as (tx, so_far):

        def measure(name, call, *arguments):
            before = so_far()
            call(*arguments)
            spent[name] = so_far() - before

        for _ in range(12):  # PostgreSQL plans a statement anew once it has seen it often.
            for number, scope in enumerate(scopes):
                finishing = Finishing(tx._db, ClaimScope(*scope))
                measure(f"is finished {number}", finishing.is_finished)
                measure(f"reasons {number}", finishing.log_reasons, Claimant())
                measure(f"waiting {number}", finishing.note_waiting)
            measure("loss", ClaimIsLost.look, tx._db, [ClaimIsLost(claim.token)])
            measure("recover", tx.workers.recover)
            measure("orphans", tx.workers.orphans)
    return spent


@sizes(300)
def test_the_loop_costs_no_more_in_a_large_plan(two_urls, analyzed, size):
    with Store.open(two_urls[0]) as small, Store.open(two_urls[1]) as large:
        few, many = loop_efforts(small, 50, analyzed), loop_efforts(large, size, analyzed)
    assert grown(few, many) == {}


def test_a_budget_does_not_read_another_projects_reservations(store, worker):
    def plan_of(name, size):
        project = store.projects.create(name)
        store.budgets.set(project, usd=10**6)
        tasks = [TaskSpec(f"{n}", "Work") for n in range(size)]
        return store.plans.create(project, "p", "P", tasks=tasks)

    def claim_effort():
        with effort(store) as (tx, so_far):
            before = so_far()
            assert tx.claims.next(worker, ours, reserve_usd=1)
            return so_far() - before

    ours, theirs = plan_of("Ours", 5), plan_of("Theirs", 1000)
    few = claim_effort()
    store.claims.batch(worker, theirs, limit=1000, reserve_usd=1)
    assert claim_effort() < few + 100


@pytest.mark.postgres
def test_a_fan_out_is_not_served_by_a_plan_that_was_made_for_a_small_table(store, plan, worker):
    def create(slug, size, depends_on):
        tasks = [TaskSpec(f"{n}", "Work", depends_on=depends_on(n)) for n in range(size)]
        return store.plans.create(plan.project_id, slug, "P", tasks=tasks)

    small = create("small", 20, lambda n: [f"{n - step}" for step in (1, 2) if n >= step])
    analyze(store)
    for _ in range(20):
        store.claims.complete(store.claims.next(worker, small))
    root = store.claims.next(worker, create("wide", 2001, lambda n: ["0"][:n]))

    runs = (
        "SELECT sum(generic_plans + custom_plans) FROM pg_prepared_statements WHERE statement ~ %s"
    )
    with store.engine.begin() as connection:
        before = connection.exec_driver_sql(runs, (r"ANY \(\$",)).scalar()
        assert len(store.using(connection).claims.complete(root)) == 2000
        assert connection.exec_driver_sql(runs, (r"ANY \(\$",)).scalar() == before > 0


@pytest.mark.postgres
@pytest.mark.parametrize("way", ["own", "lent", "joined"])
def test_a_plan_that_was_made_for_a_small_table_is_not_kept(store, url, worker, monkeypatch, way):
    def create(name, size):
        tasks = [TaskSpec(f"{n}", "Work", depends_on=[f"{n - 1}"][:n]) for n in range(size)]
        return store.plans.create(store.projects.create(name), "p", "P", tasks=tasks)

    def rows_read_by_cycles(plan, count):
        with engine.begin() if way == "joined" else nullcontext() as connection:
            claims = (mine.using(connection) if connection else mine).claims
            for _ in range(count):
                claims.complete(claims.next(worker, plan))
        with engine.connect() as connection:
            connection.exec_driver_sql("SELECT pg_stat_force_next_flush()")
            connection.commit()
            read = connection.scalar(text("SELECT sum(seq_tup_read) FROM pg_stat_user_tables"))
            connection.commit()  # At a rollback, psycopg would drop its prepared statements.
            return read

    monkeypatch.setattr(pipeline, "PLAN_LIFETIME", 0)
    lent = create_engine(engine_url(url))
    with Store.open(url if way == "own" else lent) as mine:
        engine, small = mine.engine, create("Small", 70)
        analyze(store)
        rows_read_by_cycles(small, 20)
        large = create("Large", 3000)
        before = rows_read_by_cycles(large, 0)
        assert rows_read_by_cycles(large, 3) - before < 3000
    lent.dispose()


@sizes(1000)
def test_a_claim_passes_over_all_that_share_a_taken_path(two_urls, size, analyzed):
    def cost(store, count):
        worker = store.workers.create(store.sessions.create("test").id, "claude")
        tasks = [TaskSpec(f"{n}", "Work", resources=[f"own/{n}", "shared"]) for n in range(count)]
        tasks.append(TaskSpec("last", "Work", resources=["elsewhere"]))
        crowded = store.plans.create(store.projects.create("App"), "p", "Paths", tasks=tasks)
        if analyzed:
            analyze(store)
        with effort(store) as (joined, so_far):
            before = so_far()
            claims = joined.claims.batch(worker, crowded, limit=3)
            assert [claim.task_id for claim in claims] == ["0", "last"]
            return {"batch": so_far() - before}

    with Store.open(two_urls[0]) as small, Store.open(two_urls[1]) as large:
        assert grown(cost(small, 20), cost(large, size)) == {}
