"""Shows a caller's session what a call has changed in the rows that it has loaded."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, event, select, tuple_
from sqlalchemy.orm import InstanceState, Mapper, Session, selectinload
from sqlalchemy.orm.attributes import set_committed_value

_ROWS_AT_ONCE = 500
#: The key, in a row's `info`, of the collections that we have expired.
_EXPIRED = "planstore_expired"


def refresh(session: Session, *, is_async: bool) -> None:
    """Outdate what is loaded of our rows, but for the changes that the session has yet to flush."""
    if is_async:  # A coroutine cannot load an expired attribute by reading it.
        for state in _ours(session):
            _expire(session, state, _collections(state.mapper))
        _load(session)
        return
    for state in _ours(session):
        if not _changeable(state.mapper).isdisjoint(state.dict):
            _expire(session, state, _changeable(state.mapper))
            state.expired = True  # So that `session.get` finds out if the row has been deleted.
    # Such a session's rows are read after it has closed.
    if not session.expire_on_commit and not event.contains(session, "before_commit", _load):
        event.listen(session, "before_commit", _load)


def _ours(session: Session) -> list[InstanceState[Any]]:
    return [state for state in session.identity_map.all_states() if _changeable(state.mapper)]


@functools.cache
def _changeable(mapper: Mapper[Any]) -> frozenset[str]:
    """No call changes a row's key or its parent, or anything in a table that is not ours."""
    if not getattr(mapper.base_mapper.local_table, "name", "").startswith("planstore_"):
        return frozenset()
    columns = (each.key for each in mapper.column_attrs if not each.columns[0].primary_key)
    return _collections(mapper).union(columns)


@functools.cache
def _collections(mapper: Mapper[Any]) -> frozenset[str]:
    return frozenset(each.key for each in mapper.relationships if each.uselist)


def _expire(session: Session, state: InstanceState[Any], names: frozenset[str]) -> None:
    if loaded := state.unmodified_intersection(names):
        session.expire(state.obj(), loaded)
        state.info.setdefault(_EXPIRED, set()).update(_collections(state.mapper) & loaded)


def _load(session: Session) -> None:
    by_mapper = defaultdict(list)
    for state in _ours(session):
        by_mapper[state.mapper].append(state)
    with session.no_autoflush:
        for mapper, states in by_mapper.items():
            _load_columns(session, mapper, states)
            for name in _collections(mapper):
                query = select(mapper).options(selectinload(mapper.attrs[name].class_attribute))
                for some in _among(mapper, [s for s in states if name in s.info.get(_EXPIRED, ())]):
                    session.scalars(query.where(some)).all()
            for state in states:
                state.info.pop(_EXPIRED, None)


def _load_columns(session: Session, mapper: Mapper[Any], states: list[InstanceState[Any]]) -> None:
    """It passes over the rows that are the same, which the ORM's own refresh would not."""
    names, key_length = mapper.column_attrs.keys(), len(mapper.primary_key)
    query = select(*mapper.primary_key, *(each.class_attribute for each in mapper.column_attrs))
    stored = {
        tuple(row[:key_length]): row[key_length:]
        for some in _among(mapper, states)
        for row in session.execute(query.where(some))
    }
    for state in states:
        row, values = state.obj(), stored.get(state.identity or ())
        if row is None or values is None:
            continue
        if state.expired or tuple(map(state.dict.get, names)) != values:
            for name, value in zip(names, values, strict=True):
                if name not in state.committed_state:
                    set_committed_value(row, name, value)


def _among(
    mapper: Mapper[Any], states: Sequence[InstanceState[Any]]
) -> Iterator[ColumnElement[bool]]:
    for start in range(0, len(states), _ROWS_AT_ONCE):
        yield tuple_(*mapper.primary_key).in_(
            [s.identity for s in states[start : start + _ROWS_AT_ONCE]]
        )
