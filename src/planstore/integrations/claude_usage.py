"""Finds the reports of usage in Claude Code's results and transcript entries."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from planstore.core.spend.usage_reports import NewReport
from planstore.db.ids import digest, uuid7
from planstore.errors import InvalidInput
from planstore.models.spend import ReportKind
from planstore.records import Usage, validation
from planstore.records.spend import claude_code_models, field, of_claude_code_model, without_variant

_logger = logging.getLogger("planstore")


def of_result(result: object) -> NewReport | None:
    """The totals in a result, or None if it has used nothing."""
    session_id = field(result, "session_id")
    if not isinstance(session_id, str) or field(result, "message_id"):
        raise InvalidInput(f"record takes a ResultMessage, not this {type(result).__name__}")
    if by_model := _by_model(result):
        kind, usages = ReportKind.RESULT, by_model
    elif field(result, "usage") is None and (cost := field(result, "total_cost_usd")) is not None:
        kind, usages = ReportKind.TURN, [Usage(cost_usd=cost)]
    else:
        kind, usages = ReportKind.TURN, [Usage.from_anthropic(result)]
    if all(map(_is_empty, usages)):
        return None
    identity = field(result, "uuid") or (session_id, field(result, "duration_ms"), usages)
    key = digest(kind, str(identity))
    return NewReport(key, validation.identifier(session_id, "session_id"), kind, usages)


def of_entries(session_id: str, entries: Iterable[Mapping[str, Any]]) -> Iterator[NewReport]:
    """The reports among the entries. Their format is not public, so none of them is refused."""
    for entry in entries:
        try:
            if report := _of_entry(session_id, entry):
                yield report
        except InvalidInput as error:
            _logger.warning("the usage in an entry of session %r is unread: %s", session_id, error)


class Resumes:
    """Notes the totals that Claude Code is resumed with: the last that its transcript has saved."""

    def __init__(self) -> None:
        self._loaded: dict[str, list[Usage]] = {}
        self._written: set[str] = set()

    def note_load(self, session_id: str, entries: Iterable[Mapping[str, Any]]) -> None:
        """The SDK loads a session before it starts a process on it."""
        saved = [entry for entry in entries if entry.get("type") == "cost-state"]
        reports = list(of_entries(session_id, saved[-1:]))
        self._loaded[session_id] = reports[0].usages if reports else []

    def start_of(self, session_id: str) -> list[NewReport]:
        """A report if this is the first write since a load. A fork writes under a new id."""
        is_new = session_id not in self._written
        self._written.add(session_id)
        if session_id in self._loaded:
            usages = self._loaded.pop(session_id)
        elif is_new and self._loaded:
            _, usages = self._loaded.popitem()
        else:
            return []
        return [NewReport(uuid7(), session_id, ReportKind.START, usages)]


def _of_entry(session_id: str, entry: Mapping[str, Any]) -> NewReport | None:
    # A fork has copies of its parent's entries, so no key holds the session's id.
    if entry.get("type") == "assistant" and field(entry, "message.usage") is not None:
        kind, usages = ReportKind.MESSAGE, [Usage.from_anthropic(entry["message"])]
        identity = field(entry, "message.id") or entry.get("uuid") or entry
    elif entry.get("type") == "cost-state":
        kind, usages = ReportKind.SAVED, _by_model(entry)
        identity = {**entry, "sessionId": None}
    else:
        return None
    if all(map(_is_empty, usages)):
        return None
    return NewReport(digest(kind, identity), session_id, kind, usages)


def _by_model(report: object) -> list[Usage]:
    """A report's running totals, which include its subagents and its compactions."""
    usages = []
    for model, totals in claude_code_models(report).items():
        counts = of_claude_code_model(totals)
        usage = Usage(*counts, field(totals, "costUSD"), without_variant(model))
        # For a model that it does not know, Claude Code takes the price of another.
        if field(totals, "costBasis") == "unknown" or field(report, "hasUnknownModelCost"):
            usage = replace(usage, cost_usd=usage.cost_usd or None, estimated=True)
        usages.append(usage)
    return usages


def _is_empty(usage: Usage) -> bool:
    return not (usage.input_tokens or usage.output_tokens or usage.cost_usd)
