"""A `SessionStore` for the Claude Agent SDK."""

import asyncio
import threading
from collections import deque
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar, overload

from planstore.aio.store import AsyncStore
from planstore.core.arguments import ClaimRef
from planstore.core.async_runners import shielded
from planstore.core.claims import fence
from planstore.core.runs import transcripts
from planstore.core.runs.transcripts import Conversation, Entry
from planstore.core.spend import usage_reports
from planstore.core.spend.usage_reports import NewReport
from planstore.db import retrying
from planstore.db.transaction import Transaction
from planstore.errors import TRANSIENT_ERRORS, ClaimLost, InvalidInput, InvalidState
from planstore.integrations import claude_usage
from planstore.integrations.run_calls import RunCalls
from planstore.records import Spend, validation
from planstore.store import Store

__all__ = ["RunSessionStore"]

S = TypeVar("S", Store, AsyncStore)

_VENDOR = "claude-code"
#: The claim has ended, or its holder has finished the run.
_REFUSALS = (ClaimLost, InvalidState)
#: The seconds for which `record` waits out an outage. It cannot tell if its job is lost meanwhile.
_OUTAGE_TIMEOUT = 60


class _Addition(NamedTuple):
    conversation: Conversation
    subpath: str
    entries: list[Entry]


class _Batch(NamedTuple):
    reports: list[NewReport]
    addition: _Addition | None = None


