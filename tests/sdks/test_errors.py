"""The errors that the vendors' own clients raise: which are outages, and which are the task's."""

import asyncio
from datetime import UTC, datetime, timedelta

import agents
import anthropic
import claude_agent_sdk
import openai
import pydantic_ai
import pytest
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from planstore.core.claims import causes

from support.scripted_api import Refusal

pytestmark = pytest.mark.sqlite

HELLO = [{"role": "user", "content": "Hello"}]


def ask_anthropic():
    client = anthropic.Anthropic(max_retries=0)
    list(client.messages.create(model="model", max_tokens=9, messages=HELLO, stream=True))


def ask_openai():
    list(openai.OpenAI(max_retries=0).responses.create(model="model", input=HELLO, stream=True))


def ask_openai_agent():
    model = agents.OpenAIResponsesModel("model", openai.AsyncOpenAI(max_retries=0))
    asyncio.run(agents.Runner.run(agents.Agent("agent", model=model), "Hello"))


def ask_pydantic_agent():
    provider = OpenAIProvider(openai_client=openai.AsyncOpenAI(max_retries=0))
    try:
        pydantic_ai.Agent(OpenAIResponsesModel("model", provider=provider)).run_sync("Hello")
    except pydantic_ai.ModelAPIError as error:
        raise error from None  # As for a provider whose own errors are not known.


def ask_claude_code():
    async def main():
        options = claude_agent_sdk.ClaudeAgentOptions(env={"CLAUDE_CODE_MAX_RETRIES": "0"})
        async for _ in claude_agent_sdk.query(prompt="Hello", options=options):
            pass

    asyncio.run(main())


def refusal(status, type, message="No", **more):
    return Refusal(status, {"type": type, "message": message, **more})


MALFORMED = "invalid_request_error"
NO_CREDIT = refusal(400, MALFORMED, "Your credit balance is too low to access the Anthropic API.")
OWN_CAP = refusal(400, MALFORMED, "You have reached your specified API usage limits.")
OUTAGES = [
    (ask_anthropic, None),
    (ask_anthropic, NO_CREDIT),
    (ask_anthropic, OWN_CAP),
    (ask_anthropic, refusal(400, MALFORMED, details={"error_code": "organization_on_hold"})),
    (ask_anthropic, refusal(401, "authentication_error")),
    (ask_anthropic, refusal(402, "billing_error")),
    (ask_anthropic, refusal(403, "permission_error")),
    (ask_anthropic, refusal(429, "rate_limit_error")),
    (ask_anthropic, refusal(500, "api_error")),
    (ask_anthropic, refusal(529, "overloaded_error")),
    (ask_anthropic, refusal(200, "overloaded_error")),
    (ask_openai, None),
    (ask_openai, refusal(400, MALFORMED, code="billing_hard_limit_reached")),
    (ask_openai, refusal(401, MALFORMED, code="invalid_api_key")),
    (ask_openai, refusal(429, "insufficient_quota", code="insufficient_quota")),
    (ask_openai, refusal(503, "server_error")),
    (ask_openai, refusal(200, "tokens", code="rate_limit_exceeded")),
    (ask_openai_agent, refusal(429, "tokens", code="rate_limit_exceeded")),
    (ask_pydantic_agent, None),
    (ask_pydantic_agent, refusal(400, MALFORMED, code="billing_hard_limit_reached")),
    (ask_pydantic_agent, refusal(401, MALFORMED, code="invalid_api_key")),
    (ask_pydantic_agent, refusal(429, "tokens", code="rate_limit_exceeded")),
    (ask_pydantic_agent, refusal(503, "server_error")),
    (ask_claude_code, None),
    (ask_claude_code, NO_CREDIT),
    (ask_claude_code, refusal(401, "authentication_error")),
    (ask_claude_code, refusal(429, "rate_limit_error")),
    (ask_claude_code, refusal(529, "overloaded_error")),
]
FAILURES = [
    (ask_anthropic, refusal(400, MALFORMED, "prompt is too long")),
    (ask_anthropic, refusal(404, "not_found_error")),
    (ask_anthropic, refusal(413, "request_too_large")),
    (ask_anthropic, refusal(200, MALFORMED)),
    (ask_openai, refusal(400, MALFORMED, code="context_length_exceeded")),
    (ask_openai, refusal(200, MALFORMED, code="invalid_prompt")),
    (ask_pydantic_agent, refusal(400, MALFORMED, code="context_length_exceeded")),
    (ask_pydantic_agent, refusal(404, MALFORMED, code="model_not_found")),
    (ask_claude_code, refusal(400, MALFORMED)),
    (
        ask_claude_code,
        refusal(400, MALFORMED, "prompt is too long: 300000 tokens > 200000 maximum"),
    ),
]


@pytest.fixture
def outcome_of(store, plan):
    def run(ask):
        def handler(job):
            worker.stop()
            ask()

        with store.workers.attach("vendor") as worker:
            worker.run(handler, plan)
        return store.tasks.attempts(plan, "fix")[0]

    return run


@pytest.mark.parametrize(("ask", "answer"), [*OUTAGES, *FAILURES])
def test_which_errors_are_outages(api, outcome_of, ask, answer):
    api.script = lambda *_: answer
    attempt = outcome_of(ask)
    assert api.requests
    is_outage = (ask, answer) in OUTAGES
    assert attempt.outcome == ("provider_unavailable" if is_outage else "retried"), attempt.reason


def test_claude_code_with_no_login(outcome_of, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    attempt = outcome_of(ask_claude_code)
    assert attempt.outcome == "provider_unavailable", attempt.reason


@pytest.mark.parametrize("ask", [ask_anthropic, ask_openai, ask_pydantic_agent])
@pytest.mark.parametrize("as_date", [False, True])
def test_the_pause_lasts_until_retry_after(api, store, outcome_of, ask, as_date):
    end = datetime.now(UTC) + timedelta(hours=3)
    header = f"{end:%a, %d %b %Y %H:%M:%S} GMT" if as_date else "10800"
    api.script = lambda *_: Refusal(429, {"type": "rate_limit_error"}, [("retry-after", header)])
    outcome_of(ask)
    assert abs(store.workers.pauses()["vendor"] - end) < timedelta(minutes=3)


def test_each_class_that_is_known_by_name_exists():
    names = {*vars(anthropic), *vars(openai._exceptions), *vars(pydantic_ai.exceptions)}
    assert names >= causes._CLASSES
