"""Sessions: the processes that use the store."""

import builtins

from sqlalchemy import bindparam, insert, select, update

from planstore import models, validation
from planstore.core.record_columns import Shape
from planstore.core.workers import heartbeats
from planstore.core.workers.heartbeats import SESSION_IS_LIVE, WORKER_IS_LIVE
from planstore.db.database import Transaction
from planstore.errors import InvalidState, SessionNotFound
from planstore.models import Worker
from planstore.records import Session
from planstore.repositories.base import Repository, retried

_SESSION = Shape(Session, models.Session)
_IS_SESSION = models.Session.id == bindparam("session")
_INSERT = insert(models.Session).returning(*_SESSION.columns)
_END = update(models.Session).where(_IS_SESSION, SESSION_IS_LIVE)
_GET = _SESSION.select().where(_IS_SESSION)
_LIST = _SESSION.select().order_by(models.Session.started_at, models.Session.id)
_LIST_LIVE = _LIST.where(SESSION_IS_LIVE)
_LOCK_WORKERS = (
    select(Worker.id)
    .where(Worker.session_id == bindparam("session"), WORKER_IS_LIVE)
    .order_by(Worker.id)
    .with_for_update(key_share=True)
)


class Sessions(Repository):
    """`store.sessions`. `workers.attach` makes and closes one for you."""

    @retried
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
        values = {
            "role": validation.identifier(role, "role"),
            "host": validation.optional_identifier(host, "host"),
            **process(pid, pid_start_time),
        }
        with self._db.write() as tx:
            if id is not None and tx.first(_GET, session=id):
                raise InvalidState(f"there is already a session {id!r}; leave the id out")
            times = {"started_at": tx.now, "last_heartbeat": tx.now}
            return _SESSION.one(tx.one(_INSERT, id=id or tx.new_id(), **values, **times))

    @retried
    def heartbeat(self, id: str) -> None:
        """Say that the process is alive. Its workers' heartbeats do so too.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        with self._db.write() as tx:
            beat_live_session(tx, id)

    @retried
    def close(self, id: str) -> None:
        """End a session and its workers, and requeue their tasks uncharged. A repeat is fine.

        Raises:
            SessionNotFound: The id is unknown.
        """
        with self._db.write() as tx:
            _find(tx, id)
            tx.all(_LOCK_WORKERS, session=id)  # Workers are locked before their session.
            tx.run(_END, session=id, ended_at=tx.now)
            workers = tx.scalars(_LOCK_WORKERS, session=id)
            heartbeats.end_workers(tx, workers, "session_closed", actor=id)

    def list(self, *, live: bool = False) -> builtins.list[Session]:
        """Every session, or only the `live` ones, oldest first. It raises nothing of its own."""
        query = _LIST_LIVE if validation.flag(live, "live") else _LIST
        with self._db.read() as tx:
            return _SESSION.all(tx.run(query))


def process(pid: object, pid_start_time: object) -> dict[str, object]:
    """The columns that name a process. The start time tells it from a later one with its pid."""
    return {
        "pid": validation.optional_integer(pid, "pid") or None,
        "pid_start_time": validation.optional_identifier(pid_start_time, "pid_start_time"),
    }


def beat_live_session(tx: Transaction, id: str) -> None:
    """Lock and beat a session, or say why not."""
    if not heartbeats.beat_session(tx, validation.identifier(id, "session_id")):
        _find(tx, id)
        raise InvalidState(f"session {id!r} has ended; create a new one")


def _find(tx: Transaction, id: str) -> None:
    if not tx.first(_GET, session=validation.identifier(id, "session_id")):
        raise SessionNotFound(f"no session has the id {id!r}; see sessions.list()")
