"""The asyncio face."""

import asyncio
import inspect
import threading
from contextlib import suppress

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from planstore import AsyncStore, DuplicateTask, InvalidState, TaskSpec
from planstore.repositories.base import Repository
from planstore.testing import ClaimFactory, TaskFactory

from support.postgres import engine_url
from support.processes import eventually
from support.watching import ids, just_before


def on_a_loop(test):
    """Run the test with `asyncio.run`, and give it an `AsyncStore` as `aio`."""
    names = [name for name in inspect.signature(test).parameters if name != "aio"]

    def run(url, clock, **fixtures):
        async def main():
            async with AsyncStore.open(url, clock=clock) as aio:
                given = fixtures | {"url": url, "clock": clock}
                await test(aio=aio, **{name: given[name] for name in names})

        asyncio.run(main())

    kind = inspect.Parameter.KEYWORD_ONLY
    wanted = dict.fromkeys(["url", "clock", *names])
    run.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in wanted])
    run.__name__ = test.__name__
    return run


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_two_faces_have_the_same_calls():
    async def faces():
        async with await AsyncStore.open(":memory:") as aio:
            return aio.blocking, aio

    def compare(blocking, face):
        assert public(face) - {"blocking"} == public(blocking)
        for name in public(blocking) - {"engine", "using"}:
            one, other = getattr(blocking, name), getattr(face, name)
            if isinstance(one, Repository):
                compare(one, other)
                continue
            assert inspect.signature(one).parameters == inspect.signature(other).parameters, name
            if name not in ("attach", "follow", "open", "close", "orm", "transaction"):
                assert inspect.getdoc(one) == inspect.getdoc(other), name
            special = ("open", "orm", "transaction", "snapshot", "attach", "follow")
            assert inspect.iscoroutinefunction(other) == (name not in special), name

    compare(*asyncio.run(faces()))


@on_a_loop
async def test_a_plan_is_drained_and_followed(aio):
    project = await aio.projects.create("App")
    tasks = [TaskSpec("a", "A"), TaskSpec("b", "B", depends_on=["a"])]
    plan = await aio.plans.create(project.id, "p", "P", tasks=tasks)

    async def completions():
        async for event in aio.events.follow(project.id):
            if event.kind == "worker.completed" and event.task_id == "b":
                return event.task_id
        return None

    follower = asyncio.create_task(completions())
    async with aio.workers.attach("claude") as worker:
        while claim := await aio.claims.next(worker.id, plan.id, wait=0.05):
            await aio.claims.complete(claim)
    assert await follower == "b"
    assert await aio.workers.list(live=True) == []
    assert len([event async for event in aio.events.follow(project.id, timeout=0)]) == 5


@on_a_loop
async def test_a_transaction_commits_together_or_not_at_all(aio, plan):
    async with aio.transaction() as tx:
        await tx.tasks.create(plan.id, TaskSpec("a", "A"))
        with pytest.raises(DuplicateTask):  # noqa: PT012
            async with tx.transaction() as inner:
                for id in "ba":
                    await inner.tasks.create(plan.id, TaskSpec(id, id))
        with pytest.raises(InvalidState, match="call tx"):
            await aio.projects.create("Outside")
        assert await aio.tasks.list(plan.id) == []

    begun = asyncio.Event()

    async def interrupted():
        async with aio.transaction() as tx:
            await tx.tasks.create(plan.id, TaskSpec("c", "C"))
            begun.set()
            await asyncio.sleep(3600)

    task = asyncio.create_task(interrupted())
    await begun.wait()
    task.cancel()
    await asyncio.wait([task])
    await aio.tasks.create(plan.id, TaskSpec("d", "D"))
    assert ids(await aio.tasks.list(plan.id)) == ["a", "d"]


@on_a_loop
async def test_a_question_is_answered_while_a_snapshot_still_shows_it(aio, store):
    claim = store.claims.check(ClaimFactory())

    async def question(reader):
        return (await reader.plans.explain(claim.plan_id))[claim.task_id].question

    asking = asyncio.create_task(aio.claims.ask(claim, "Which?", wait=60))
    await asyncio.to_thread(eventually, lambda: store.messages.list(claim.plan_id, claim.task_id))
    async with aio.snapshot() as view:
        await aio.tasks.answer(claim.plan_id, claim.task_id, "This")
        assert await asking == "This"
        assert (await question(view), await question(aio)) == ("Which?", None)
        with pytest.raises(InvalidState, match="only reads"):
            await view.claims.complete(claim)
    assert await aio.claims.ask(claim, "And then?", wait=0.05) is None


