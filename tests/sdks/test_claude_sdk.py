"""`RunSessionStore` under the Claude Agent SDK and its bundled Claude Code."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from decimal import Decimal

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query
from claude_agent_sdk.testing import run_session_store_conformance

from planstore import AsyncStore, TaskSpec, Usage, fingerprints
from planstore.integrations.claude import RunSessionStore

from support.commands import ROOT
from support.processes import eventually
from support.scripted_api import Refusal, anthropic_usage, text, tool_call


def test_it_conforms_to_the_sdks_contract(store, url, plan, worker):
    numbers = itertools.count()

    def new_claim():
        task = store.tasks.create(plan, TaskSpec(f"task-{next(numbers)}", "Work"))
        return store.claims.take(worker, plan, task.id)

    async def main():
        await run_session_store_conformance(lambda: RunSessionStore(store, new_claim()))
        async with AsyncStore.open(url) as awaited:
            await run_session_store_conformance(lambda: RunSessionStore(awaited, new_claim()))

    asyncio.run(main())


def assert_each_answer_is_charged_once(store, plan, api):
    """The cost is checked against the price list, which is independent of Claude Code's own."""
    used = [
        Usage.from_anthropic(anthropic_usage(number)).priced(api.requests[number - 1]["model"])
        for number in api.answered
    ]
    total = store.spend.summary(plan.project_id)["claude"]
    counts = ("input", "output", "cached", "cache_write", "reasoning")
    for name in (*(f"{count}_tokens" for count in counts), "cost_usd"):
        assert getattr(total, name) == sum(getattr(usage, name) for usage in used), name
    assert total.cost_usd > 0
    return total


