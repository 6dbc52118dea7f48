"""Shows a caller's session what a call has changed in the rows that it has loaded."""

import itertools
from collections import defaultdict
from typing import Any

from sqlalchemy import select, tuple_
from sqlalchemy.orm import InstanceState, Mapper, Session

_ROWS_AT_ONCE = 500


def refresh(session: Session, *, is_async: bool) -> None:
    """Expire what is loaded of our rows, but for the changes that the session has yet to flush."""
    expired = {}
    for state in session.identity_map.all_states():
        if _is_ours(state.mapper) and (names := _may_be_stale(state)):
            session.expire(state.obj(), names)
            state.expired = True  # So that `session.get` finds out if the row has been deleted.
            expired[state] = names
    # Such a session's rows are read where nothing can load them: in a coroutine, or after close().
    if is_async or not session.expire_on_commit:
        with session.no_autoflush:
            _load(session, expired)


def _is_ours(mapper: Mapper[Any]) -> bool:
    return getattr(mapper.base_mapper.local_table, "name", "").startswith("planstore_")


def _may_be_stale(state: InstanceState[Any]) -> list[str]:
    """No call changes a row's key or its parent."""
    mapper, unchanged = state.mapper, state.unmodified_intersection(state.dict)
    columns = (each for each in mapper.column_attrs if not each.columns[0].primary_key)
    collections = (each for each in mapper.relationships if each.uselist)
    return [each.key for each in itertools.chain(columns, collections) if each.key in unchanged]


def _load(session: Session, expired: dict[InstanceState[Any], list[str]]) -> None:
    keys = defaultdict(list)
    for state in expired:
        keys[state.mapper].append(state.identity)
    for mapper, identities in keys.items():
        for start in range(0, len(identities), _ROWS_AT_ONCE):
            some = tuple_(*mapper.primary_key).in_(identities[start : start + _ROWS_AT_ONCE])
            session.scalars(select(mapper).where(some)).all()
    for state, names in expired.items():
        for name in names:
            if name in state.mapper.relationships:
                getattr(state.obj(), name, None)
