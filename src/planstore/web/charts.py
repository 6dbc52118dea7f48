"""Where the bars and the ticks of the charts go.

Positions along a chart's width are in per cent, so that it fits any screen and its text keeps its
size.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from planstore import Attempt, SpendTotal
from planstore.display import views
from planstore.display.work import Work

_MOST_TICKS = 7
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = (
    *(unit * n for unit in (1, _MINUTE) for n in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * n for n in (1, 2, 3, 6, 12)),
    *(_DAY * 2**n for n in range(20)),
)
_NARROWEST_BAR, _CHARACTERS_ACROSS = 0.5, 160
#: Each claim from a shell has a worker of its own, and so many lanes would show nothing.
_MOST_LANES = 12


class Tick(NamedTuple):
    """A labelled point on an axis."""

    at: float
    label: str


class Bar(NamedTuple):
    """An attempt on the timeline."""

    attempt: Attempt
    start: float
    width: float

    @property
    def label(self) -> str:
        """As much of its task's id and its cost as fits it on a wide screen."""
        id, cost = self.attempt.task_id, Work.of([self.attempt]).cost
        room = self.width * _CHARACTERS_ACROSS / 100 - 4
        return next(each for each in (f"{id} {cost}", id, cost, "") if len(each) <= max(room, 0))


class Lane(NamedTuple):
    """A worker's attempts. Those that overlap are in different rows."""

    label: str
    rows: list[list[Bar]]


class Timeline(NamedTuple):
    """Attempts over time, in the local time zone."""

    lanes: list[Lane]
    ticks: list[Tick]
    start: datetime


class Scale(NamedTuple):
    """An axis in dollars, from 0 to a round `top`."""

    top: float
    ticks: list[Tick]

    def of(self, amount: Decimal | None) -> float:
        """Where an amount is on it."""
        return 100 * float(amount or 0) / self.top


def scale_for(totals: Iterable[SpendTotal], cap: Decimal | None = None) -> Scale:
    """An axis with room for each of the totals, and for a cap."""
    amounts = [cap, *(total.cost_usd for total in totals)]
    highest = float(max(filter(None, amounts), default=1))
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 4 >= highest)
    count = math.ceil(round(highest / step, 9))
    digits = 0 if step >= 1 else max(2, -math.floor(math.log10(step)))
    ticks = [Tick(100 * n / count, f"${n * step:,.{digits}f}") for n in range(count + 1)]
    return Scale(count * step, ticks)


def timeline(attempts: Sequence[Attempt], since: datetime | None) -> Timeline:
    """The timeline of one or more attempts, from the first of them or from `since`."""
    now = datetime.now(UTC)
    first = min(each.claimed_at for each in attempts)
    start = max(first, since or first)
    span = max(max(each.ended_at or now for each in attempts) - start, timedelta(seconds=1))

    def position(moment: datetime) -> float:
        return 100 * max((moment - start) / span, 0)

    is_by_worker = len({each.worker_id for each in attempts}) <= _MOST_LANES
    lanes: dict[tuple[str, str], list[list[Bar]]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda each: each.claimed_at):
        left = min(position(attempt.claimed_at), 100 - _NARROWEST_BAR)
        width = max(position(attempt.ended_at or now) - left, _NARROWEST_BAR)
        rows = lanes[attempt.provider, attempt.worker_id if is_by_worker else ""]
        for row in rows:
            if (row[-1].attempt.ended_at or now) <= attempt.claimed_at:
                break
        else:
            rows.append(row := [])
        row.append(Bar(attempt, left, width))
    return Timeline(
        [
            Lane(
                f"{provider}, worker {views.short_id(id)}" if id else f"{provider}, all workers",
                rows,
            )
            for (provider, id), rows in sorted(lanes.items(), key=lambda lane: lane[0][0])
        ],
        [Tick(position(moment), label) for moment, label in _round_times(start, span)],
        start,
    )


def _round_times(start: datetime, span: timedelta) -> Iterable[tuple[datetime, str]]:
    seconds = next(step for step in _STEPS if span.total_seconds() / step <= _MOST_TICKS)
    step = timedelta(seconds=seconds)
    midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    moment = midnight + math.ceil((start - midnight) / step) * step
    while moment <= start + span:
        local = moment.astimezone()
        if seconds >= _DAY or (seconds >= _HOUR and not local.hour):
            yield moment, f"{moment:%b} {moment.day}"
        else:
            yield moment, f"{local:%H:%M:%S}" if seconds < _MINUTE else f"{local:%H:%M}"
        moment += step
