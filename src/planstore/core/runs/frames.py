"""Wire frames: a run's transcripts, as a tree in which each message is stored once."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, delete, exists, select, update
from sqlalchemy.orm import aliased

from planstore import records
from planstore.core.runs import run_lookups
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import FrameNotFound, InvalidState, UnknownParent
from planstore.models import Run
from planstore.models import WireFrame as Frame
from planstore.records.validation import EncodedJson

Tombstones = dict[str, str]

_LONGEST_CHAIN = 2**31 - 1


class FrameRow(NamedTuple):
    """A frame as it is stored. `raw` is None once its run is compacted."""

    message_id: str
    parent_id: str | None
    vendor: str
    raw: bytes | None
    canonical: Any
    prefix_digest: str | None
    tombstones: Tombstones | None


class FrameContent(TypedDict, total=False):
    """The columns that `frames.replace` sets."""

    raw: bytes | None
    canonical: EncodedJson | None
    prefix_digest: str | None


class _StoredFrame(NamedTuple):
    digest: str | None
    tombstones: Tombstones | None


@query(_StoredFrame)
def _find_frame(run_pk: int, message_id: str) -> Executable:
    frames = select(*columns_of(_StoredFrame, Frame))
    return frames.where(Frame.run_pk == run_pk, Frame.message_id == message_id)


@command
def _update_frame(
    run_pk: int, message_id: str, tombstones: Tombstones | None, **content: Unpack[FrameContent]
) -> Executable:
    frame = update(Frame).where(Frame.run_pk == run_pk, Frame.message_id == message_id)
    return frame.values(tombstones=tombstones)


def _chain_to(run_pk: object, message_id: str, most: object) -> Executable:
    leaf = (
        select(Frame.pk, Frame.run_pk, Frame.parent_id, constant(1).label("length"))
        .where(Frame.run_pk == run_pk, Frame.message_id == message_id)
        .cte("chain", recursive=True)
    )
    parent = aliased(Frame, name="parent")
    chain = leaf.union_all(
        select(parent.pk, parent.run_pk, parent.parent_id, leaf.c.length + constant(1)).where(
            leaf.c.length < most,
            parent.run_pk == leaf.c.run_pk,
            parent.message_id == leaf.c.parent_id,
            parent.pk < leaf.c.pk,  # Even a loop made by raw SQL ends.
        )
    )
    frames = select(*columns_of(FrameRow, Frame)).where(Frame.pk.in_(select(chain.c.pk)))
    return frames.order_by(Frame.pk)


@query(FrameRow)
def _whole_chain(run_id: str, message_id: str) -> Executable:
    run_pk = select(Run.pk).where(Run.id == run_id).scalar_subquery()
    return _chain_to(run_pk, message_id, constant(_LONGEST_CHAIN))


@query(FrameRow)
def _end_of_chain(run_pk: int, message_id: str, most: int) -> Executable:
    return _chain_to(run_pk, message_id, most)


@query(str)
def _present(run_pk: int, message_ids: Collection[str]) -> Executable:
    of_run = select(Frame.message_id).where(Frame.run_pk == run_pk)
    return of_run.where(among(Frame.message_id, message_ids))


@query(str)
def _children(run_pk: int, parent_ids: Collection[str]) -> Executable:
    of_run = select(Frame.message_id).where(Frame.run_pk == run_pk)
    return of_run.where(among(Frame.parent_id, parent_ids))


@command
def _delete_frames(run_pk: int, message_ids: Collection[str]) -> Executable:
    return delete(Frame).where(Frame.run_pk == run_pk, among(Frame.message_id, message_ids))


@query(str)
def leaves(run_pk: int) -> Executable:
    """The ids of the messages that no other follows, the latest last."""
    child = aliased(Frame, name="child")
    has_child = exists().where(child.run_pk == Frame.run_pk, child.parent_id == Frame.message_id)
    return select(Frame.message_id).where(Frame.run_pk == run_pk, ~has_child).order_by(Frame.pk)


def append(tx: Transaction, token: str, frame: FrameRow, digest: str) -> None:
    """Add a message under its parent, unless this same call has."""
    run = run_lookups.enter(tx, token).run
    if earlier := _find_frame.first(tx, run.pk, frame.message_id):
        if earlier.digest != digest:
            raise InvalidState(f"frame {frame.message_id!r} differs; use frames.replace()")
        return
    if frame.parent_id and not _find_frame.first(tx, run.pk, frame.parent_id):
        raise UnknownParent(f"the run has no frame {frame.parent_id!r}; append it first")
    tx.insert(Frame, [frame._asdict() | {"run_pk": run.pk, "digest": digest}])


def extend(
    tx: Transaction,
    run_pk: int,
    vendor: str,
    leaf_id: str | None,
    messages: Iterable[tuple[str, bytes]],
) -> dict[str, bytes]:
    """Chain on the messages whose ids are new to the run, and return those."""
    raw_by_id: dict[str, bytes] = {}
    for message_id, raw in messages:
        raw_by_id.setdefault(message_id, raw)
    present, rows = set(_present.all(tx, run_pk, list(raw_by_id))), []
    for message_id, raw in raw_by_id.items():
        if message_id not in present:
            frame = {"message_id": message_id, "parent_id": leaf_id, "vendor": vendor, "raw": raw}
            rows.append(frame | {"run_pk": run_pk})
            leaf_id = message_id
    tx.insert(Frame, rows)
    return {id: raw for id, raw in raw_by_id.items() if id not in present}


def remove(tx: Transaction, run_pk: int, frames: Iterable[FrameRow]) -> None:
    """Delete frames that no others follow."""
    ids = [frame.message_id for frame in frames]
    if others := set(_children.all(tx, run_pk, ids)).difference(ids):
        raise InvalidState(f"frame {min(others)!r} follows these entries, so they must stay")
    _delete_frames(tx, run_pk, ids)


def amend(
    tx: Transaction,
    token: str,
    message_id: str,
    more_tombstones: Tombstones | None,
    **content: Unpack[FrameContent],
) -> None:
    """Add to a frame's tombstones, and replace any content that is given."""
    run = run_lookups.enter(tx, token).run
    if (frame := _find_frame.first(tx, run.pk, message_id)) is None:
        raise _not_found(message_id)
    tombstones = (frame.tombstones or {}) | (more_tombstones or {})
    _update_frame(tx, run.pk, message_id, tombstones or None, **content)


def chain(tx: Transaction, run_id: str, leaf_id: str) -> list[records.WireFrame]:
    """The transcript that ends in a message, from its root on."""
    if not (rows := _whole_chain.all(tx, run_id, leaf_id)):
        run_lookups.get(tx, run_id)
        raise _not_found(leaf_id)
    return [_record(row) for row in rows]


def ending_in(
    tx: Transaction, run_pk: int, leaf_id: str, limit: int | None = None
) -> list[FrameRow]:
    """The chain that ends in a message, or its last `limit` frames."""
    most = _LONGEST_CHAIN if limit is None else min(limit, _LONGEST_CHAIN)
    return _end_of_chain.all(tx, run_pk, leaf_id, most) if most > 0 else []


def _record(row: FrameRow) -> records.WireFrame:
    return records.WireFrame(
        row.message_id,
        row.parent_id,
        row.vendor,
        row.raw or b"",
        row.canonical,
        prefix_digest=row.prefix_digest,
        tombstones=row.tombstones or {},
        compacted=row.raw is None,
    )


def _not_found(message_id: str) -> FrameNotFound:
    return FrameNotFound(f"the run has no frame {message_id!r}; see frames.leaves()")
