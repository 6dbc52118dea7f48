"""What the pages show, and what their forms do."""

import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from planstore import Store, TaskSpec
from planstore.testing import LogChunkFactory, PlanFactory, QuestionFactory, TaskFactory
from planstore.web import create_app

from support.filled import fill, rows
from support.sites import Site, fetch, serving


@pytest.fixture
def night(store, clock, worker, plan):
    """`a` took two tries, `b` is running, and the rest wait for a person or for `b`."""
    clock.set(clock() - timedelta(hours=3))
    for spec in (
        TaskSpec("a", "Write a", acceptance={"command": "true"}),
        TaskSpec("b", "Write b", depends_on=["a"]),
        TaskSpec("c", "Write c", depends_on=["b"]),
        TaskSpec("gate", "Ship it", requires_approval=True),
    ):
        store.tasks.create(plan, spec)
    for id, cost, minutes in (("a", "1.25", 20), ("a", "2.00", 40), ("b", "0.50", 0)):
        claim = store.claims.take(worker, plan, id)
        store.spend.record(plan.project_id, "claude", model="opus", cost_usd=cost, claim=claim)
        clock.advance(minutes=minutes)
        if minutes == 20:
            store.claims.fail(
                claim, "It is red\n\nTraceback (most recent call last):\n x", retry_in=0
            )
        elif minutes:
            store.claims.complete(claim, {"commit": "c0ffee"})
    clock.advance(hours=2)
    store.workers.heartbeat(worker)
    store.budgets.set(plan.project_id, usd=10, plan_id=plan)
    return plan


def test_each_page_tells_of_the_night(site, night):
    home = fetch(site.home(night)).text
    assert "Tasks done 1 Agents' time 3h 00m 3 attempts Spent $3.75 Thrown away $1.25" in home
    assert "Needs you 1 Needs approval gate Ship it" in home
    assert "At work 1 Running b Write b claude · 2h 00m · $0.50" in home
    assert "Unchecked a Write a" in home
    assert "1 of 4 done" in home
    assert "$3.75 of $10.00" in home

    plan = fetch(site.plan(night))
    assert "Running b Write b running on claude 2h 00m $0.50" in plan.text
    assert "Waiting c Write c waits for 'b'" in plan.text
    assert "a, attempt 1: Failed, 20m 00s, $1.25" in plan.text
    assert "Thrown away: 1 attempt, 20m 00s, $1.25." in plan.text
    assert site.task(night, "a", attempt=1) in plan.links()
    assert "a, attempt" not in fetch(site.plan(night, hours=1)).text

    task = fetch(site.task(night, "a"))
    assert "Check true" in task.text
    assert "Attempt 2 Done Unchecked claude" in task.text
    assert "Commit c0ffee" in task.text
    assert site.task(night, "b") in task.links()
    assert "ended It is red All of it" in fetch(site.task(night, "a", attempt=1)).text

    spend = fetch(site.spend(night))
    assert "opus $3.75" in spend.text
    assert spend.text.index("Write a") < spend.text.index("Write b")
    assert site.task(night, "a") in spend.links()


def test_a_lost_worker_is_not_at_work_and_its_time_stops(site, store, clock, plan, worker):
    clock.set(clock() - timedelta(hours=8))
    store.claims.take(worker, plan, TaskFactory(plan=plan, id="a").id)
    clock.advance(minutes=10)
    store.workers.heartbeat(worker)
    clock.advance(hours=7, minutes=50)
    for address in (site.home(plan), site.plan(plan), site.task(plan, "a")):
        text = fetch(address).text
        assert re.search("Worker lost.*10m 00s", text)
        assert not re.search("8h|Running a|Live|unning on", text)
    assert store.workers.reap() == 1
    assert "Agents' time 10m 00s 1 attempt" in fetch(site.home(plan)).text


def test_a_task_that_a_worker_only_names_is_not_at_work(site, store, plan, worker):
    store.workers.set_task(worker, plan, TaskFactory(plan=plan).id)
    assert "No agent is on the 1 ready task" in fetch(site.home(plan)).text


def test_every_link_leads_to_a_page_and_looking_only_reads(site, store, url):
    claim = fill(store)
    before = rows(store)
    with Store.open(url) as other, other.transaction() as writing:
        writing.plans.set_status(claim.plan_id, "paused")  # No page may wait for its locks.
        found = site.crawl()
        assert rows(store) == before
    assert len(found) > 10
    assert {page.status for page in found} == {200}


def test_empty_pages_say_what_to_do(site, store):
    assert "planstore plan import FILE" in fetch(site.top).text
    plan = PlanFactory()
    assert "Nothing needs you" in fetch(site.home(plan)).text
    assert "No agent is at work" in fetch(site.home(plan)).text
    assert "planstore task add" in fetch(site.plan(plan)).text
    assert "planstore spend record" in fetch(site.spend(plan)).text
    assert "No agent has taken" in fetch(site.task(plan, TaskFactory(plan=plan).id)).text
    for address in (site.home(plan), site.plan(plan)):
        assert f"start it: planstore run {plan.slug} --agent" in fetch(address).text


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("plan?plan=none", 404),
        ("?project=none", 404),
        ("nowhere", 404),
        ("plan", 400),
        ("task?plan={}&task=none", 404),
        ("task?plan={}&task=%00", 400),
        ("task?plan={}&task=a&attempt=7", 400),
        ("log?plan={}&task=a&attempt=-1", 400),
        ("plan?plan={}&hours=" + "9" * 5000, 400),
        ("plan?plan={}&show=odd", 400),
        ("plan?plan={}&after=none", 404),
        ("plan?plan={}&page=2&self=1", 200),
    ],
    ids=lambda each: str(each)[:40],
)
@pytest.mark.sqlite
def test_a_bad_address_gets_a_page_that_says_so(site, plan, more, status):
    TaskFactory(plan=plan, id="a")
    page = fetch(site.top + more.format(plan.id))
    assert page.status == status
    assert page.links()


