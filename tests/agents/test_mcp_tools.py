"""The MCP tools, under the official client, with the server in this process."""

import json
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from planstore import TaskSpec
from planstore.mcp.connections import ClaimConnection, WorkerConnection
from planstore.mcp.server import Server

from support.agents import CONTROLS, HOSTILE, connected, fall_silent, outcomes
from support.processes import eventually
from support.watching import all_events, outcomes_by_token, until_waiting

pytestmark = pytest.mark.sqlite

UNDER_A_CLAIM = {
    "comment": {"text": "Seen"},
    "add_task": {"description": "More"},
    "ask": {"question": "Why?"},
    "complete_task": {},
    "fail_task": {"reason": "No"},
    "release_task": {},
    "send_back": {"tasks": ["a"], "note": "Again"},
}


@pytest.fixture
def connect(store, tmp_path):
    project = store.projects.ensure(tmp_path)
    with ExitStack() as stack:

        def new_agent(claim=None):
            if claim is None:
                connection = WorkerConnection(store, "mcp", (), lambda: project.id)
            else:
                connection = ClaimConnection(store, claim)
            stack.enter_context(connection.kept_alive())
            return stack.enter_context(connected(Server(lambda: connection, max_retries=1)))

        yield new_agent


@pytest.fixture
def agent(connect):
    return connect()


def test_the_tools_are_few_described_typed_and_hinted(agent):
    tools = agent.portal.call(agent.client.list_tools).tools
    reading = {tool.name for tool in tools if tool.annotations.read_only_hint}
    assert reading == {"list_tasks", "show_task"}
    assert {tool.name for tool in tools} - reading == {"claim_task", *UNDER_A_CLAIM}
    for tool in tools:
        assert tool.description
        assert tool.input_schema["additionalProperties"] is False
        for name, parameter in tool.input_schema["properties"].items():
            assert parameter["description"], name
            assert parameter.keys() & {"type", "anyOf"}, name
    assert "claim_task" in agent.client.instructions


@pytest.mark.postgres
def test_an_agent_works_reports_and_reviews(agent, store, plan_of):
    plan = plan_of("a", TaskSpec("review", "Review", depends_on=["a"]))
    results = []

    def call(tool, **arguments):
        results.append(agent.call(tool, **arguments))
        return results[-1]

    assert call("claim_task")["task"] == "a"
    call("comment", text="Uses port 80")
    assert call("fail_task", reason="Red")["outcome"] == "retried"
    assert "Uses port 80" in call("claim_task")["context"]
    filed = call("add_task", description="Write docs", depends_on=["review"])["task"]
    call("complete_task", evidence={"branch": "fix-7"})
    assert "fix-7" in call("claim_task", plan="p", task="review")["context"]
    assert call("send_back", tasks=["a"], note="No tests")["outcome"] == "sent_back"
    assert "No tests" in call("claim_task")["context"]
    assert call("show_task")["held_by_you"]
    assert call("release_task", reason="Out of time")["outcome"] == "released"
    assert not call("show_task")["held_by_you"]
    while id := call("claim_task")["task"]:
        call("complete_task", task=id, evidence="Done")
    assert results[-1] == {"task": None, "why": "no task is left to do", "finished": True}
    assert store.tasks.get(plan, filed).evidence == "Done"

    tokens = [
        token for id in ("a", "review", filed) for token in outcomes_by_token(store, plan.id, id)
    ]
    assert not any(token in json.dumps(results) for token in tokens)


def test_a_connection_holds_one_task_at_a_time(agent, store, plan_of):
    plan = plan_of("a", "b", "c")
    for tool, arguments in UNDER_A_CLAIM.items():
        assert "call claim_task first" in agent.error(tool, **arguments)
    at_once = [agent.begin("claim_task") for _ in range(3)]
    assert sorted(call.result().is_error for call in at_once) == [False, True, True]
    assert "already hold 'a'" in agent.error("claim_task", plan="p", task="b")
    assert store.plans.progress(plan).running == 1


@pytest.mark.postgres
def test_under_a_lost_claim_all_is_refused_and_the_next_claim_works(agent, store, plan_of):
    plan = plan_of(TaskSpec("a", "x", done=True), TaskSpec("b", "Review", depends_on=["a"]))
    agent.call("claim_task")
    fall_silent(store, store.workers.running()[0].id)
    store.workers.reap()
    before = all_events(store)
    for tool, arguments in UNDER_A_CLAIM.items():
        error = agent.error(tool, **arguments)
        assert error.endswith("(reaped); stop working on it. Call claim_task for another task.")
    assert all_events(store) == before

    assert agent.call("claim_task")["attempt"] == 2
    store.workers.reclaim(store.workers.running()[0].id)
    assert "a person has ended" in agent.error("claim_task")
    assert outcomes(store, plan, "b") == ["reaped", "reclaimed"]


def test_a_wrong_argument_changes_nothing_and_says_what_to_do(agent, store, plan_of):
    plan_of("a", "b")
    agent.call("claim_task")
    before = all_events(store)
    for tool, arguments, advice in [
        ("complete_task", {"task": "b"}, "not on 'b'"),
        ("complete_task", {"summary": "Did it"}, "takes only evidence"),
        ("add_task", {"description": "x", "depends_on": "a"}, "list"),
        ("fail_task", {}, "reason: Field required"),
        ("comment", {"text": " "}, "must not be blank"),
        ("ask", {"question": "Why?", "wait_seconds": -1}, "wait_seconds"),
        ("add_task", {"description": "x", "depends_on": ["nope"]}, "list_tasks"),
        ("show_task", {"plan": "p"}, "`task`"),
        ("show_task", {"plan": "p", "task": "nope"}, "list_tasks"),
        ("list_tasks", {"plan": "nope"}, "list_tasks"),
        ("list_tasks", {"statuses": ["open"]}, "'pending'"),
        ("list_tasks", {"claimable": True, "text": "a"}, "goes only with"),
        ("approve", {}, "claim_task"),
    ]:
        assert advice.lower() in agent.error(tool, **arguments).lower()
    assert all_events(store) == before


