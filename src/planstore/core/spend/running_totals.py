"""Works out what is new in an agent's running totals.

Claude Code's totals do not say where they started. That may be its last totals, older ones that
it saved before it was killed, those of the conversation that it forked, or zero. Its transcript
has the tokens of each message, though, so the start is the one that best explains those messages.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from planstore.models.spend import ReportKind
from planstore.records import Usage
from planstore.validation import MONEY

#: Amounts by model and unit. `Counter` subtracts down to zero, and its `<=` compares each amount.
_Amounts = Counter[tuple[str | None, str]]

#: No token is in two of these.
_TOKEN_UNITS = ("uncached", "cached", "cache_write", "output")


class Report(NamedTuple):
    """A `UsageReport`."""

    pk: int
    attempt: int
    conversation_id: str
    kind: ReportKind
    usages: list[Usage]


class Increase(NamedTuple):
    """What totals leave to be charged, and which messages are then paid for."""

    usages: list[Usage]
    messages: list[Report]


class _Reading(NamedTuple):
    """What totals have added if they started from one baseline, and the messages within that."""

    added: _Amounts
    messages: list[Report]


def increase(
    totals: Report, charged: Sequence[Report], new: Sequence[Report], estimated: Sequence[Report]
) -> Increase | None:
    """What the totals add to all that is charged, or None if higher ones have come before them.

    `charged` has the latest report of each conversation, attempt and kind, the latest first. `new`
    and `estimated` have this conversation's messages that no totals have included yet.
    """
    own = [report for report in charged if report.conversation_id == totals.conversation_id]
    has_transcript = any(report.kind == ReportKind.MESSAGE for report in own)
    in_attempt = [report for report in _totals_among(own) if report.attempt == totals.attempt]
    if in_attempt:  # An earlier attempt's messages are in the first totals, or in none.
        estimated = [message for message in estimated if message.attempt == totals.attempt]

    baselines = [*_totals_among(own), None]
    if new or estimated:  # Only messages can show that it is a fork.
        baselines += [report for report in _totals_among(charged) if report not in own]
    unpaid = sorted([*estimated, *new], key=lambda message: message.pk)
    # Totals lack the first messages if a process crashed, and the last if they are recorded late.
    readings = [
        _Reading(added, _fitting(messages, _tokens(added)))
        for baseline in baselines
        if (added := _added_since(baseline, totals)) is not None
        for messages in (unpaid[::-1], unpaid)
    ]
    new_pks = {message.pk for message in new}
    added, included = min(readings, key=lambda reading: _doubts(reading, new_pks))
    if has_transcript and not included and any(_is_within(totals, each) for each in in_attempt):
        return None

    # Where the counts disagree, the totals hold: a message waits only if all of it is missing.
    others = [message for message in new if message not in included]
    left_out = _fitting(others, _tokens_of(included + others) - _tokens(added))
    for message in included:
        if message.pk not in new_pks:
            added = _without(message, added)
    included += [message for message in others if message not in left_out]
    return Increase(_usages(added, totals), included)


def _doubts(reading: _Reading, new_pks: set[int]) -> tuple[int, ...]:
    """What speaks against a reading, the gravest first.

    Tokens that no message explains may be a compaction's, or may have been charged before.
    """
    explains_nothing = bool(new_pks) and not reading.messages
    unexplained = _tokens(reading.added).total() - _tokens_of(reading.messages).total()
    new_left_out = len(new_pks - {message.pk for message in reading.messages})
    return explains_nothing, unexplained, new_left_out, len(reading.messages)


def _totals_among(reports: Iterable[Report]) -> list[Report]:
    return [report for report in reports if report.kind != ReportKind.MESSAGE]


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
