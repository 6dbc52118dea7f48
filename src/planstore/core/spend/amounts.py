"""Dollars and tokens, which budgets cap side by side."""

from decimal import Decimal
from typing import NamedTuple

from planstore.records import validation
from planstore.records.validation import MONEY

NO_DOLLARS = Decimal("0.00")


class Amounts(NamedTuple):
    """What is spent, or reserved."""

    usd: Decimal = NO_DOLLARS
    tokens: int = 0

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

    def beyond(self, other: "Amounts") -> "Amounts":
        """How much more this is than `other`, or nothing."""
        usd, tokens = self.plus(other, times=-1)
        return Amounts(max(usd, NO_DOLLARS), max(tokens, 0))
