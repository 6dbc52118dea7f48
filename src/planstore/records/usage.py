"""What a call to a model used, in one form for every vendor."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from planstore import vendor_usage
from planstore.errors import InvalidInput
from planstore.records import validation
from planstore.records.validation import Amount
from planstore.vendor_usage import field


@dataclass(frozen=True, slots=True, init=False)
class Usage:
    """Tokens and their cost, for `job.spend` and `spend.record`.

    `input_tokens` includes those read from the cache (`cached_tokens`) and those written to it, and
    `output_tokens` includes `reasoning_tokens`. A `cost_usd` of None is unknown, not zero.
    `estimated` means that the cost is from a price list, and not from the vendor.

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
    ) -> None:
        checked = {
            "input_tokens": validation.tokens(input_tokens, "input_tokens"),
            "output_tokens": validation.tokens(output_tokens, "output_tokens"),
            "cached_tokens": validation.tokens(cached_tokens, "cached_tokens"),
            "cache_write_tokens": validation.tokens(cache_write_tokens, "cache_write_tokens"),
            "reasoning_tokens": validation.tokens(reasoning_tokens, "reasoning_tokens"),
            "cost_usd": validation.optional_cost(cost_usd, "cost_usd"),
            "model": validation.optional_identifier(model, "model"),
            "estimated": validation.flag(estimated, "estimated") and cost_usd is not None,
        }
        if cached_tokens + cache_write_tokens > input_tokens:
            raise InvalidInput(
                "input_tokens must include cached_tokens and cache_write_tokens; "
                "Usage.from_anthropic adds them up"
            )
        if reasoning_tokens > output_tokens:
            raise InvalidInput("output_tokens must include reasoning_tokens")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_anthropic(cls, report: object) -> Self:
        """Read the API's `usage`, a message that has one, or a result of Claude Code.

        A result's cost is its `total_cost_usd`, which in a resumed session includes the earlier
        turns. `RunSessionStore.record` charges each turn once.

        Raises:
            InvalidInput: It has none of these shapes.
        """
        counts = vendor_usage.of_anthropic(field(report, "usage") or report)
        models = vendor_usage.claude_code_models(report)
        names = {vendor_usage.without_variant(name) for name in models}
        model = names.pop() if len(names) == 1 else field(report, "model") or None
        is_guess = any(field(each, "costBasis") == "unknown" for each in models.values())
        cost = field(report, "total_cost_usd")
        return cls(*counts, None if is_guess and not cost else cost, model, estimated=is_guess)

    @classmethod
    def from_openai(cls, report: object) -> Self:
        """Read the `usage` of Responses, Chat Completions, the Agents SDK or Codex.

        The response or the `turn.completed` event that holds it will do too. None has a cost.
        In a resumed thread, Codex's counts include the earlier turns.

        Raises:
            InvalidInput: It has none of these shapes.
        """
        counts = vendor_usage.of_openai(field(report, "usage") or report)
        return cls(*counts, model=field(report, "model") or None)

    def priced(self, model: str | None = None) -> Self:
        """A copy whose unknown cost is estimated from list prices. It uses no network.

        `model` replaces its own. If the model is not listed, or there is none, the cost stays None.

        Raises:
            ImportError: The extra `prices` is not installed.
        """
        named = self if model is None else replace(self, model=model)
        if named.cost_usd is not None:
            return named
        return replace(named, cost_usd=_list_price(named), estimated=True)


def _list_price(usage: Usage) -> Decimal | None:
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
    )
    try:
        price = genai_prices.calc_price(counts, usage.model).total_price
    except LookupError:
        return None
    # The list has models with no price for tokens, whose sum comes to zero.
    has_tokens = usage.input_tokens + usage.output_tokens > 0
    return None if has_tokens and not price else price
