"""Works out what is new in an agent's running totals.

Claude Code's totals do not say what they count from: its last totals, those that it was resumed
with, or zero. Its transcript has the tokens of each message, so a baseline from which the totals
have grown by exactly those is the right one. A compaction is in no message, and then the likeliest
baseline is taken.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from planstore.models.spend import ReportKind
from planstore.records import Usage
from planstore.records.validation import MONEY

#: Amounts by model and unit. `Counter` subtracts down to zero, and its `<=` compares each amount.
_Amounts = Counter[tuple[str | None, str]]

#: No token is in two of these.
_TOKEN_UNITS = ("uncached", "cached", "cache_write", "output")
_TOTALS = (ReportKind.RESULT, ReportKind.SAVED, ReportKind.TURN)


class Report(NamedTuple):
    """A stored report of usage, as a row of `UsageReport`."""

    pk: int
    attempt: int
    conversation_id: str
    kind: ReportKind
    usages: list[Usage]


class Increase(NamedTuple):
    """What totals leave to be charged, and which messages are then paid for."""

    usages: list[Usage]
    messages: list[Report]


class _Growth(NamedTuple):
    """What totals have added since one baseline, and the messages that fit in that."""

    added: _Amounts
    messages: list[Report]

    @property
    def is_exact(self) -> bool:
        return bool(self.messages) and _tokens(self.added) == _tokens_of(self.messages)


def increase(
    totals: Report, earlier: Sequence[Report], new: Sequence[Report], estimated: Sequence[Report]
) -> Increase | None:
    """What the totals add to all that is charged, or None if higher ones have come before them.

    All are reports of one conversation. `earlier` has the last settled one of each attempt and
    kind, the latest first. `new` and `estimated` are the messages that no totals have included.
    """
    has_messages = bool(new or estimated) or any(r.kind == ReportKind.MESSAGE for r in earlier)
    previous = [report for report in earlier if report.kind in _TOTALS]
    starts = [report for report in earlier if report.kind == ReportKind.START]

    def in_attempt(reports: Iterable[Report]) -> list[Report]:
        return [report for report in reports if report.attempt == totals.attempt]

    growths = _growths(totals, [*previous, *in_attempt(starts)], [*estimated, *new])
    if exact := [growth for growth in growths if growth.is_exact]:
        # Messages of one size can make several exact.
        growth = max(exact, key=lambda each: (_count(new, each), -_count(estimated, each)))
    else:
        if has_messages and totals.kind != ReportKind.TURN:
            # No process outlives its attempt, and the transcript shows what this one began with.
            baselines = in_attempt([*previous, *starts])
            growths = _growths(totals, baselines, in_attempt([*estimated, *new]))
        growth = next((each for each in growths if _count(new, each)), growths[0])

    is_late = any(_is_within(totals, other) for other in in_attempt(previous))
    if is_late and has_messages and not growth.messages:
        return None
    return _increase(totals, growth, new)


def _growths(totals: Report, baselines: list[Report], messages: list[Report]) -> list[_Growth]:
    """The ways to read the totals, in the order of the baselines, and last from zero."""
    oldest_first = sorted(messages, key=lambda message: message.pk)
    # Totals lack the first messages if a process crashed, and the last if they are recorded late.
    return [
        _Growth(added, _fitting(in_order, _tokens(added)))
        for baseline in [*baselines, None]
        if (added := _added_since(baseline, totals)) is not None
        for in_order in (oldest_first[::-1], oldest_first)
    ]


def _increase(totals: Report, growth: _Growth, new: Sequence[Report]) -> Increase:
    added, new_pks = growth.added, _pks(new)
    for message in growth.messages:
        if message.pk not in new_pks:  # It has been charged as an estimate.
            added = _without(message, added)
    # Where the counts disagree, the totals hold: a message waits only if all of it is missing.
    misfits = _other_than(growth.messages, new)
    missing = _tokens_of([*growth.messages, *misfits]) - _tokens(growth.added)
    paid_for = growth.messages + _other_than(_fitting(misfits, missing), misfits)
    return Increase(_usages(added, totals), paid_for)


def _pks(reports: Iterable[Report]) -> set[int]:
    return {report.pk for report in reports}


def _other_than(excluded: Iterable[Report], reports: Iterable[Report]) -> list[Report]:
    pks = _pks(excluded)
    return [report for report in reports if report.pk not in pks]


def _count(messages: Iterable[Report], growth: _Growth) -> int:
    """How many of the messages are in the growth."""
    return len(_pks(messages) & _pks(growth.messages))


def _is_within(totals: Report, other: Report) -> bool:
    if ReportKind.TURN in (totals.kind, other.kind):
        return 0 < _nano_usd(totals) <= _nano_usd(other)
    return _added_since(totals, other) is not None


def _added_since(baseline: Report | None, totals: Report) -> _Amounts | None:
    """None if the totals cannot have started there."""
    now = _amounts(totals)
    if baseline is None:
        return now
    if totals.kind == ReportKind.TURN:
        now[totals.usages[0].model, "nano_usd"] -= _nano_usd(baseline)
        return +now if _nano_usd(baseline) <= _nano_usd(totals) else None
    before = _amounts(baseline)
    has_shrunk = any(unit != "reasoning" for _, unit in before - now)
    return None if has_shrunk else now - before


def _without(message: Report, added: _Amounts) -> _Amounts:
    models = [model for (model, unit), _ in added.most_common() if unit in _TOKEN_UNITS]
    # A gateway may answer under another name than the one that was asked for.
    named = message.usages[0].model
    model = named if named in models or not models else models[0]
    return added - Counter({(model, unit): n for (_, unit), n in _amounts(message).items()})


def _fitting(messages: Iterable[Report], room: Counter[str]) -> list[Report]:
    """Each message, in turn, for whose tokens there is still room."""
    fitting = []
    for message in messages:
        if (tokens := _tokens_of([message])) <= room:
            fitting.append(message)
            room = room - tokens
    return fitting


def _tokens(amounts: _Amounts) -> Counter[str]:
    """The tokens of all models together."""
    tokens: Counter[str] = Counter()
    for (_, unit), amount in amounts.items():
        if unit in _TOKEN_UNITS:
            tokens[unit] += amount
    return tokens


def _tokens_of(messages: Iterable[Report]) -> Counter[str]:
    return sum((_tokens(_amounts(message)) for message in messages), Counter())


def _nano_usd(report: Report) -> int:
    return sum(amount for (_, unit), amount in _amounts(report).items() if unit == "nano_usd")


def _amounts(report: Report) -> _Amounts:
    amounts: _Amounts = Counter()
    for usage in report.usages:
        by_unit = {
            "uncached": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
            "cached": usage.cached_tokens,
            "cache_write": usage.cache_write_tokens,
            "output": usage.output_tokens,
            "reasoning": usage.reasoning_tokens,
            "nano_usd": int((usage.cost_usd or Decimal(0)).scaleb(9, MONEY)),
        }
        amounts += Counter({(usage.model, unit): amount for unit, amount in by_unit.items()})
    return amounts


def _usages(added: _Amounts, totals: Report) -> list[Usage]:
    """One for each model that has added something. Its cost is as sure as that of its totals."""
    usages = []
    for model, total in {usage.model: usage for usage in totals.usages}.items():
        uncached, cached, written, output = (added[model, unit] for unit in _TOKEN_UNITS)
        reasoning = min(added[model, "reasoning"], output)
        dollars = Decimal(added[model, "nano_usd"]).scaleb(-9, MONEY)
        if dollars or uncached or cached or written or output:
            counts = (uncached + cached + written, output, cached, written, reasoning)
            cost = None if total.cost_usd is None else dollars
            usages.append(Usage(*counts, cost, model, estimated=total.estimated))
    return usages
