"""These tests share the real clock with the supervisors' processes."""

import pytest

from planstore import Store, TaskSpec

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