@pytest.fixture
def start_example(url, tmp_path, store, plan):
    """Each one has a folder and a Claude configuration of its own, both empty."""
    started = []

    def start():
        folder = tmp_path / f"worktree-{len(started)}"
        home = tmp_path / f"home-{len(started)}"
        folder.mkdir()
        home.mkdir()
        store.projects.add_identifiers(plan.project_id, fingerprints(folder))
        own = {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude"), "TMPDIR": str(home)}
        command = [sys.executable, ROOT / "examples/claude_agent.py", url]
        started.append(subprocess.Popen(command, cwd=folder, env=os.environ | own))
        return started[-1]

    yield start
    for example in started:
        example.kill()
        example.wait()
    store.workers.recover()


def has_stored(store, plan, words):
    return any(
        words.encode() in frame.raw
        for run in store.runs.list(plan, "fix")
        for leaf in store.frames.leaves(run.id)
        for frame in store.frames.chain(run.id, leaf)
    )


def test_the_example_is_killed_and_another_worker_resumes_its_conversation(
    store, plan, api, start_example, tmp_path
):
    look = text("Let me look") + tool_call("Read", file_path="login.py")
    answers = [look, None, tool_call("Write", file_path="login.py", content="Mended"), text("Done")]

    def script(number, request):
        if answers[number - 1] is None:
            api.closing.wait()
        return answers[number - 1]

    api.script = script
    store.tasks.update(plan, "fix", acceptance={"command": "grep Mended login.py"})
    first = start_example()
    eventually(lambda: len(api.requests) == 2 and has_stored(store, plan, "tool_result"))
    first.kill()
    first.wait()
    assert len(store.workers.orphans()) == 1

    assert start_example().wait(120) == 0
    assert store.workers.orphans() == []
    assert (tmp_path / "worktree-1/login.py").read_text() == "Mended"
    assert json.dumps(api.requests[-1]["messages"]).count("Let me look") == 1
    assert store.tasks.get(plan, "fix").evidence == {"answer": "Done"}
    assert len(api.requests) == len(answers)
    total = assert_each_answer_is_charged_once(store, plan, api)
    assert (total.charges, total.estimated) == (2, 1)
    attempts = store.tasks.attempts(plan, "fix")
    assert [attempt.checked for attempt in attempts] == [None, True]
    assert sum(attempt.cost_usd for attempt in attempts) == total.cost_usd
    logs = [store.tasks.log(plan, "fix", attempt=number) for number in (1, 2)]
    assert ["[assistant] Let me look" in log for log in logs] == [True, False]


@pytest.mark.sqlite
def test_the_example_pauses_claude_at_a_lack_of_credit(store, plan, api, start_example):
    error = {"type": "invalid_request_error", "message": "Your credit balance is too low"}
    api.script = lambda number, request: Refusal(400, error)
    start_example()
    eventually(store.workers.pauses)
    assert store.tasks.attempts(plan, "fix")[0].outcome == "provider_unavailable"


@pytest.mark.sqlite
def test_the_example_stops_claude_code_when_its_task_is_cancelled(store, plan, api, start_example):
    def script(number, request):
        if number == 1:
            return tool_call("Read", file_path="login.py")
        api.closing.wait(3)  # By itself, the SDK would give Claude Code 5 seconds.
        return tool_call("Write", file_path="late.py", content="")

    api.script = script
    example = start_example()
    eventually(lambda: len(api.requests) == 2 and has_stored(store, plan, "tool_result"))
    store.tasks.cancel(plan, "fix")
    assert example.wait(120) == 0
    assert len(api.requests) == 2
    total = store.spend.summary(plan.project_id)["claude"]
    assert (total.output_tokens, total.estimated) == (50, 1)


@pytest.mark.sqlite
def test_the_example_waits_for_a_subagent_in_the_background(store, plan, api, start_example):
    def script(number, request):
        if number == 1:
            delegation = {"description": "Look", "prompt": "Look around", "run_in_background": True}
            return tool_call("Agent", subagent_type="general-purpose", **delegation)
        if "flaky" not in json.dumps(request["messages"]):
            api.closing.wait(1)
        return text(f"Answer {number}")

    api.script = script
    assert start_example().wait(120) == 0
    assert "[subagent: assistant] Answer" in store.tasks.log(plan, "fix")
    assert assert_each_answer_is_charged_once(store, plan, api).estimated == 0


async def ask(sessions, prompt, **options):
    options = ClaudeAgentOptions(session_store=sessions, session_store_flush="eager", **options)
    messages = [message async for message in query(prompt=prompt, options=options)]
    return [message for message in messages if isinstance(message, ResultMessage)][-1]


@pytest.mark.sqlite
def test_resumes_forks_subagents_and_compactions_are_each_charged_once(store, plan, worker, api):
    delegation = {"description": "Look", "prompt": "Look around", "run_in_background": False}
    api.script = lambda number, _: (
        tool_call("Agent", subagent_type="general-purpose", **delegation)
        if number == 1
        else text(f"Answer {number}")
    )

    async def turn(prompt, folder, **options):
        os.mkdir(folder)
        claim = store.claims.next(worker, wait=60)  # The third release makes it wait.
        sessions = RunSessionStore(store, claim)
        result = await ask(sessions, prompt, cwd=folder, resume=sessions.session_id, **options)
        assert sessions.session_id == result.session_id
        assert sessions.record(result) != []
        assert sessions.record(result) == sessions.record() == []
        store.claims.release(claim)
        assert assert_each_answer_is_charged_once(store, plan, api).estimated == 0
        return result

    async def main():
        first = await turn("Begin", "a", allowed_tools=["Agent"])
        assert len(api.answered) == 3
        assert (await turn("Go on", "b")).total_cost_usd > first.total_cost_usd
        await turn("/compact", "c", fork_session=True)
        fork = await turn("Try another way", "d", fork_session=True)
        assert fork.session_id != first.session_id
        total = store.spend.summary(plan.project_id)["claude"]
        assert total.cost_usd == round(Decimal(fork.total_cost_usd), 9)

    asyncio.run(main())


@pytest.mark.sqlite
def test_a_result_is_a_usage_and_an_unknown_models_cost_is_marked(store, plan, worker):
    sessions = RunSessionStore(store, store.claims.next(worker))
    result = asyncio.run(ask(sessions, "Hello", model="our-own-model"))
    usage = Usage.from_anthropic(result)
    assert usage == Usage(12_101, 50, 10_001, 2000, 7, usage.cost_usd, usage.model, estimated=True)
    (charge,) = sessions.record(result)
    assert (charge.model, charge.cost_usd, charge.estimated) == (usage.model, usage.cost_usd, True)
    assert usage.model == "our-own-model"
