"""Money and tokens: what a call used, charges, and their totals.

Vendors' reports are read as dicts, or as their SDKs' objects.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, Self

from planstore.errors import InvalidInput
from planstore.records import validation
from planstore.records.validation import Amount


@dataclass(frozen=True, slots=True, init=False)
class Usage:
    """Tokens and their cost, for `job.spend` and `spend.record`.

    `input_tokens` includes those read from the cache (`cached_tokens`) and those written to it, and
    `output_tokens` includes `reasoning_tokens`. A `cost_usd` of None is unknown, not zero.
    `estimated` means that the cost is from a price list, and not from the vendor.

    Two more parts of the counts only bear on `priced`: `cache_write_1h_tokens`, and the usage of
    `other_models`, such as an advisor's.

    Raises:
        InvalidInput: An amount is negative, or the parts of a count are more than the count.
    """

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: Decimal | None
    model: str | None
    estimated: bool
    cache_write_1h_tokens: int
    other_models: tuple["Usage", ...]

    def __init__(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost_usd: Amount | None = None,
        model: str | None = None,
        *,
        estimated: bool = False,
        cache_write_1h_tokens: int = 0,
        other_models: Iterable["Usage"] = (),
    ) -> None:
        others = validation.items(other_models, "other_models")
        checked = {
            "input_tokens": validation.tokens(input_tokens, "input_tokens"),
            "output_tokens": validation.tokens(output_tokens, "output_tokens"),
            "cached_tokens": validation.tokens(cached_tokens, "cached_tokens"),
            "cache_write_tokens": validation.tokens(cache_write_tokens, "cache_write_tokens"),
            "reasoning_tokens": validation.tokens(reasoning_tokens, "reasoning_tokens"),
            "cost_usd": validation.optional_cost(cost_usd, "cost_usd"),
            "model": validation.optional_identifier(model, "model"),
            "estimated": validation.flag(estimated, "estimated") and cost_usd is not None,
            "cache_write_1h_tokens": validation.tokens(
                cache_write_1h_tokens, "cache_write_1h_tokens"
            ),
            "other_models": tuple(validation.instance(u, Usage, "other_models") for u in others),
        }
        if cached_tokens + cache_write_tokens > input_tokens:
            raise InvalidInput(
                "input_tokens must include cached_tokens and cache_write_tokens; "
                "Usage.from_anthropic adds them up"
            )
        if reasoning_tokens > output_tokens:
            raise InvalidInput("output_tokens must include reasoning_tokens")
        if cache_write_1h_tokens > cache_write_tokens:
            raise InvalidInput("cache_write_tokens must include cache_write_1h_tokens")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_anthropic(cls, report: object) -> Self:
        """Read the API's `usage`, a message that has one, or a result of Claude Code.

        A result's cost and tokens include its subagents' and, in a resumed session, the earlier
        turns. `RunSessionStore.record` charges each turn once.

        Raises:
            InvalidInput: It has none of these shapes.
        """
        usage, models = field(report, "usage") or report, claude_code_models(report)
        if _has_any(usage, _ONLY_OPENAI):
            raise InvalidInput("this usage is OpenAI's; use Usage.from_openai")
        if models:
            parts = [_part(of_claude_code_model(u), without_variant(m)) for m, u in models.items()]
            names = {part.model for part in parts}
            model = names.pop() if len(names) == 1 else field(report, "model") or None
        else:
            model, parts = field(report, "model") or None, _parts_of_message(usage)
        is_guess = any(field(each, "costBasis") == "unknown" for each in models.values())
        cost = field(report, "total_cost_usd")
        sums: dict[str, Any] = {name: sum(getattr(u, name) for u in parts) for name in _COUNTS}
        return cls(
            **sums,
            cost_usd=None if is_guess and not cost else cost,
            model=model,
            estimated=is_guess,
            other_models=[part for part in parts if part.model not in (None, model)],
        )

    @classmethod
    def from_openai(cls, report: object) -> Self:
        """Read the `usage` of Responses, Chat Completions, the Agents SDK, Codex or LiteLLM.

        The response or the `turn.completed` event that holds it will do too. None has a cost.
        In a resumed thread, Codex's counts include the earlier turns.

        Raises:
            InvalidInput: It has none of these shapes.
        """
        usage = field(report, "usage") or report
        counts = _of_openai(usage)
        for_an_hour = min(_count(usage, _LITELLM_ONE_HOUR), counts.cache_write)
        return cls(*counts, model=field(report, "model") or None, cache_write_1h_tokens=for_an_hour)

    def priced(self, model: str | None = None) -> Self:
        """A copy whose unknown cost is estimated from list prices. It uses no network.

        `model` replaces its own. If the model is not listed, or there is none, the cost stays None.

        Price each request separately, since a sum may reach the higher rate for long prompts. It
        ignores discounts, batches and tool fees.

        Raises:
            ImportError: The extra `prices` is not installed.
        """
        named = self if model is None else replace(self, model=model)
        if named.cost_usd is not None:
            return named
        return replace(named, cost_usd=_list_price(named), estimated=True)


_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "cache_write_1h_tokens",
)


def _list_price(usage: Usage) -> Decimal | None:
    """Each model's part is priced by itself. If one of them has no price, the whole has none."""
    others = usage.other_models
    own: dict[str, Any] = {
        name: getattr(usage, name) - sum(getattr(other, name) for other in others)
        for name in _COUNTS
    }
    parts = [Usage(**own, model=usage.model), *others]
    prices = [
        _price(part) for part in parts if not others or part.input_tokens + part.output_tokens
    ]
    return None if None in prices else sum(filter(None, prices), Decimal(0))


