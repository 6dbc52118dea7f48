"""The transcripts of agents' SDKs: named lists of JSON entries, each a chain of a run's frames."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import Executable, delete, insert, select, update

from planstore.core.claims import fence, logs
from planstore.core.claims.fence import ClaimRow
from planstore.core.masking import TOKEN_VARIABLE, Masks
from planstore.core.runs import conversations, frames, run_lookups
from planstore.core.runs.frames import FrameRow
from planstore.db.ids import digest
from planstore.db.sql import among
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState
from planstore.models import Run, Transcript
from planstore.records.validation import EncodedJson


class Conversation(NamedTuple):
    """An SDK's name for a transcript and those of its subagents."""

    vendor: str
    id: str
    scope: str = ""


class Entry(NamedTuple):
    """What to append. Within a transcript, one `key` is one entry. None means that it has no id."""

    key: str | None
    json: EncodedJson


class TranscriptRow(NamedTuple):
    """A transcript as it is stored."""

    pk: int
    run_pk: int
    conversation_id: str
    scope: str
    subpath: str
    attempt: int
    leaf_id: str | None
    has_messages: bool
    batch_digest: str | None
    updated_at: datetime


class _Changes(TypedDict, total=False):
    run_pk: int
    vendor: str
    conversation_id: str
    scope: str
    subpath: str
    attempt: int
    leaf_id: str | None
    has_messages: bool
    batch_digest: str | None
    updated_at: datetime


_COLUMNS = columns_of(TranscriptRow, Transcript)
_OLDEST_FIRST = select(*_COLUMNS).order_by(Transcript.attempt, Transcript.updated_at, Transcript.pk)


@query(TranscriptRow)
def _of_run(run_pk: int, vendor: str) -> Executable:
    return _OLDEST_FIRST.where(Transcript.run_pk == run_pk, Transcript.vendor == vendor)


@query(TranscriptRow)
def _with_id(run_pk: int, vendor: str, conversation_id: str) -> Executable:
    of_run = _OLDEST_FIRST.where(Transcript.run_pk == run_pk, Transcript.vendor == vendor)
    return of_run.where(Transcript.conversation_id == conversation_id)


@query(TranscriptRow)
def _last_written_by(task_pk: int, attempt: int) -> Executable:
    runs = select(Run.pk).where(Run.task_pk == task_pk)
    return _OLDEST_FIRST.where(among(Transcript.run_pk, runs), Transcript.attempt == attempt)


@query(TranscriptRow)
def _insert(**values: Unpack[_Changes]) -> Executable:
    return insert(Transcript).returning(*_COLUMNS)


@command
def _update(pks: Collection[int], **changes: Unpack[_Changes]) -> Executable:
    return update(Transcript).where(among(Transcript.pk, pks))


@command
def _delete(pk: int) -> Executable:
    return delete(Transcript).where(Transcript.pk == pk)


def of_claim(tx: Transaction, token: str, vendor: str) -> list[TranscriptRow]:
    """The transcripts in a claim's run, the last written last. The claim may have ended."""
    _, run_pk = _claim_and_run(tx, token)
    return [] if run_pk is None else _of_run.all(tx, run_pk, vendor)


def in_scope(tx: Transaction, token: str, vendor: str, scope: str) -> list[TranscriptRow]:
    """Those of `of_claim` that the claim finds under a scope."""
    attempt, by_id = fence.find(tx, token).attempt, dict[str, list[TranscriptRow]]()
    for row in of_claim(tx, token, vendor):
        by_id.setdefault(row.conversation_id, []).append(row)
    return [row for rows in by_id.values() for row in _choose_scope(rows, scope, attempt)]


def find(tx: Transaction, token: str, conversation: Conversation) -> dict[str, TranscriptRow]:
    """A conversation's transcripts by subpath. The claim may have ended."""
    claim, run_pk = _claim_and_run(tx, token)
    return {} if run_pk is None else _find(tx, claim, run_pk, conversation)


def load(
    tx: Transaction, token: str, conversation: Conversation, subpath: str, limit: int | None = None
) -> list[Any]:
    """A transcript's entries, or the last `limit` of them."""
    row = find(tx, token, conversation).get(subpath)
    return [_entry(frame) for frame in _frames(tx, row, limit)] if row else []


