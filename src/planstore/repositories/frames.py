"""Wire frames: a run's transcripts, as a tree in which each message is stored once."""

from collections.abc import Mapping

from planstore.core import arguments
from planstore.core.arguments import ClaimRef
from planstore.core.runs import frames, run_lookups
from planstore.core.runs.frames import FrameContent, FrameRow, Tombstones
from planstore.db.ids import digest
from planstore.errors import InvalidInput
from planstore.records import WireFrame, validation
from planstore.repositories.base import Repository, writes

MAX_RAW_BYTES = 128 * 2**20


class Frames(Repository):
    """`store.frames`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @writes
    def append(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Add a message under its parent. Appending the same frame again changes nothing.

        Raises:
            UnknownParent: Its parent is not in the run, or is the frame itself.
            InvalidState: A different frame has this `message_id`.
        """
        token, row = arguments.token(claim), _checked(frame)
        links = (row.parent_id, row.vendor, row.prefix_digest)
        its_digest = digest(*links, frame.canonical, raw=row.raw or b"")
        with self._db.write() as tx:
            frames.append(tx, token, row, its_digest)

    @writes
    def replace(self, claim: ClaimRef, frame: WireFrame) -> None:
        """Give a message new bytes, canonical form and digest. It keeps its parent and tombstones.

        Raises:
            FrameNotFound: The run has no such message.
        """
        token, row = arguments.token(claim), _checked(frame)
        content = FrameContent(
            raw=row.raw, canonical=row.canonical, prefix_digest=row.prefix_digest
        )
        with self._db.write() as tx:
            frames.amend(tx, token, row.message_id, row.tombstones, **content)

    @writes
    def tombstone(self, claim: ClaimRef, message_id: str, call_id: str, text: str) -> None:
        """Note text that stands in for a tool call's result. Applying it is up to you.

        Raises:
            FrameNotFound: The run has no such message.
        """
        call_id = validation.identifier(call_id, "call_id")
        token, added = arguments.token(claim), _tombstones({call_id: text})
        message_id = validation.identifier(message_id, "message_id")
        with self._db.write() as tx:
            frames.amend(tx, token, message_id, added)

    def chain(self, run_id: str, leaf_id: str) -> list[WireFrame]:
        """The transcript that ends in a message, from its root on.

        Raises:
            RunNotFound, FrameNotFound: An id is unknown.
        """
        run_id, leaf_id = arguments.run(run_id), validation.identifier(leaf_id, "leaf_id")
        with self._db.read() as tx:
            return frames.chain(tx, run_id, leaf_id)

    def leaves(self, run_id: str) -> list[str]:
        """The ids of the messages that no other follows, the latest last.

        Raises:
            RunNotFound: The id is unknown.
        """
        run_id = arguments.run(run_id)
        with self._db.read(snapshot=True) as tx:
            return frames.leaves.all(tx, run_lookups.get(tx, run_id).pk)


def _checked(given: object) -> FrameRow:
    frame = validation.instance(given, WireFrame, "frame")
    if not isinstance(frame.raw, bytes | bytearray | memoryview):
        raise InvalidInput(f"raw must be bytes, not {type(frame.raw).__name__}")
    if len(raw := bytes(frame.raw)) > MAX_RAW_BYTES:
        raise InvalidInput(f"raw is longer than {MAX_RAW_BYTES:,} bytes")
    return FrameRow(
        validation.identifier(frame.message_id, "message_id"),
        validation.optional_identifier(frame.parent_id, "parent_id"),
        validation.identifier(frame.vendor, "vendor"),
        raw,
        validation.optional_document(frame.canonical, "canonical"),
        validation.optional_identifier(frame.prefix_digest, "prefix_digest"),
        _tombstones(frame.tombstones) or None,
    )


def _tombstones(given: object) -> Tombstones:
    if not isinstance(given, Mapping):
        raise InvalidInput("tombstones must map call ids to text")
    return {
        validation.identifier(call_id, "call_id"): validation.instance(text, str, "text")
        for call_id, text in given.items()
    }
