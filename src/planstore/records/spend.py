"""Money and tokens."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal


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
