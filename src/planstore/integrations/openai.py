"""A `Session` for the OpenAI Agents SDK."""

from typing import Any

from planstore.aio.store import AsyncStore
from planstore.core.arguments import ClaimRef
from planstore.core.runs import transcripts
from planstore.core.runs.transcripts import Conversation, Entry
from planstore.db.ids import uuid7
from planstore.integrations.run_calls import RunCalls
from planstore.records import validation
from planstore.store import Store

__all__ = ["RunSession"]


class RunSession:
    """Keeps an agent's conversation in the claim's run, which it starts or resumes.

    Give it to `Runner.run` as `session`. Agents that should not share a conversation need a
    `session_id` each. Every write raises `ClaimLost` once the claim has ended.

    Raises:
        ClaimLost: The claim has ended. With an `AsyncStore`, the first call raises this.
    """

    #: The SDK reads this. Set it to a `SessionSettings` to limit the items that a run is given.
    session_settings: Any = None

    def __init__(
        self, store: Store | AsyncStore, claim: ClaimRef, session_id: str = "main"
    ) -> None:
        #: The conversation's name within the run.
        self.session_id = validation.identifier(session_id, "session_id")
        self._conversation = Conversation("openai", self.session_id)
        self._calls = RunCalls(store, claim)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """The items, oldest first. With a `limit`, only that many of the latest."""
        if limit is None:
            limit = getattr(self.session_settings, "limit", None)
        limit = validation.optional_integer(limit, "limit")
        return await self._calls.in_run(
            lambda: self._calls.read(transcripts.load, self._conversation, "", limit), "read"
        )

    async def add_items(self, items: list[Any]) -> None:
        """Append the items, all or none.

        Items have no ids, so a repeat is stored again. An error ends `Runner.run`.

        Raises:
            InvalidInput: An item is not JSON.
        """
        entries = [_entry(item) for item in validation.items(items, "items")]
        await self._calls.in_run(
            lambda: self._calls.write(transcripts.append, self._conversation, "", entries), "write"
        )

    async def pop_item(self) -> Any:
        """Remove the latest item and return it, or None if there is none."""
        return await self._calls.in_run(
            lambda: self._calls.write(transcripts.pop, self._conversation), "write"
        )

    async def clear_session(self) -> None:
        """Remove every item."""
        await self._calls.in_run(
            lambda: self._calls.write(transcripts.remove, self._conversation), "write"
        )


def _entry(given: object) -> Entry:
    item = validation.instance(given, dict, "an item")
    # Items have no ids to tell a repeat by, and a user may well say the same thing twice.
    return Entry(uuid7(), validation.document(item, "an item"))
