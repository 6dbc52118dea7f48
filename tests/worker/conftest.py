"""These tests share the real clock with the supervisors' processes."""

import asyncio

import pytest

from planstore import AsyncStore, Store, TaskSpec

from support.supervisors import Supervisor


@pytest.fixture
def store(url):
    with Store.open(url) as store:
        yield store
        assert store.check() == []


@pytest.fixture
def plan_of(store):
    """Makes an active plan of specs, or of tasks with these ids."""

    def make(*tasks, slug="plan", status="active"):
        specs = [TaskSpec(each, "Work") if isinstance(each, str) else each for each in tasks]
        (project,) = store.projects.list() or [store.projects.create("App")]
        return store.plans.create(project, slug, "Plan", tasks=specs, status=status)

    return make


@pytest.fixture
def plan(plan_of):
    return plan_of("a")


@pytest.fixture(params=["threads", "asyncio"])
def face(request):
    return request.param


class Awaited:
    """A `Job` with the face of an `AsyncJob`."""

    def __init__(self, job):
        self.job, self.task, self.claim = job, job.task, job.claim

    def __getattr__(self, name):
        async def call(*arguments, **options):
            return getattr(self.job, name)(*arguments, **options)

        return call


@pytest.fixture
def work(face, url, store, tmp_path, monkeypatch):
    """Runs an async handler in `tmp_path`, on either face. Gives each result or error in a list."""
    monkeypatch.chdir(tmp_path)

    def run(handler, plan, *, attach=None, **options):
        attach, seen = attach or {}, []
        options = {"max_retries": 0, "retry_in": 0} | options

        async def noting(job):
            try:
                seen.append(await handler(job))
            except BaseException as error:
                seen.append(error)
                raise

        async def on_asyncio():
            async with AsyncStore.open(url) as own, own.workers.attach("a", **attach) as worker:
                await worker.run(noting, plan, **options)

        if face == "asyncio":
            asyncio.run(on_asyncio())
        else:
            with store.workers.attach("a", **attach) as worker:
                worker.run(lambda job: asyncio.run(noting(Awaited(job))), plan, **options)
        return seen

    return run


@pytest.fixture
def supervise(face, url, capfd):
    started = []

    def start(*arguments, **options):
        started.append(Supervisor(face, url, *arguments, **options))
        return started[-1]

    yield start
    for supervisor in started:
        supervisor.kill()
    assert capfd.readouterr() == ("", "")
