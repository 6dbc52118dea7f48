"""Wire frames: a run's transcripts, as a tree in which each message is stored once."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, exists, insert, select, update
from sqlalchemy.orm import aliased

from planstore import models, validation
from planstore.core.claiming import fence
from planstore.core.runs import access
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import FrameNotFound, InvalidInput, InvalidState, UnknownParent
from planstore.models import Run
from planstore.records import ClaimRef, WireFrame
from planstore.repositories.base import Repository, retried

MAX_RAW_BYTES = 128 * 2**20

_Frame, _Other = models.WireFrame, aliased(models.WireFrame)
_IS_FRAME = (_Frame.run_pk == bindparam("run")) & (_Frame.message_id == bindparam("message"))
_INSERT = insert(_Frame).inline()
_UPDATE = update(_Frame).where(_IS_FRAME)
_GET = select(_Frame.digest, _Frame.tombstones).where(_IS_FRAME)
_LEAF = (
    select(_Frame.pk, _Frame.run_pk, _Frame.parent_id)
    .join_from(_Frame, Run)
    .where(Run.id == bindparam("run_id"), _Frame.message_id == bindparam("message"))
    .cte("chain", recursive=True)
)
_ANCESTRY = _LEAF.union_all(
    select(_Other.pk, _Other.run_pk, _Other.parent_id).where(
        _Other.run_pk == _LEAF.c.run_pk,
        _Other.message_id == _LEAF.c.parent_id,
        _Other.pk < _LEAF.c.pk,  # Even a loop made by raw SQL ends.
    )
)
_CHAIN = select(_Frame.__table__).where(_Frame.pk.in_(select(_ANCESTRY.c.pk))).order_by(_Frame.pk)
_LEAVES = (
    select(_Frame.message_id)
    .where(
        _Frame.run_pk == bindparam("run"),
        ~exists().where(_Other.run_pk == _Frame.run_pk, _Other.parent_id == _Frame.message_id),
    )
    .order_by(_Frame.pk)
)


class Frames(Repository):
    """`store.frames`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @retried
    def append(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Add a message under its parent. Appending the same frame again changes nothing.

        Raises:
            UnknownParent: Its parent is not in the run, or is the frame itself.
            InvalidState: A different frame has this `message_id`.
        """
        token, values = fence.token_of(claim), _checked(frame)
        links = (frame.parent_id, frame.vendor, frame.prefix_digest)
        digest = access.digest(*links, frame.canonical, raw=values["raw"])
        with self._db.write() as tx:
            run = access.hold(tx, token)
            if earlier := tx.first(_GET, run=run.pk, message=frame.message_id):
                if earlier.digest != digest:
                    raise InvalidState(f"frame {frame.message_id!r} differs; use frames.replace()")
                return
            if frame.parent_id and not tx.first(_GET, run=run.pk, message=frame.parent_id):
                raise UnknownParent(f"the run has no frame {frame.parent_id!r}; append it first")
            tx.run(_INSERT, run_pk=run.pk, digest=digest, **values)

    @retried
    def replace(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Give a message new bytes, canonical form and digest. It keeps its parent and tombstones.

        Raises:
            FrameNotFound: The run has no such message.
        """
        token, values = fence.token_of(claim), _checked(frame)
        content = {name: values[name] for name in ("raw", "canonical", "prefix_digest")}
        with self._db.write() as tx:
            _amend(tx, access.hold(tx, token), frame.message_id, values["tombstones"], content)

    @retried
    def tombstone(self, claim: ClaimRef, message_id: str, call_id: str, text: str) -> None:
        """Note text that stands in for a tool call's result. Applying it is up to you.

        Raises:
            FrameNotFound: The run has no such message.
        """
        call_id = validation.identifier(call_id, "call_id")
        token, added = fence.token_of(claim), _tombstones({call_id: text})
        message_id = validation.identifier(message_id, "message_id")
        with self._db.write() as tx:
            _amend(tx, access.hold(tx, token), message_id, added, {})

    def chain(self, run_id: str, leaf_id: str) -> list[WireFrame]:
        """The transcript that ends in a message, from its root on.

        Raises:
            RunNotFound, FrameNotFound: An id is unknown.
        """
        run_id = validation.identifier(run_id, "run_id")
        with self._db.read() as tx:
            rows = tx.all(_CHAIN, run_id=run_id, message=validation.identifier(leaf_id, "leaf_id"))
            if not rows:
                access.get(tx, run_id)
                raise _not_found(leaf_id)
        return [_record(row) for row in rows]

    def leaves(self, run_id: str) -> list[str]:
        """The ids of the messages that no other follows, the latest last.

        Raises:
            RunNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return list(tx.scalars(_LEAVES, run=access.get(tx, run_id).pk))


def _amend(
    tx: Transaction, run: AnyRow, id: str, added: dict[str, str] | None, content: dict[str, Any]
) -> None:
    frame = tx.first(_GET, run=run.pk, message=id)
    if frame is None:
        raise _not_found(id)
    tombstones = (frame.tombstones or {}) | (added or {})
    tx.run(_UPDATE, run=run.pk, message=id, tombstones=tombstones or None, **content)


def _checked(given: object) -> dict[str, Any]:
    frame = validation.instance(given, WireFrame, "frame")
    if not isinstance(frame.raw, bytes | bytearray | memoryview):
        raise InvalidInput(f"raw must be bytes, not {type(frame.raw).__name__}")
    if len(raw := bytes(frame.raw)) > MAX_RAW_BYTES:
        raise InvalidInput(f"raw is longer than {MAX_RAW_BYTES:,} bytes")
    return {
        "message_id": validation.identifier(frame.message_id, "message_id"),
        "parent_id": validation.optional_identifier(frame.parent_id, "parent_id"),
        "vendor": validation.identifier(frame.vendor, "vendor"),
        "prefix_digest": validation.optional_identifier(frame.prefix_digest, "prefix_digest"),
        "raw": raw,
        "canonical": validation.optional_document(frame.canonical, "canonical"),
        "tombstones": _tombstones(frame.tombstones) or None,
    }


def _tombstones(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InvalidInput("tombstones must map call ids to text")
    return {
        validation.identifier(call_id, "call_id"): validation.instance(text, str, "text")
        for call_id, text in given.items()
    }


def _record(row: AnyRow) -> WireFrame:
    return WireFrame(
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
