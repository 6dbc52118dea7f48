"""Which store the factories write to, and how their rows pass to a session of the caller's."""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

from sqlalchemy import event
from sqlalchemy.orm import InstanceState, ORMExecuteState, Session, object_session
from sqlalchemy.orm.attributes import instance_state

from planstore.core.orm_session import StoreSession
from planstore.errors import InvalidState
from planstore.records import validation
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
    Session._save_or_update_impl = _add_or_take_over  # type: ignore[method-assign,assignment]  # noqa: SLF001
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
        Session._save_or_update_impl = _add  # type: ignore[method-assign]  # noqa: SLF001
    session.close()


def _rejoin(execution: ORMExecuteState) -> None:
    assert isinstance(execution.session, StoreSession)
    execution.session.rejoin()


_add = Session._save_or_update_impl  # noqa: SLF001


def _add_or_take_over(taker: Session, state: InstanceState[Any]) -> None:
    """Let any session add a factory's row, which the factories' session has until then.

    It stays there so that its relationships load. SQLAlchemy has no event before it refuses a row
    of another session, so this wraps the method that adds one.
    """
    if (owner := state.session) in _sessions and owner and taker not in _sessions:
        # Or its relatives would be added with it.
        if relationships := state.mapper.relationships.keys():
            owner.expire(state.obj(), relationships)
        if state.key and state.key in taker.identity_map:
            if not event.contains(taker, "before_flush", _use_own_copies):
                event.listen(taker, "before_flush", _use_own_copies)
            return
        owner.expunge(state.obj())
    _add(taker, state)


def _use_own_copies(session: Session, *_: object) -> None:
    """Point the session's rows at its own copies of factories' rows, as it cannot hold both."""

    def own(row: Any) -> Any:
        is_factorys = row is not None and object_session(row) in _sessions
        return session.get(type(row), instance_state(row).identity) if is_factorys else row

    for row in (*session.new, *session.dirty):
        state = instance_state(row)
        for relation in state.mapper.relationships:
            value = state.dict.get(relation.key)
            if not relation.uselist and own(value) is not value:
                setattr(row, relation.key, own(value))
            elif isinstance(value, list | set) and any(own(each) is not each for each in value):
                setattr(
                    row, relation.key, (list if isinstance(value, list) else set)(map(own, value))
                )
