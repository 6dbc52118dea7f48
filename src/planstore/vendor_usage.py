"""Reads the token counts in vendors' usage reports, given as dicts or as their SDKs' objects."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from planstore.errors import InvalidInput
from planstore.records import validation


class TokenCounts(NamedTuple):
    """Counts in the order and with the meaning of `Usage`'s fields."""

    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int


# Both vendors have an `input_tokens`, which means different things. These fields tell them apart.
_ONLY_ANTHROPIC = ("cache_read_input_tokens", "cache_creation_input_tokens")
_ONLY_OPENAI = ("input_tokens_details", "cached_input_tokens", "prompt_tokens")
#: Other libraries have an `input_tokens` too. Read as a vendor's, their cache would count as 0.
_NEITHER = ("cached_tokens", "cache_read_tokens", "input_token_details")

#: Where each of OpenAI's shapes has the `TokenCounts`.
_RESPONSES = (
    "input_tokens",
    "output_tokens",
    "input_tokens_details.cached_tokens",
    "input_tokens_details.cache_write_tokens",
    "output_tokens_details.reasoning_tokens",
)
_CHAT_COMPLETIONS = (
    "prompt_tokens",
    "completion_tokens",
    "prompt_tokens_details.cached_tokens",
    "prompt_tokens_details.cache_write_tokens",
    "completion_tokens_details.reasoning_tokens",
)
_CODEX = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)

#: Here the input leaves the cache out.
_MESSAGES = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens_details.thinking_tokens",
)
_CLAUDE_CODE = (
    "inputTokens",
    "outputTokens",
    "cacheReadInputTokens",
    "cacheCreationInputTokens",
    "thinkingTokens",
)


def field(report: object, path: str) -> Any:
    """The value at a dotted path of keys or attributes, or None."""
    for name in path.split("."):
        report = report.get(name) if isinstance(report, Mapping) else getattr(report, name, None)
    return report


def of_openai(usage: object) -> TokenCounts:
    """The counts in the usage of Responses, Chat Completions or Codex."""
    if _has_any(usage, _ONLY_ANTHROPIC):
        raise InvalidInput("this usage is Anthropic's; use Usage.from_anthropic")
    if _has_any(usage, ["prompt_tokens"]):
        return _counts(usage, _CHAT_COMPLETIONS)
    return _counts(usage, _CODEX if _has_any(usage, _CODEX[2:]) else _RESPONSES)


def of_anthropic(usage: object) -> TokenCounts:
    """The counts in the usage of the Messages API."""
    if _has_any(usage, _ONLY_OPENAI):
        raise InvalidInput("this usage is OpenAI's; use Usage.from_openai")
    steps = validation.items(field(usage, "iterations") or [], "iterations")
    # The API bills a compaction, but leaves it out of the top-level counts.
    parts = [usage, *(step for step in steps if field(step, "type") == "compaction")]
    counts = [_with_cache_in_input(_counts(part, _MESSAGES)) for part in parts]
    return TokenCounts(*map(sum, zip(*counts, strict=True)))


def of_claude_code_model(usage: object) -> TokenCounts:
    """The counts in one value of Claude Code's `modelUsage`."""
    return _with_cache_in_input(_counts(usage, _CLAUDE_CODE))


def claude_code_models(report: object) -> dict[str, Any]:
    """The `modelUsage` of a result or a saved total, by model. It is empty if there is none."""
    found = field(report, "model_usage") or field(report, "modelUsage") or {}
    if not isinstance(found, Mapping):
        raise InvalidInput(f"model_usage must be a dict, not {type(found).__name__}")
    return {validation.identifier(model, "a model"): usage for model, usage in found.items()}


def without_variant(model: str) -> str:
    """A model's name as the API has it. Claude Code adds the context's size, as in "[1m]"."""
    return model.partition("[")[0] or model


def _has_any(usage: object, paths: Iterable[str]) -> bool:
    return any(field(usage, path) is not None for path in paths)


def _counts(usage: object, paths: tuple[str, ...]) -> TokenCounts:
    required, kind = paths[:2], type(usage).__name__
    if missing := [path for path in required if field(usage, path) is None]:
        raise InvalidInput(
            f"this {kind} is no known usage report: it lacks {' and '.join(missing)}"
        )
    if _has_any(usage, _NEITHER):
        raise InvalidInput(f"this {kind} is no known usage report; give its counts to Usage()")
    values = {path: field(usage, path) for path in paths}
    return TokenCounts(
        *(0 if value is None else validation.tokens(value, path) for path, value in values.items())
    )


def _with_cache_in_input(counts: TokenCounts) -> TokenCounts:
    return counts._replace(input=counts.input + counts.cached + counts.cache_write)
