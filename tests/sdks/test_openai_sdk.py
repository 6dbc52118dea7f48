"""`RunSession` under the OpenAI Agents SDK's own `Runner`."""

import asyncio

import pytest
from agents import (
    Agent,
    OpenAIResponsesModel,
    Runner,
    Session,
    SessionSettings,
    SQLiteSession,
    function_tool,
)
from openai import AsyncOpenAI

from planstore import AsyncStore, ClaimLost, JobCounts, Usage
from planstore.integrations.openai import RunSession

from support.scripted_api import text, tool_call


@function_tool
def run_tests() -> str:
    return "3 passed"


def agent():
    """Its client is its own, as the SDK's default one would outlive the test's server."""
    return Agent("Coder", model=OpenAIResponsesModel("gpt-5", AsyncOpenAI()), tools=[run_tests])


def words(items):
    def of(item):
        content = item.get("content") or item.get("output") or item["name"]
        return content if isinstance(content, str) else content[0]["text"]

    return [of(item) for item in items]


def test_a_later_attempt_goes_on_with_the_conversation_and_its_spend_adds_up(store, url, plan, api):
    api.script = lambda number, _: (
        tool_call("run_tests") if number == 1 else text(f"Answer {number}")
    )

    async def main():
        async def handler(job):
            session = RunSession(awaited, job.claim)
            result = await Runner.run(agent(), f"Attempt {job.claim.attempt}", session=session)
            for response in result.raw_responses:
                usage = Usage.from_openai(response.usage).priced("gpt-5")
                await job.spend(usage, key=response.response_id)
            if job.claim.attempt == 1:
                await awaited.claims.release(job.claim)
            return result.final_output

        async with AsyncStore.open(url) as awaited, awaited.workers.attach("openai") as worker:
            return await worker.run(handler)

    assert asyncio.run(main()) == JobCounts(completed=1, handed_back=1)
    earlier = ["Attempt 1", "run_tests", "3 passed", "Answer 2"]
    assert words(api.requests[-1]["input"]) == [*earlier, "Attempt 2"]
    total = store.spend.summary(plan.project_id)["openai"]
    assert (total.input_tokens, total.cached_tokens, total.cache_write_tokens) == (6000, 1800, 300)
    assert (total.output_tokens, total.reasoning_tokens, total.estimated) == (150, 60, 3)


def test_popping_limiting_and_clearing_work_as_in_the_sdks_own_session(store, plan, worker, api):
    api.script = lambda number, request: text(f"Seen {len(request['input'])}")

    async def converse(session):
        async def say(prompt):
            await Runner.run(agent(), prompt, session=session)
            return words(api.requests[-1]["input"])

        seen = [await session.pop_item(), await say("Yes"), await say("Yes")]
        seen.append(words([await session.pop_item(), await session.pop_item()]))
        seen += [await say("No"), words(await session.get_items(3)), await session.get_items(0)]
        session.session_settings = SessionSettings(limit=2)
        seen.append(await say("Briefly"))
        await session.clear_session()
        return [*seen, await session.get_items(), await say("Anew")]

    ours = RunSession(store, store.claims.next(worker))
    assert isinstance(ours, Session)
    seen = asyncio.run(converse(ours))
    assert seen == asyncio.run(converse(SQLiteSession("theirs")))
    assert seen[3:5] == [["Seen 3", "Yes"], ["Yes", "Seen 1", "No"]]
    assert seen[-1] == ["Anew"]


def test_a_stale_holders_run_ends_in_claim_lost(store, plan, worker):
    claim = store.claims.next(worker)
    stale = RunSession(store, claim)
    store.claims.release(claim)
    with pytest.raises(ClaimLost):
        asyncio.run(Runner.run(agent(), "Too late", session=stale))
    assert asyncio.run(RunSession(store, store.claims.next(worker)).get_items()) == []