@pytest.mark.sqlite
def test_a_store_that_cannot_be_read_is_said_to_be_so(planstore_store):
    task = TaskFactory()
    with planstore_store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE planstore_tasks SET input = '{'")
    with serving(create_app(planstore_store)) as top:
        page = fetch(Site(top).task(task.plan, task.id))
    assert page.status == 500
    assert "planstore db check" in page.text


def test_each_form_does_what_it_says(site, store, plan):
    def press(id, action, text=""):
        reply = fetch(site.task(plan, id)).press(action, text)
        assert reply.status == 303, reply.text
        return store.tasks.get(plan, id).status

    odd = "../a b/é?&#"
    TaskFactory(plan=plan, id=odd, gated=True, description="One\r\ntwo \u202e")
    QuestionFactory(task=TaskFactory(plan=plan, id="asks", blocked=True), text="Which\r\none?")
    TaskFactory(plan=plan, id="failed", failed=True)

    assert press(odd, "approve", "Go") == "ready"
    assert store.events.for_task(plan, odd)[0].actor == "admin"
    assert press("asks", "answer", "This\r\none") == "pending"
    assert press("asks", "comment", "And quickly") == "pending"
    assert [m.content for m in store.messages.list(plan, "asks")] == ["This\none", "And quickly"]
    assert store.events.for_task(plan, "asks")[0].actor == "admin"
    assert "Note from admin" in fetch(site.task(plan, "asks")).text
    assert "Approved by admin" in fetch(site.task(plan, odd)).text
    assert press("failed", "requeue", "Again") == "pending"
    assert press("failed", "cancel") == "cancelled"
    assert press("failed", "skip", "Not needed") == "skipped"
    assert fetch(site.task(plan, "asks")).press("comment", " ").status == 400

    fetch(site.plan(plan)).press("pause")
    assert store.plans.get(plan).status == "paused"
    paused = fetch(site.home(plan))
    paused.press("resume")
    assert store.plans.get(plan).status == "active"
    store.plans.set_status(plan, "archived")
    assert paused.press("resume").status == 409


def test_a_page_is_drawn_again_only_when_it_would_change(
    site, store, plan, worker, clock, monkeypatch
):
    def has_changed():
        nonlocal version
        reply = fetch(address, {"If-None-Match": version})
        version = version if reply.status == 304 else reply.version
        return reply.status == 200

    monkeypatch.setattr("planstore.web.app.datetime", SimpleNamespace(now=lambda zone: clock()))
    claim = store.claims.take(worker, plan, TaskFactory(plan=plan).id)
    address, version = site.task(plan, claim.task_id), ""
    assert [has_changed(), has_changed()] == [True, False]
    for change in (
        lambda: LogChunkFactory(claim=claim),
        lambda: store.spend.record(plan.project_id, "claude", cost_usd=1, claim=claim),
        lambda: store.claims.complete(claim),
        lambda: clock.advance(minutes=1),
    ):
        change()
        assert [has_changed(), has_changed()] == [True, False]


@pytest.mark.sqlite
def test_long_lists_are_paged_and_searched(site, store, plan):
    store.plans.sync(plan, [TaskSpec(f"t{n}", f"Part {n}.", done=n < 10) for n in range(120)])
    first = fetch(site.plan(plan))
    assert "10 tasks finished" in first.text
    assert "Part 59." in first.text
    assert "Part 60." not in first.text
    (following,) = (each for each in first.links() if "after=" in each)
    assert "Part 109." in fetch(following).text
    found = fetch(site.plan(plan, show="all", find=" PART 11 "))
    assert found.text.count("Part 11") == 11


@pytest.mark.sqlite
def test_pages_stay_small_whatever_was_written(site, store, plan, worker):
    flood = "<&é\n" * 50_000
    details = {"input": dict.fromkeys(map(str, range(100)), flood[:9000])}
    for n in range(15):
        store.tasks.create(plan, TaskSpec(f"g{n}", flood, requires_approval=True, **details))
    claim = store.claims.take(worker, plan, TaskFactory(plan=plan, description=flood).id)
    LogChunkFactory(claim=claim, text=flood)
    for _ in range(40):
        store.claims.comment(claim, flood)
    store.claims.fail(claim, flood, max_retries=0)

    for address in (site.home(plan), site.plan(plan), site.task(plan, claim.task_id)):
        assert len(fetch(address).source.encode()) < 500_000
    for address in (site.home(plan), site.task(plan, "g0")):
        assert "approve" not in [action for action, *_ in fetch(address).forms()]
