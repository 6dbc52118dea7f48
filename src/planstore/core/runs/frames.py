"""Wire frames: a run's transcripts, as a tree in which each message is stored once."""

from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, exists, select, update
from sqlalchemy.orm import aliased

from planstore import records
from planstore.core.runs import run_lookups
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import FrameNotFound, InvalidState, UnknownParent
from planstore.models import Run
from planstore.models import WireFrame as Frame
from planstore.validation import EncodedJson

Tombstones = dict[str, str]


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


@query(FrameRow)
def _chain_to(run_id: str, message_id: str) -> Executable:
    leaf = (
        select(Frame.pk, Frame.run_pk, Frame.parent_id)
        .join_from(Frame, Run)
        .where(Run.id == run_id, Frame.message_id == message_id)
        .cte("chain", recursive=True)
    )
    parent = aliased(Frame, name="parent")
    chain = leaf.union_all(
        select(parent.pk, parent.run_pk, parent.parent_id).where(
            parent.run_pk == leaf.c.run_pk,
            parent.message_id == leaf.c.parent_id,
            parent.pk < leaf.c.pk,  # Even a loop made by raw SQL ends.
        )
    )
    frames = select(*columns_of(FrameRow, Frame)).where(Frame.pk.in_(select(chain.c.pk)))
    return frames.order_by(Frame.pk)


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
    if not (rows := _chain_to.all(tx, run_id, leaf_id)):
        run_lookups.get(tx, run_id)
        raise _not_found(leaf_id)
    return [_record(row) for row in rows]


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
