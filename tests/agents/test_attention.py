"""`store.attention`: each thing that is stuck has its item, whose command resolves it."""

import os
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from planstore import AttentionKind, ProjectNotFound, Store, TaskSpec
from planstore.core.workers import providers
from planstore.db.retrying import write_retrying

from support.agents import HOSTILE, fall_silent
from support.processes import FORK

FILLED_IN = {"<answer>": "Yes", "N": "5", "--usd=AMOUNT": "--usd=9"}


def new_worker(store, provider="claude"):
    return store.workers.create(store.sessions.create("supervisor").id, provider)


def approval(store, plan, url):
    store.tasks.update(plan, "a", requires_approval=True)
    return "p a awaits approval: Do a"


def question(store, plan, url):
    store.claims.ask(store.claims.lease("sh"), "Which port?")
    return "p a asks: Which port?"


def blocked(store, plan, url):
    store.tasks.block(plan, "a", "No key")
    return "p a is blocked: No key"


def failed(store, plan, url):
    store.claims.fail(store.claims.lease("sh"), "Red\nstill\n\nTraceback", max_retries=0)
    return "p a has failed: Red still"


def cancelled(store, plan, url):
    store.tasks.cancel(plan, "a")
    return "p a is cancelled, and other tasks wait for it: Do a"


def no_capable_worker(store, plan, url):
    new_worker(store)
    store.tasks.update(plan, "a", requires=["gpu"], providers=["codex"])
    return "p a needs a worker of codex with gpu, and no live worker fits."


def provider_full(store, plan, url):
    store.workers.set_limit(new_worker(store).provider, 0)
    return "p a waits for a free slot of claude (limit 0)."


def overdue(store, plan, url):
    store.claims.next(new_worker(store), time_limit=1e-6)
    return "p a is past its time limit, and nothing has ended its claim."


def plan_not_active(store, plan, url):
    store.plans.set_status(plan, "failed_partial")
    return "p is failed_partial, and has queued tasks."


def provider_paused(store, plan, url):
    store.workers.pause("claude", datetime(2999, 1, 2, tzinfo=UTC))
    return "claude is paused until 2999-01-02 00:00:00 UTC."


def slowed_worker(store, plan, url):
    write_retrying(
        store._db, providers.slow_down, new_worker(store).id, "task after task fails: No login"
    )
    return "The claude worker has slowed down, as task after task fails: No login"


def over_budget(store, plan, url):
    store.budgets.set(plan.project_id, usd=1, plan_id=plan, provider="claude", period="day")
    store.spend.record(
        plan.project_id, "claude", cost_usd=2, claim=(held := store.claims.lease("claude"))
    )
    store.claims.release(held)
    return "The budget of $1.00 a day for claude in plan p is used up."


def dead_worker(store, plan, url):
    def die_with_a_task():
        with Store.open(url) as own, own.workers.attach("claude") as worker:
            own.claims.next(worker)
            os._exit(0)

    process = FORK.Process(target=die_with_a_task)
    process.start()
    process.join()
    return f"The claude worker that holds a has died, as process {process.pid} has ended."


def silent_worker(store, plan, url):
    fall_silent(store, store.claims.lease("sh").worker_id, timedelta(hours=1))
    return "The sh worker that holds a has gone silent."


@pytest.fixture
def plan(plan_of):
    return plan_of("a", TaskSpec("b", "Ship", depends_on=["a"]))


@pytest.mark.parametrize("kind", AttentionKind)
def test_an_item_says_what_is_stuck_and_its_command_resolves_it(store, plan, url, run, kind):
    assert store.attention() == []
    earlier = {
        "silent_worker": datetime.now(UTC) - timedelta(hours=1),
        "provider_full": plan.created_at,
    }
    began = earlier.get(kind, datetime.now(UTC))
    message = globals()[kind](store, plan, url)
    stuck = datetime.now(UTC)

    (item,) = store.attention()
    assert (item.kind, item.message) == (kind, message)
    slack = timedelta(milliseconds=20)  # PostgreSQL's clock is read over a connection.
    assert began - slack <= item.since <= stuck + slack
    assert [each["message"] for each in run("status", "--json")["attention"]] == [message]
    assert kind in run("status") or kind == "provider_paused"
    assert item.command.removesuffix(f" --project={plan.project_id}") in run("status") or kind in (
        "no_capable_worker",
        "provider_full",
        "question",
    )

    program, *words = shlex.split(item.command)
    run(*(FILLED_IN.get(word, word) for word in words))
    assert (program, store.attention()) == ("planstore", [])


def test_a_project_sees_its_own_and_work_that_goes_on_is_not_stuck(store, plan, plan_of):
    other = store.projects.create("Other")
    tasks = [TaskSpec("gate", "x", requires_approval=True), TaskSpec("work", "x")]
    theirs = store.plans.create(other, "q", "Q", tasks=tasks, status="active")
    fall_silent(store, store.claims.lease("sh", theirs).worker_id)
    store.budgets.set(other, usd=0)  # Nothing is queued there.
    store.claims.next(new_worker(store), plan)
    plan_of(tasks[0], slug="old", status="archived")

    assert store.attention(plan.project_id) == []
    assert [item.kind for item in store.attention(other)] == ["silent_worker", "approval"]
    assert store.attention(other)[1].command == "planstore task approve q gate"
    with pytest.raises(ProjectNotFound):
        store.attention("nope")


@pytest.mark.parametrize("id", ["--help", "a b; rm -r $HOME", HOSTILE])
def test_an_id_stays_one_word_of_its_command(store, plan_of, run, id):
    plan_of(TaskSpec(id, "x" * 5000, requires_approval=True))
    (item,) = store.attention()
    assert (len(item.message) < 400, len(item.about)) == (True, 5000)
    run(*shlex.split(item.command)[1:])
    assert store.attention() == []


def test_a_gate_is_stuck_since_its_dependencies_were_met(store, plan):
    store.tasks.update(plan, "b", requires_approval=True)
    before = datetime.now(UTC)
    store.claims.complete(store.claims.lease("sh"))
    met = datetime.now(UTC)
    store.tasks.update(plan, "b", priority=1)
    assert before <= store.attention()[0].since <= met


def test_rework_that_only_its_reviewer_could_take_can_be_given_to_it(store, plan_of, run):
    plan = plan_of("a", TaskSpec("review", "Review", different_from=["a"]))
    store.claims.complete(store.claims.lease("claude"))
    reviewer = new_worker(store, "codex")
    store.claims.send_back(store.claims.next(reviewer), ["a"], "Again")
    (item,) = store.attention(plan.project_id)
    run(*shlex.split(item.command)[1:])
    assert store.claims.next(reviewer).task_id == "a"


def test_a_providers_budget_stops_nothing_that_another_can_do(store, plan):
    store.budgets.set(plan.project_id, usd=0, provider="codex")
    new_worker(store, "codex")
    assert [item.kind for item in store.attention()] == ["over_budget"]
    new_worker(store, "claude")
    assert store.attention() == []
