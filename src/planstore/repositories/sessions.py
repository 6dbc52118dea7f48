"""Sessions: the processes that use the store."""

import builtins

from planstore.core import arguments
from planstore.core.workers import registry
from planstore.core.workers.registry import NewSession
from planstore.records import (
    Session,
    validation,
)
from planstore.repositories.base import Repository, writes


class Sessions(Repository):
    """`store.sessions`. `workers.attach` makes and closes one for you."""

    @writes
    def create(
        self,
        role: str,
        *,
        id: str | None = None,
        pid: int | None = None,
        pid_start_time: str | None = None,
        host: str | None = None,
    ) -> Session:
        """Register a process.

        Raises:
            InvalidState: The `id` is taken.
        """
        id = validation.optional_identifier(id, "id")
        new = NewSession(
            validation.identifier(role, "role"),
            validation.optional_identifier(host, "host"),
            *arguments.process(pid, pid_start_time),
        )
        with self._db.write() as tx:
            return registry.create_session(tx, new, id)

    @writes
    def heartbeat(self, id: str) -> None:
        """Say that the process is alive. Its workers' heartbeats do so too.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        id = validation.identifier(id, "session_id")
        with self._db.write(durable=False) as tx:
            registry.beat_live_session(tx, id)

    @writes
    def close(self, id: str) -> None:
        """End a session and its workers, and requeue their tasks uncharged. A repeat is fine.

        Raises:
            SessionNotFound: The id is unknown.
        """
        id = validation.identifier(id, "session_id")
        with self._db.write() as tx:
            registry.close_session(tx, id)

    def list(self, *, live: bool = False) -> builtins.list[Session]:
        """Every session, or only the `live` ones, oldest first."""
        sessions = (
            registry.live_sessions if validation.flag(live, "live") else registry.all_sessions
        )
        with self._db.read() as tx:
            return sessions.all(tx)