def test_no_tool_reaches_another_project(agent, store, plan_of):
    other = store.projects.create("Other")
    theirs = store.plans.create(other, "q", "Q", tasks=[TaskSpec("secret", "x")], status="active")
    assert agent.call("claim_task")["task"] is None
    for claimable in (False, True):
        assert agent.call("list_tasks", claimable=claimable)["tasks"] == []
    for tool in ("claim_task", "show_task"):
        for name in (theirs.slug, theirs.id):
            assert "has no plan" in agent.error(tool, plan=name, task="secret")


def test_lists_come_in_pages_and_claimable_ones_are_for_this_worker(agent, plan_of):
    ids = [f"t{n}" for n in range(60)]
    plan_of(TaskSpec("old", "x", done=True), *ids, TaskSpec("gpu", "x", requires=["gpu"]))
    plan_of("gone", slug="q", status="archived")

    def every_page(offset=0, **filters):
        while offset is not None:
            page = agent.call("list_tasks", offset=offset, **filters)
            yield from (task["task"] for task in page["tasks"])
            offset = page["next_offset"]

    assert list(every_page()) == [*ids, "gpu"]
    assert list(every_page(claimable=True)) == ids
    assert list(every_page(statuses=["done"])) == ["old"]
    (line,) = agent.call("list_tasks", text="GPU")["plans"]
    assert (line["plan"], line["done"], line["total"]) == ("p", 1, 62)


def test_results_are_bounded_and_text_stays_text(agent, store, plan_of):
    huge = HOSTILE + "x" * 200_000
    plan = plan_of(*(TaskSpec(f"t{n}", huge, acceptance=huge) for n in range(40)))
    for n in range(30):
        plan_of(slug=f"empty-{n}")
        store.messages.append(plan, "t0", "agent", huge)
    store.tasks.block(plan, "t1", huge)
    agent.call("claim_task")
    agent.call("ask", question=huge)
    store.tasks.answer(plan, "t0", huge)
    for tool, arguments in [
        ("list_tasks", {}),
        ("show_task", {"plan": "p", "task": "t1"}),
        ("claim_task", {"plan": "p", "task": "t1"}),
        ("claim_task", {}),
        ("ask", {"question": huge}),
        ("comment", {huge: "x"}),
    ]:
        (content,) = agent.begin(tool, **arguments).result().content
        assert "[bold red]x[/]" in content.text
        assert len(content.text) < 20_000
        assert not CONTROLS & set(content.text)
    assert 25_000 < len(agent.call("show_task", max_chars=60_000)["context"]) <= 28_000


@pytest.mark.postgres
def test_waiting_for_a_task_and_for_an_answer(agent, store, plan_of):
    plan = plan_of()
    claiming = agent.begin("claim_task", wait_seconds=100)
    until_waiting(store)
    store.tasks.create(plan, TaskSpec("a", "Work"))
    assert claiming.result().structured_content["task"] == "a"

    asking = agent.begin("ask", question="Which?", wait_seconds=100)
    eventually(lambda: store.plans.explain(plan)["a"].question)
    assert agent.call("comment", text="Still here")["outcome"] is None
    store.tasks.answer(plan, "a", "That one")
    assert asking.result().structured_content["answer"] == "That one"
    assert agent.call("ask", question="And then?")["outcome"] == "blocked"


def test_a_cancelled_wait_takes_no_task_and_ends_no_claim(agent, store, plan_of):
    plan = plan_of()
    claiming = agent.begin("claim_task", wait_seconds=3600)
    until_waiting(store)
    claiming.cancel()
    eventually(lambda: not agent.begin("claim_task").result().is_error)
    store.tasks.create(plan, TaskSpec("a", "Work"))
    assert agent.call("claim_task")["attempt"] == 1

    asking = agent.begin("ask", question="Which?", wait_seconds=3600)
    eventually(lambda: store.plans.explain(plan)["a"].question)
    asking.cancel()
    assert agent.call("complete_task")["outcome"] == "completed"


def test_a_claim_whose_call_was_cancelled_meanwhile_is_given_back(agent, store, plan_of):
    plan = plan_of("a")
    with patch("planstore.mcp.tools.check_cancelled", side_effect=RuntimeError):
        agent.error("claim_task")
    assert outcomes(store, plan, "a") == ["released"]


def test_an_agent_can_wait_for_the_task_that_it_files(agent, store, plan_of):
    plan = plan_of("a")
    agent.call("claim_task")
    filed = agent.call("add_task", description="Mend the build", blocking=True)["task"]
    assert outcomes(store, plan, "a") == ["spawned"]
    assert agent.call("claim_task")["task"] == filed


def test_started_for_one_claim_it_takes_no_other(connect, store, plan_of):
    plan = plan_of("a", "b")
    worker = store.workers.create(store.sessions.create("supervisor").id, "claude")
    agent = connect(store.claims.next(worker))
    assert agent.call("claim_task")["task"] == agent.call("show_task")["task"] == "a"
    assert "can take no other" in agent.error("claim_task", plan="p", task="b")
    assert agent.call("complete_task")["message"].endswith("so stop here.")
    assert agent.error("claim_task").endswith("so stop here.")
    assert outcomes(store, plan, "b") == []
    assert store.workers.get(worker).status == "idle"