def append(
    tx: Transaction, token: str, conversation: Conversation, subpath: str, entries: Sequence[Entry]
) -> ClaimRow:
    """Add the entries that the transcript lacks, to the log too. Returns the locked claim."""
    claim, run_pk, found = _enter(tx, token, conversation)
    if not entries:
        return claim
    row = found.get(subpath) or _insert.one(
        tx,
        run_pk=run_pk,
        vendor=conversation.vendor,
        conversation_id=conversation.id,
        scope=conversation.scope,
        subpath=subpath,
        attempt=claim.attempt,
        has_messages=False,
        updated_at=tx.now,
    )
    batch_digest = digest(*(entry.key or entry.json for entry in entries))
    if batch_digest == row.batch_digest:
        return claim
    ids = [f"transcript-{row.pk}/{digest(key)}" for key in _keys(entries, row.leaf_id)]
    raw = [entry.json.encode() for entry in entries]
    new = frames.extend(tx, run_pk, conversation.vendor, row.leaf_id, zip(ids, raw, strict=True))
    if text := _as_text(row, new.values(), Masks({TOKEN_VARIABLE: token})):
        logs.append(tx, claim.pk, text)
    _update(
        tx,
        [row.pk],
        attempt=claim.attempt,
        leaf_id=next(reversed(new), row.leaf_id),
        # Claude Code's first entries are notes on the session, which have no id.
        has_messages=row.has_messages or any(entry.key for entry in entries),
        batch_digest=batch_digest,
        updated_at=tx.now,
    )
    return claim


def pop(tx: Transaction, token: str, conversation: Conversation) -> Any:
    """Remove the last entry of a conversation's own transcript, and return it, or None."""
    _, _, found = _enter(tx, token, conversation)
    if not (row := found.get("")) or not (last := _frames(tx, row, 1)):
        return None
    frames.remove(tx, row.run_pk, last)
    _update(tx, [row.pk], leaf_id=last[0].parent_id, batch_digest=None, updated_at=tx.now)
    return _entry(last[0])


def remove(tx: Transaction, token: str, conversation: Conversation, subpath: str = "") -> None:
    """Remove one subagent's transcript or, with no subpath, the whole conversation."""
    _, _, found = _enter(tx, token, conversation)
    for row in found.values():
        if subpath in ("", row.subpath):
            frames.remove(tx, row.run_pk, _frames(tx, row, None))
            _delete(tx, row.pk)


def as_log(tx: Transaction, task_pk: int, attempt: int) -> str:
    """For an attempt that has no log: the conversations to which it was the last to add."""
    rows, masks = _last_written_by.all(tx, task_pk, attempt), Masks()
    texts = (_as_text(row, (each.raw for each in _frames(tx, row, None)), masks) for row in rows)
    return logs.as_read("".join(texts))


def _as_text(row: TranscriptRow, entries: Iterable[bytes | None], masks: Masks) -> str:
    return "".join(
        conversations.of_entry(masks.apply(json.loads(raw)), by_subagent=bool(row.subpath))
        for raw in entries
        if raw
    )


def _claim_and_run(tx: Transaction, token: str) -> tuple[ClaimRow, int | None]:
    claim = fence.find(tx, token)
    return claim, run_lookups.run_of_attempt.first(tx, claim.task_pk, claim.attempt)


def _enter(
    tx: Transaction, token: str, conversation: Conversation
) -> tuple[ClaimRow, int, dict[str, TranscriptRow]]:
    """Pass the fence. A conversation that goes on under a new scope is moved there."""
    claim = fence.enter(tx, token)
    run = run_lookups.require_live(tx, claim)
    found = _find(tx, claim, run.pk, conversation)
    if moved := [row.pk for row in found.values() if row.scope != conversation.scope]:
        _update(tx, moved, scope=conversation.scope)
    return claim, run.pk, found


def _find(
    tx: Transaction, claim: ClaimRow, run_pk: int, conversation: Conversation
) -> dict[str, TranscriptRow]:
    rows = _with_id.all(tx, run_pk, conversation.vendor, conversation.id)
    return {row.subpath: row for row in _choose_scope(rows, conversation.scope, claim.attempt)}


def _choose_scope(rows: list[TranscriptRow], scope: str, attempt: int) -> list[TranscriptRow]:
    """Of the rows with one id, those in the scope, or else in one that only others have written.

    Each attempt may work in another folder, and so have another scope for the same conversation.
    """
    if same := [row for row in rows if row.scope == scope]:
        return same
    own_scopes = {row.scope for row in rows if row.attempt == attempt}
    inherited = [row for row in rows if row.scope not in own_scopes]
    return [row for row in inherited if row.scope == inherited[-1].scope]


def _keys(entries: Sequence[Entry], leaf_id: str | None) -> list[object]:
    """What tells each entry from all others in its transcript.

    Equal entries with no id do recur, so such an entry is known by its place: beside the batch's
    first entry that has an id, or if there is none, after the transcript's present end.
    """
    with_id = ((index, entry.key) for index, entry in enumerate(entries) if entry.key)
    start, neighbour = next(with_id, (0, leaf_id))
    return [
        entry.key or (neighbour, index - start, entry.json) for index, entry in enumerate(entries)
    ]


def _frames(tx: Transaction, row: TranscriptRow, limit: int | None) -> list[FrameRow]:
    return frames.ending_in(tx, row.run_pk, row.leaf_id, limit) if row.leaf_id else []


def _entry(frame: FrameRow) -> Any:
    if frame.raw is None:
        raise InvalidState("the run has been compacted, so its transcript is gone")
    return json.loads(frame.raw)
