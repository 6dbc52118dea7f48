"""Which store the factories write to, and how their rows pass to a session of the caller's."""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

from sqlalchemy import event
from sqlalchemy.orm import InstanceState, ORMExecuteState, Session

from planstore import validation
from planstore.core.orm_session import StoreSession
from planstore.errors import InvalidState
from planstore.store import Store, database_of

_sessions: list[StoreSession] = []


def bind(store: Store) -> AbstractContextManager[object]:
    """Make the factories write to a store, from now on or for the length of a `with` block.

    Raises:
        InvalidInput: `store` is not a `Store`.
    """
    session = StoreSession(database_of(validation.instance(store, Store, "store")))
    event.listen(session, "do_orm_execute", _rejoin)
    _sessions.append(session)
    Session._before_attach = _take_from_the_factories  # type: ignore[method-assign,assignment]  # noqa: SLF001
    undo = ExitStack()
    undo.callback(_unbind, session)
    return undo


def bound_session() -> StoreSession:
    """The session of the store that was bound last."""
    if not _sessions or _sessions[-1].database.closed:
        raise InvalidState(
            "the factories have no open store; use the planstore_store fixture, "
            "or call planstore.testing.bind(store)"
        )
    _sessions[-1].rejoin()
    return _sessions[-1]


def _unbind(session: StoreSession) -> None:
    _sessions.remove(session)
    if not _sessions:
        Session._before_attach = _before_attach  # type: ignore[method-assign]  # noqa: SLF001
    session.close()


def _rejoin(execution: ORMExecuteState) -> None:
    assert isinstance(execution.session, StoreSession)
    execution.session.rejoin()


_before_attach = Session._before_attach  # noqa: SLF001


def _take_from_the_factories(taker: Session, state: InstanceState[Any], row: object) -> bool:
    """Let any session take a factory's row, as if it were detached.

    Until then the row stays in the factories' session, which loads its relationships. SQLAlchemy
    has no event before it refuses a row of another session, so this wraps the method that does.
    """
    owner = state.session
    if owner is not None and owner is not taker and owner in _sessions and taker not in _sessions:
        # Or its relatives would follow, and clash with the taker's own copies of them.
        if relationships := state.mapper.relationships.keys():
            owner.expire(row, relationships)
        owner.expunge(row)
    return _before_attach(taker, state, row)
