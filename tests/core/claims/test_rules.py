"""Resources, delays and pauses, and the explanation of why a task waits."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from planstore import InvalidInput, InvalidState, Store, TaskSpec, models
from planstore.testing import ClaimFactory, ProviderPauseFactory, TaskFactory, WorkerFactory

from support.processes import in_thread, race
from support.watching import ids, now, only_reads, until_waiting


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("build", "build/out.txt", True),
        ("build/", "./src/../build", True),
        ("src\\api", "src/api/x.py", True),
        (".", "/etc/hosts", True),
        ("/", "/etc", True),
        ("README.md", "readme.md", True),
        ("src/*.py", "src/app.py", True),
        ("src/**/test_?.py", "src/a/b", True),
        ("*.md", "docs", True),
        ("src/*.py", "docs/*.py", False),
        ("build", "builder", False),
        ("src/a", "src/b", False),
        ("a%", "ab", False),
    ],
)
def test_tasks_whose_paths_overlap_never_run_together(store, plan, worker, first, second, overlap):
    for paths in ((first, second), (second, first)):
        for path in paths:
            TaskFactory(plan=plan, resources=[path])
        claims = store.claims.batch(worker.id, limit=2)
        assert len(claims) == 2 - overlap
        store.claims.complete_many(claims)
        store.claims.complete_many(store.claims.batch(worker.id, limit=2))


def test_a_held_up_task_holds_up_nothing_behind_it(store, plan, worker):
    holder = ClaimFactory(task__plan__project=plan.project, task__resources=["src"])
    held_up = [TaskSpec(f"{n}", "Edit", resources=["docs", f"src/{n % 50}"]) for n in range(200)]
    behind = [TaskSpec("docs", "Docs", resources=["docs"]), TaskSpec("plain", "Plain")]
    plan = store.plans.create(plan.project_id, "p", "P", tasks=held_up + behind, status="active")
    elsewhere = TaskFactory(resources=["src"])

    assert ids(store.claims.batch(worker.id, limit=9)) == ["docs", "plain", elsewhere.id]
    with pytest.raises(InvalidState, match="holds"):
        store.claims.take(worker.id, plan.id, "0")
    assert store.plans.explain(plan.id)["0"].holder_plan_id in (plan.id, holder.plan_id)


def test_a_reap_frees_resources(store, plan, clock):
    ClaimFactory(task__plan=plan, task__resources=["."])
    urgent = TaskFactory(plan=plan, resources=["README.md"], priority=1)
    clock.advance(91)
    store.workers.reap()
    assert ids(store.claims.batch(WorkerFactory().id, limit=2)) == [urgent.id]


def test_of_racing_claimers_one_gets_a_path(store, url, plan):
    for number in range(8):
        TaskFactory(plan__project=plan.project, resources=["src" + "/deeper" * number])
    workers = [worker.id for worker in WorkerFactory.create_batch(8)]

    def claim(number, go):
        with Store.open(url) as mine:
            go()
            return mine.claims.next(workers[number]) is not None

    assert sum(race(8, claim)) == 1


@pytest.mark.parametrize(
    "give_back",
    [
        lambda claims, claim: claims.release(claim, retry_in=60),
        lambda claims, claim: claims.fail(
            claim, "429", max_retries=1, retry_in=timedelta(minutes=1)
        ),
    ],
)
def test_a_delayed_task_comes_back_in_its_place(store, plan, worker, clock, give_back):
    claim = ClaimFactory(task__plan=plan)
    give_back(store.claims, claim)
    assert store.claims.next(worker.id) is None
    assert store.status().ready == len(store.tasks.ready(plan.id)) == 1
    assert not store.plans.progress(plan.id).finished

    TaskFactory(plan=plan)
    assert clock.advance(60) == now(store, claim).not_before
    assert store.claims.next(worker.id).task_id == claim.task_id


@pytest.mark.parametrize("obstacle", ["delay", "pause", "budget", "resource"])
def test_a_waiting_claim_only_reads_until_its_obstacle_is_gone(
    store, plan, worker, clock, obstacle
):
    task = TaskFactory(plan=plan, resources=["src"])
    if obstacle == "delay":
        store.claims.release(store.claims.next(worker.id), retry_in=60)
    elif obstacle == "pause":
        store.workers.pause("claude", 60)
    elif obstacle == "budget":
        store.budgets.set(plan.project_id, usd=1, period="day")
        store.spend.record(plan.project_id, "claude", cost_usd=1)
    else:
        holder = ClaimFactory(task__plan=plan, task__resources=["src"])

    waiting = in_thread(store.claims.next, worker.id, wait=60)
    until_waiting(store)
    assert only_reads(store)
    store.claims.complete(holder) if obstacle == "resource" else clock.advance(days=1)
    assert waiting.result().task_id == task.id


def test_a_pause_binds_one_provider_and_only_ever_extends(store, worker, clock):
    TaskFactory.create_batch(2)
    end = store.workers.pause("claude", clock() + timedelta(hours=1))
    assert store.workers.pause("claude", 5) == end
    assert store.workers.pauses() == {"claude": end}
    assert store.claims.next(worker.id) is None
    assert store.claims.next(WorkerFactory(provider="codex").id)

    assert [store.workers.resume("claude") for _ in range(2)] == [True, False]
    assert store.claims.next(worker.id)
    with pytest.raises(InvalidInput, match="time zone"):
        store.workers.pause("claude", end.replace(tzinfo=None))


def test_each_unfinished_task_is_explained(store, plan, worker, clock):
    def task(id, *depends_on, **state):
        return TaskFactory(plan=plan, id=id, depends_on=depends_on, **state)

    task("done", done=True)
    ClaimFactory(task=task("running", resources=["src"]), worker=worker)
    task("failed", failed=True, reason="red")
    task("free", "done")
    task("waiting", "done", "running", "free")
    task("child", "failed")
    task("grandchild", "free", "child")
    task("gated", gated=True)
    task("later", not_before=clock() + timedelta(hours=1))
    task("editor", resources=["src/api"])

    why = store.plans.explain(plan.id)

    assert {id: (each.reason, each.task_ids) for id, each in why.items()} == {
        "running": ("running", ()),
        "failed": ("failed", ()),
        "free": ("claimable", ()),
        "waiting": ("waiting", ("running", "free")),
        "child": ("unreachable", ("failed",)),
        "grandchild": ("unreachable", ("failed",)),
        "gated": ("awaiting_approval", ()),
        "later": ("not_before", ()),
        "editor": ("resource_held", ("running",)),
    }
    assert (why["running"].worker_id, why["editor"].resource) == (worker.id, "src/api")
    assert str(why["grandchild"]) == "is unreachable, as 'failed' has failed"


def test_what_holds_back_every_task_is_explained(store, plan, worker):
    task = TaskFactory(plan=plan)

    def why(**asker):
        return store.plans.explain(plan.id, **asker)[task.id]

    budget = store.budgets.set(plan.project_id, usd=1, provider="claude")
    assert why(worker_id=worker.id).reason == why(reserve_usd=2).reason == "claimable"
    assert why(worker_id=worker.id, reserve_usd=2).budget == budget
    pause = ProviderPauseFactory()
    assert (why(worker_id=worker.id).reason, why(worker_id=worker.id).until) == (
        "provider_paused",
        pause.until,
    )
    store.plans.set_status(plan.id, "paused")
    assert why().reason == "plan_not_active"


def test_tasks_that_share_a_path_keep_their_order_among_others(store, plan, worker):
    paths = {n: [f"own/{n}", "ab"[n % 2]] for n in range(40)} | {40: ["own/40"], 41: []}
    store.plans.sync(plan, [TaskSpec(f"{n}", "Work", resources=each) for n, each in paths.items()])
    store.tasks.update(plan, "4", resources=["own/4"])
    store.tasks.update(plan, "6", priority=1)

    rounds = []
    while claims := store.claims.batch(worker, plan, limit=10):
        rounds.append([int(claim.task_id) for claim in claims])
        store.claims.complete_many(claims)
    assert rounds[:4] == [[6, 1, 4, 40, 41], [0, 3], [2, 5], [7, 8]]
    assert sorted(n for each in rounds for n in each) == list(paths)
    assert store.check() == []


def test_many_small_groups_that_share_a_path_make_few_routings_and_one_item(store, plan, worker):
    for group in range(40):
        store.tasks.create(plan, TaskSpec(f"{group}", "Split", resources=[f"{group}"], priority=-1))
        parts = [TaskSpec(f"{group}.{n}", "Work") for n in range(16)]
        store.claims.decompose(store.claims.take(worker, plan, f"{group}"), parts)
    with store.orm() as session:
        assert 2 < len(set(session.scalars(select(models.Task.routing)))) <= 22

    store.workers.set_limit(worker.provider, 1)
    store.claims.next(worker, plan)
    (item,) = store.attention()
    assert item.about.endswith("with 638 more behind it")
