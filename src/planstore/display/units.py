"""Money, times and counts, as people read them."""

from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal

from planstore import SpendTotal


def dollars(amount: Decimal | None) -> str:
    """Dollars and cents. An amount below a cent has all its digits, so as not to read as 0."""
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if not amount or amount >= Decimal("0.01") else f"${amount:f}"


def known_cost(totals: Collection[SpendTotal]) -> str:
    """The cost of some totals, with `~` if it has estimates. It is unknown if none has one."""
    costs = [total.cost_usd for total in totals if total.cost_usd is not None]
    about = "~" if any(total.estimated for total in totals) else ""
    return about + dollars(sum(costs, Decimal(0)) if costs else None)


def spent(totals: Collection[SpendTotal]) -> str:
    """`known_cost`, and whether it leaves charges out. It is empty if there are no totals."""
    if not totals:
        return ""
    is_partial = 0 < sum(each.unpriced for each in totals) < sum(each.charges for each in totals)
    return known_cost(totals) + (" + unknown" if is_partial else "")


def local_time(moment: datetime | None) -> str:
    """A time, in the local time zone."""
    return "" if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M}"


def duration(length: timedelta) -> str:
    """How long something took, in its two largest units, such as "3h 07m"."""
    minutes, seconds = divmod(max(round(length.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def whole_minutes(length: timedelta) -> str:
    """`duration` without seconds, for a time that is still growing."""
    minutes = max(length // timedelta(minutes=1), 0)
    return duration(timedelta(minutes=minutes)) if minutes >= 60 else f"{minutes}m"


def length_of_time(length: timedelta) -> str:
    """A limit or a period, such as "30 minutes", in the largest unit that it is a whole of."""
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)):
        whole, rest = divmod(length, timedelta(seconds=seconds))
        if not rest:
            return count(whole, unit)
    return f"{length.total_seconds():g} seconds"


def count(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