def _price(usage: Usage) -> Decimal | None:
    try:
        import genai_prices
    except ImportError as error:
        raise ImportError("Estimated costs need: pip install 'planstore[prices]'") from error
    if usage.model is None:
        return None
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_1h_tokens,
    )
    # The list finds Bedrock's names only under its own, and LiteLLM puts a provider before each.
    bare = usage.model.rpartition("/")[2]
    for model, provider in ((usage.model, None), (bare, None), (bare, "aws")):
        with suppress(LookupError):
            price = genai_prices.calc_price(counts, model, provider_id=provider).total_price
            # The list has models with no price for tokens, whose sum comes to zero.
            return price if price or not usage.input_tokens + usage.output_tokens else None
    return None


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
_ONE_HOUR = "cache_creation.ephemeral_1h_input_tokens"
_LITELLM_ONE_HOUR = "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens"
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


def _of_openai(usage: object) -> TokenCounts:
    if _has_any(usage, ["prompt_tokens"]):
        counts = _counts(usage, _CHAT_COMPLETIONS)
        # LiteLLM adds Anthropic's names for the cache, which its `prompt_tokens` includes.
        read, written = (_count(usage, name) for name in _ONLY_ANTHROPIC)
        return counts._replace(
            cached=counts.cached or read, cache_write=counts.cache_write or written
        )
    if _has_any(usage, _ONLY_ANTHROPIC):
        raise InvalidInput("this usage is Anthropic's; use Usage.from_anthropic")
    return _counts(usage, _CODEX if _has_any(usage, _CODEX[2:]) else _RESPONSES)


def _parts_of_message(usage: object) -> list[Usage]:
    """The API bills a compaction and an advisor, but leaves them out of the top-level counts."""

    def part(of: object, model: str | None = None) -> Usage:
        return _part(_with_cache_in_input(_counts(of, _MESSAGES)), model, _count(of, _ONE_HOUR))

    steps = validation.items(field(usage, "iterations") or [], "iterations")
    billed = (step for step in steps if field(step, "type") in ("compaction", "advisor_message"))
    return [part(usage), *(part(step, field(step, "model")) for step in billed)]


def _part(counts: TokenCounts, model: str | None, for_an_hour: int = 0) -> Usage:
    return Usage(*counts, model=model, cache_write_1h_tokens=min(for_an_hour, counts.cache_write))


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
    return TokenCounts(*(_count(usage, path) for path in paths))


def _count(usage: object, path: str) -> int:
    value = field(usage, path)
    return 0 if value is None else validation.tokens(value, path)


def _with_cache_in_input(counts: TokenCounts) -> TokenCounts:
    return counts._replace(input=counts.input + counts.cached + counts.cache_write)


@dataclass(frozen=True, slots=True)
class Spend:
    """One charge. A `cost_usd` of None means that the cost is unknown, not that it is zero.

    The counts and `estimated` are as in `Usage`.
    """

    id: int
    project_id: str
    plan_id: str | None
    task_id: str | None
    worker_id: str | None
    provider: str
    model: str | None
    cost_usd: Decimal | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    key: str | None
    occurred_at: datetime
    cache_write_tokens: int
    reasoning_tokens: int
    estimated: bool


@dataclass(frozen=True, slots=True)
class SpendTotal:
    """A sum of charges. `cost_usd` leaves out the `unpriced` ones, and is None if all are.

    `estimated` counts the charges whose cost is an estimate. They are part of `cost_usd`.
    """

    cost_usd: Decimal | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    charges: int
    unpriced: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated: int