class RunSessionStore(Generic[S]):
    """Keeps Claude Code's transcripts in the claim's run, which it starts or resumes.

    Give it to `ClaudeAgentOptions` as `session_store`, with `session_id` as `resume`. The SDK
    calls its other methods, apart from `record`.

    Raises:
        ClaimLost: The claim has ended. With an `AsyncStore`, the SDK's first call raises this.
    """

    def __init__(self, store: S, claim: ClaimRef) -> None:
        self._calls = RunCalls(store, claim)
        # The SDK drops a batch after three tries, and a transcript cannot be resumed past a gap.
        self._unsent: deque[_Batch] = deque()
        self._sending = threading.Lock()
        self._resumes = claude_usage.Resumes()

    @property
    def session_id(self) -> str | None:
        """The run's latest session that has messages, or None. It makes one blocking read.

        It is the one that was written to last. With several at once, record their ids in steps.
        """
        rows = self._calls.read(transcripts.of_claim, _VENDOR)
        resumable = [row for row in rows if row.has_messages and not row.subpath]
        return resumable[-1].conversation_id if resumable else None

    @overload
    def record(self: "RunSessionStore[Store]", result: object = None) -> list[Spend]: ...
    @overload
    def record(
        self: "RunSessionStore[AsyncStore]", result: object = None
    ) -> Coroutine[Any, Any, list[Spend]]: ...
    def record(self, result: object = None) -> object:
        """Charge what a `ResultMessage` adds to the task's recorded spend, and return the charges.

        With no result, charge the messages that no result has covered, at estimated prices. Call
        it so when no agent is running. Either call is safe to repeat, and works under a lost
        claim. With an `AsyncStore`, await it.

        Charges go to the worker's provider, and what earlier attempts left goes to those attempts.
        If one attempt resumes its session in a second client, a compaction in that client's first
        turn is charged only in part.

        Raises:
            InvalidInput: It is not a result, or its usage has an unknown shape.
            ClaimNotFound: The task's plan has been deleted.
            StoreBusy, StoreUnavailable: It has waited a minute. The next call charges the result.
        """
        if result is not None and (report := claude_usage.of_result(result)):
            self._unsent.append(_Batch([report]))

        def settle() -> list[Spend]:
            with suppress(*_REFUSALS):
                self._send()
            return self._calls.write(usage_reports.settle, agent_has_stopped=result is None)

        if not self._calls.is_async:
            return retrying.wait_out_outage(settle, _OUTAGE_TIMEOUT)
        on_thread = partial(self._calls.on_thread, settle, "write")
        return shielded(retrying.wait_out_outage_async(on_thread, asyncio.sleep, _OUTAGE_TIMEOUT))

    async def append(self, key: Mapping[str, Any], entries: Sequence[Mapping[str, Any]]) -> None:
        """Add entries to a transcript. A batch that is sent again is stored once.

        Raises:
            ClaimLost: The claim has ended. The entries' usage is kept for `record`.
            InvalidInput: An entry is not JSON.
            StoreBusy, StoreUnavailable: The batch is kept, and sent before the next one.
        """
        conversation, subpath = _parse_key(key)
        listed = validation.items(entries, "entries")
        checked = [_entry(entry) for entry in listed]
        reports = self._resumes.start_of(conversation.id)
        reports += claude_usage.of_entries(conversation.id, listed)
        self._unsent.append(_Batch(reports, _Addition(conversation, subpath, checked)))
        await self._calls.on_thread(self._send, "write")

    async def load(self, key: Mapping[str, Any]) -> list[Any] | None:
        """A transcript's entries, or None. It finds a session that began in another folder."""
        conversation, subpath = _parse_key(key)

        def load() -> list[Any]:
            self._send()
            return self._calls.read(transcripts.load, conversation, subpath)

        entries = await self._calls.in_run(load, "write")
        if entries and not subpath:
            self._resumes.note_load(conversation.id, entries)
        return entries or None

    async def list_sessions(self, project_key: str) -> list[Any]:
        """The `session_id` and `mtime` of each session that `load` finds under the key."""
        scope = validation.identifier(project_key, "project_key")
        rows = await self._calls.in_run(
            lambda: self._calls.read(transcripts.in_scope, _VENDOR, scope), "read"
        )
        return [
            {"session_id": row.conversation_id, "mtime": int(row.updated_at.timestamp() * 1000)}
            for row in rows
            if not row.subpath
        ]

    async def list_subkeys(self, key: Mapping[str, Any]) -> list[str]:
        """The subpaths of a session's subagents."""
        conversation, _ = _parse_key(key)
        found = await self._calls.in_run(
            lambda: self._calls.read(transcripts.find, conversation), "read"
        )
        return sorted(subpath for subpath in found if subpath)

    async def delete(self, key: Mapping[str, Any]) -> None:
        """Remove a subagent's transcript, or a session with its subagents. Its spend stays.

        Raises:
            ClaimLost: The claim has ended.
        """
        conversation, subpath = _parse_key(key)

        def delete() -> None:
            self._send()
            self._calls.write(transcripts.remove, conversation, subpath)

        await self._calls.in_run(delete, "write")

    def _send(self) -> None:
        """Store the unsent batches in their order. Only an outage leaves any for the next call."""
        refusal = None
        with self._sending:
            while self._unsent:
                batch = self._unsent.popleft()
                try:
                    refusal = self._store(batch) or refusal
                except TRANSIENT_ERRORS:
                    self._unsent.appendleft(batch)
                    raise
        if refusal:
            raise refusal

    def _store(self, batch: _Batch) -> Exception | None:
        """Money that was spent counts even if the entries are refused. Returns any refusal."""
        refusal = None
        if batch.addition:
            try:
                self._calls.start()
                self._calls.write(_append, batch.addition, batch.reports)
                return None
            except _REFUSALS as error:
                refusal = error
        self._calls.write(_add_reports, batch.reports)
        return refusal


def _append(tx: Transaction, token: str, addition: _Addition, reports: list[NewReport]) -> None:
    usage_reports.add(tx, transcripts.append(tx, token, *addition), reports)


def _add_reports(tx: Transaction, token: str, reports: list[NewReport]) -> None:
    usage_reports.add(tx, fence.find(tx, token, lock=True), reports)


def _parse_key(key: object) -> tuple[Conversation, str]:
    if not isinstance(key, Mapping):
        raise InvalidInput(f"key must be a dict, not {type(key).__name__}")
    session_id = validation.identifier(key.get("session_id"), "session_id")
    scope = validation.identifier(key.get("project_key"), "project_key")
    subpath = validation.optional_identifier(key.get("subpath"), "subpath")
    return Conversation(_VENDOR, session_id, scope), subpath or ""


def _entry(given: object) -> Entry:
    entry = validation.instance(given, dict, "an entry")
    uuid = entry.get("uuid")
    key = uuid if isinstance(uuid, str) else None
    return Entry(key or None, validation.document(entry, "an entry"))
