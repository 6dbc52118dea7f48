"""Reads Pydantic AI's messages: their usage, what tells them apart, and their form in the log."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import messages as ai
from pydantic_ai.usage import RequestUsage

from planstore.records import Usage
from planstore.records.context import without_interruptions


def usages(response: ai.ModelResponse, before: Iterable[ai.ModelMessage] = ()) -> Iterator[Usage]:
    """What a response adds to the spend, given the messages of its request."""
    yield from usages_of_attempts(response.failed_attempts or ())
    usage = _usage(response.usage, response.model_name)
    match list(before):
        # Each look at a response that is still being made reports all of its usage so far.
        case [*_, ai.ModelResponse(state="suspended", provider_response_id=str(id)) as earlier] if (
            id == response.provider_response_id and earlier.usage.total_tokens
        ):
            usage = _usage(response.usage, response.model_name, earlier.usage)
        case _ if usage.cost_usd is None:
            # Its price knows the provider, which ours does not.
            with suppress(LookupError, ValueError):
                usage = replace(usage, cost_usd=response.cost().total_price or None, estimated=True)
    if response.state == "complete" or usage.input_tokens or usage.output_tokens:
        yield usage


def usages_of_attempts(attempts: Iterable[ai.ModelRequestAttempt]) -> Iterator[Usage]:
    """What the responses have used that a `FallbackModel` turned down."""
    for attempt in attempts:
        if attempt.usage:
            yield replace(_usage(attempt.usage, attempt.model_name), estimated=True)


def _usage(used: RequestUsage, model: str | None, charged: RequestUsage | None = None) -> Usage:
    def count(name: str) -> int:
        return max(getattr(used, name) - getattr(charged, name, 0), 0)

    cached, written = count("cache_read_tokens"), count("cache_write_tokens")
    reasoning = count("output_reasoning_tokens")
    # Some providers leave a count's parts out of it, and that must not fail a paid response.
    return Usage(
        input_tokens=max(count("input_tokens"), cached + written),
        output_tokens=max(count("output_tokens"), reasoning),
        cached_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(count("cache_write_1h_tokens"), written),
        reasoning_tokens=reasoning,
        cost_usd=None if charged else used.cost,
        model=model or None,
    )


def question(history: Iterable[ai.ModelMessage], prompt: object) -> str:
    """All that the user has said, less what a job's context tells of its own interruptions."""
    parts = (part for message in history for part in message.parts)
    said = [*(part.content for part in parts if isinstance(part, ai.UserPromptPart)), prompt]
    items = (item for each in said for item in (each if isinstance(each, list | tuple) else [each]))
    return repr([without_interruptions(item) if isinstance(item, str) else item for item in items])


def since_last_response(messages: Sequence[ai.ModelMessage]) -> list[ai.ModelMessage]:
    """The requests that the model has yet to answer."""
    requests = takewhile(lambda each: isinstance(each, ai.ModelRequest), reversed(messages))
    return list(requests)[::-1]


def last_turn(ctx: RunContext[Any]) -> list[object]:
    """What the model last said, and what it is told in return. The first prompt is left out."""
    told: list[object] = [
        part.model_response_str() if isinstance(part, ai.ToolReturnPart) else repr(part.content)
        for request in since_last_response(ctx.messages)
        for part in request.parts
        if isinstance(part, ai.ToolReturnPart | ai.RetryPromptPart)
        or (isinstance(part, ai.UserPromptPart) and ctx.run_step > 1)
    ]
    if response := _last_response(ctx.messages):
        return [response.text, [(call.tool_name, call.args) for call in response.tool_calls], told]
    return told


def arguments_of(call_id: str, messages: Sequence[ai.ModelMessage]) -> list[object]:
    """What the model has given for one of its last calls."""
    response = _last_response(messages)
    calls = response.tool_calls if response else []
    return [call.args for call in calls if call.tool_call_id == call_id]


def _last_response(messages: Sequence[ai.ModelMessage]) -> ai.ModelResponse | None:
    return next((each for each in reversed(messages) if isinstance(each, ai.ModelResponse)), None)


def entry(message: ai.ModelMessage) -> dict[str, Any]:
    """The message in the shape of Anthropic's, which the log knows."""
    role = "assistant" if isinstance(message, ai.ModelResponse) else "user"
    return {"role": role, "content": list(map(_block, message.parts))}


def _block(part: object) -> object:
    match part:
        case ai.TextPart(content=text) | ai.UserPromptPart(content=str(text)):
            return text
        case ai.UserPromptPart(content=items):
            return "\n".join(item if isinstance(item, str) else "(a file)" for item in items)
        case ai.BaseToolCallPart():
            return {"type": "tool_use", "name": part.tool_name, "input": part.args_as_dict()}
        case ai.BaseToolReturnPart():
            result = {
                "type": "tool_result",
                "content": part.model_response_str(wrap_if_error=False),
            }
            return result | {"is_error": part.outcome != "success"}
        case ai.RetryPromptPart():
            return {"type": "tool_result", "content": part.model_response(), "is_error": True}
    return None
