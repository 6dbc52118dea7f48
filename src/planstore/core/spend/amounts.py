"""Dollars and tokens, which budgets cap side by side."""

from decimal import Decimal
from typing import NamedTuple, Self

from planstore.errors import BudgetExceeded
from planstore.records import validation
from planstore.records.validation import MONEY

NO_DOLLARS = Decimal("0.00")


class Amounts(NamedTuple):
    """What is spent, or reserved."""

    usd: Decimal = NO_DOLLARS
    tokens: int = 0

    def __str__(self) -> str:
        parts = [f"${self.usd}"] * bool(self.usd) + [f"{self.tokens:,} tokens"] * bool(self.tokens)
        return " and ".join(parts)

    @classmethod
    def to_reserve(cls, usd: object, tokens: object) -> "Amounts":
        """The reservation that a caller asks for."""
        return cls(
            validation.optional_money(usd, "reserve_usd") or NO_DOLLARS,
            validation.optional_integer(tokens, "reserve_tokens") or 0,
        )

    def plus(self, other: "Amounts", times: int = 1) -> "Amounts":
        """The sum, with `other` taken any number of times."""
        usd = MONEY.add(self.usd, MONEY.multiply(other.usd, times))
        return Amounts(usd, self.tokens + other.tokens * times)

    def reaches(self, usd: Decimal | None, tokens: int | None) -> bool:
        """Whether it is as much as one of a budget's caps. None is no cap."""
        is_out_of_dollars = usd is not None and self.usd >= usd
        return is_out_of_dollars or (tokens is not None and self.tokens >= tokens)

    def passes(self, usd: Decimal | None, tokens: int | None) -> bool:
        """Whether it is more than one of a budget's caps."""
        return (usd is not None and self.usd > usd) or (tokens is not None and self.tokens > tokens)

    def beyond(self, other: "Amounts") -> "Amounts":
        """How much more this is than `other`, or nothing."""
        usd, tokens = self.plus(other, times=-1)
        return Amounts(max(usd, NO_DOLLARS), max(tokens, 0))


class NoRoom(BudgetExceeded):
    """A `BudgetExceeded` that knows how much room was wanted."""

    wanted = Amounts()

    def wanting(self, amounts: Amounts) -> Self:
        """The error, with that noted."""
        self.wanted = amounts
        return self
