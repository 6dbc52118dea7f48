"""A `SessionStore` for the Claude Agent SDK."""

import threading
from collections import deque
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar, overload

from planstore import validation
from planstore.aio.store import AsyncStore
from planstore.core.claiming import fence
from planstore.core.runs import transcripts
from planstore.core.runs.transcripts import Conversation, Entry
from planstore.core.spend import usage_reports
from planstore.core.spend.usage_reports import NewReport
from planstore.db.transaction import Transaction
from planstore.errors import ClaimLost, InvalidInput, InvalidState
from planstore.integrations import claude_usage
from planstore.integrations.run_calls import RunCalls
from planstore.jobs.outages import PASSING_ERRORS
from planstore.records import Spend
from planstore.repositories.arguments import ClaimRef
from planstore.store import Store

__all__ = ["RunSessionStore"]

S = TypeVar("S", Store, AsyncStore)

_VENDOR = "claude-code"


class _Batch(NamedTuple):
    conversation: Conversation
    subpath: str
    entries: list[Entry]
    reports: list[NewReport]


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

    @property
    def session_id(self) -> str | None:
        """The run's latest session that has messages, or None. It makes one blocking read."""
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

        Raises:
            InvalidInput: It is not a result, or its usage has an unknown shape.
            ClaimNotFound: The task's plan has been deleted.
        """
        report = None if result is None else claude_usage.of_result(result)

        def charge() -> list[Spend]:
            with suppress(ClaimLost, InvalidState):  # The spend counts even so.
                self._send()
            return self._calls.write(_charge, report, agent_has_stopped=result is None)

        return self._calls.on_thread(charge, "write") if self._calls.is_async else charge()

    async def append(self, key: Mapping[str, Any], entries: Sequence[Mapping[str, Any]]) -> None:
        """Add entries to a transcript. A batch that is sent again is stored once.

        Raises:
            ClaimLost: The claim has ended.
            InvalidInput: An entry is not JSON.
            StoreBusy, StoreUnavailable: The batch is kept, and sent before the next one.
        """
        conversation, subpath = _parse_key(key)
        listed = validation.items(entries, "entries")
        checked = [_entry(entry) for entry in listed]
        reports = list(claude_usage.of_entries(conversation.id, listed))
        self._unsent.append(_Batch(conversation, subpath, checked, reports))
        await self._calls.in_run(self._send, "write")

    async def load(self, key: Mapping[str, Any]) -> list[Any] | None:
        """A transcript's entries, or None. It finds a session that began in another folder."""
        conversation, subpath = _parse_key(key)

        def load() -> list[Any]:
            self._send()
            return self._calls.read(transcripts.load, conversation, subpath)

        return await self._calls.in_run(load, "write") or None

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
        """Store the unsent batches in their order. Only an outage leaves one for the next call."""
        with self._sending:
            while self._unsent:
                batch = self._unsent.popleft()
                try:
                    self._calls.write(_append, batch)
                except PASSING_ERRORS:
                    self._unsent.appendleft(batch)
                    raise


def _append(tx: Transaction, token: str, batch: _Batch) -> None:
    claim = transcripts.append(tx, token, batch.conversation, batch.subpath, batch.entries)
    usage_reports.add(tx, claim, batch.reports)


def _charge(
    tx: Transaction, token: str, report: NewReport | None, *, agent_has_stopped: bool
) -> list[Spend]:
    claim = fence.find(tx, token, lock=True)
    usage_reports.add(tx, claim, [report] if report else [])
    return usage_reports.charge(tx, claim, agent_has_stopped=agent_has_stopped)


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
    # Claude Code's first entries are notes on the session, which have no uuid.
    return Entry(key or None, validation.document(entry, "an entry"), is_message=bool(key))