@on_a_loop
async def test_a_claim_that_is_cancelled_in_flight_is_given_back(aio, store, worker):
    task, inside, go_on = TaskFactory(), threading.Event(), threading.Event()

    with just_before(
        aio.blocking, "INSERT INTO planstore_claims", lambda: inside.set() or go_on.wait()
    ):
        claiming = asyncio.create_task(aio.claims.next(worker.id, wait=60))
        await asyncio.to_thread(inside.wait)
        claiming.cancel()
        await asyncio.sleep(0)
        go_on.set()
        await asyncio.wait([claiming])

    assert claiming.cancelled()
    assert (await aio.claims.next(worker.id, wait=60)).attempt == 2
    assert store.claims.list(task.plan_id, task.id)[0].outcome == "released"


@on_a_loop
async def test_a_claim_that_is_cancelled_while_the_store_closes_is_given_back(aio, store, worker):
    task, inside, go_on = TaskFactory(), threading.Event(), threading.Event()

    with just_before(
        aio.blocking, "INSERT INTO planstore_claims", lambda: inside.set() or go_on.wait()
    ):
        claiming = asyncio.create_task(aio.claims.next(worker.id))
        await asyncio.to_thread(inside.wait)
        closing = asyncio.create_task(aio.close())
        await asyncio.sleep(0.05)
        claiming.cancel()
        go_on.set()
        await asyncio.wait([claiming, closing])

    assert claiming.cancelled()
    assert [claim.outcome for claim in store.claims.list(task.plan_id, task.id)] == ["released"]


def test_a_memory_store_refuses_a_read_that_would_wait_for_its_own_transaction():
    async def main():
        async with AsyncStore.open(":memory:") as aio, aio.transaction():
            await aio.status()

    with pytest.raises(InvalidState, match="call tx"):
        asyncio.run(main())


@on_a_loop
async def test_two_hundred_waiters_get_a_task_each_and_starve_no_heartbeat(aio, plan, worker):
    waiters = [asyncio.create_task(aio.claims.next(worker.id, wait=120)) for _ in range(200)]
    for _ in range(5):
        await aio.workers.heartbeat(worker.id)
    assert not any(waiter.done() for waiter in waiters)
    assert threading.active_count() < 40

    specs = [TaskSpec(f"{n}", "Work") for n in range(200)]
    await aio.plans.create(plan.project_id, "many", "Many", tasks=specs, status="active")
    assert sorted(ids(await asyncio.gather(*waiters))) == sorted(ids(specs))


@on_a_loop
async def test_take_waits_and_then_says_why_not(aio, plan, worker):
    first = ClaimFactory(task__plan=plan)
    second = TaskFactory(depends_on=[first.task])
    with pytest.raises(InvalidState, match="waits for"):
        await aio.claims.take(worker.id, plan.id, second.id, wait=0.05)
    taking = asyncio.create_task(aio.claims.take(worker.id, plan.id, second.id, wait=60))
    await aio.claims.complete(first.token)
    assert (await taking).task_id == second.id


@on_a_loop
async def test_an_async_session_can_be_joined(aio, url, plan, database):
    target = engine_url(url)
    engine = create_async_engine(
        target.set(drivername="sqlite+aiosqlite") if database == "sqlite" else target
    )
    async with AsyncSession(engine) as session:
        joined = aio.using(session)
        await joined.tasks.create(plan.id, TaskSpec("undone", "Undone"))
        await session.rollback()
        async with joined.transaction() as tx:
            await tx.tasks.create(plan.id, TaskSpec("kept", "Kept"))
        await session.commit()
    await engine.dispose()
    assert ids(await aio.tasks.list(plan.id)) == ["kept"]


@on_a_loop
async def test_leaving_attach_by_an_error_counts_as_being_reaped(aio, store):
    task = TaskFactory()
    for error in (asyncio.CancelledError, KeyError):
        with suppress(error):
            async with aio.workers.attach("claude") as worker:
                await aio.claims.next(worker.id)
                raise error
    attempts = store.claims.list(task.plan_id, task.id)
    assert [attempt.outcome for attempt in attempts] == ["reclaimed", "reaped"]
