"""An attempt's log, of which the start and the end are kept."""

from typing import NamedTuple

from sqlalchemy import Executable, delete, func, select

from planstore.db.sql import constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import Claim, LogChunk

#: In characters. With the chunk that reaches past the start, a log has 500,000 at the most.
KEPT_START, KEPT_END, _CHUNK = 100_000, 390_000, 10_000

# What a terminal acts on or a database cannot store, and the marks that reorder text.
_UNSAFE = (
    *range(0x09),
    *range(0x0B, 0x20),
    *range(0x7F, 0xA0),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
)
_ESCAPES = {code: chr(code).encode("unicode_escape").decode() for code in _UNSAFE}


class Excerpt:
    """The start and the end of a text that comes in pieces, in bounded memory."""

    def __init__(self, start: int = KEPT_START, end: int = KEPT_END) -> None:
        self._room_in_start, self._kept_end = start, end
        self._start: list[str] = []
        self._end: list[str] = []
        self._length_of_end = self._left_out = 0

    def __bool__(self) -> bool:
        return bool(self._start or self._end)

    def __str__(self) -> str:
        start, left_out, end = self.parts()
        return start + _gap(left_out) + end

    def add(self, text: str) -> None:
        """Append a piece."""
        if start := text[: self._room_in_start]:
            self._start.append(start)
            self._room_in_start -= len(start)
        if rest := text[len(start) :]:
            self._end.append(rest)
            self._length_of_end += len(rest)
        if self._length_of_end > 2 * self._kept_end:
            self._trim()

    def extend(self, later: "Excerpt") -> None:
        """Append all that another excerpt of the same size stands for."""
        start, left_out, end = later.parts()
        self.add(start)
        self._left_out += left_out
        self.add(end)

    def parts(self) -> tuple[str, int, str]:
        """The start, how many characters are left out after it, and the end."""
        self._trim()
        return "".join(self._start), self._left_out, "".join(self._end)

    def _trim(self) -> None:
        end = "".join(self._end)[-self._kept_end :]
        self._left_out += self._length_of_end - len(end)
        self._end, self._length_of_end = [end] if end else [], len(end)


class _Chunk(NamedTuple):
    start: int
    text: str


@query(_Chunk)
def _chunks(task_pk: int, attempt: int) -> Executable:
    claim = select(Claim.pk).where(Claim.task_pk == task_pk, Claim.attempt == attempt)
    chunks = select(*columns_of(_Chunk, LogChunk))
    return chunks.where(LogChunk.claim_pk == claim.scalar_subquery()).order_by(LogChunk.start)


@query(int)
def _length(claim_pk: int) -> Executable:
    ends = select(LogChunk.start + func.length(LogChunk.text)).where(LogChunk.claim_pk == claim_pk)
    return ends.order_by(LogChunk.start.desc()).limit(constant(1))


@command
def _delete_middle(claim_pk: int, before: int) -> Executable:
    in_middle = (LogChunk.start >= constant(KEPT_START)) & (LogChunk.start < before)
    return delete(LogChunk).where(LogChunk.claim_pk == claim_pk, in_middle)


def append(tx: Transaction, claim_pk: int, start: str, left_out: int = 0, end: str = "") -> None:
    """Add masked text, or an excerpt's parts, to the log of a locked claim, live or not."""
    length, chunks = _length.first(tx, claim_pk) or 0, []
    for skipped, text in ((0, start.translate(_ESCAPES)), (left_out, end.translate(_ESCAPES))):
        length += skipped
        chunks += [_Chunk(length + i, text[i : i + _CHUNK]) for i in range(0, len(text), _CHUNK)]
        length += len(text)
    end_begins = length - KEPT_END
    if end_begins > KEPT_START:
        _delete_middle(tx, claim_pk, end_begins)
    kept = (chunk for chunk in chunks if not KEPT_START <= chunk.start < end_begins)
    tx.insert(LogChunk, (chunk._asdict() | {"claim_pk": claim_pk} for chunk in kept))


def read(tx: Transaction, task_pk: int, attempt: int) -> str:
    """An attempt's log, with a line in place of what is left out."""
    pieces, length = [], 0
    for start, text in _chunks.all(tx, task_pk, attempt):
        pieces += [_gap(start - length), text]
        length = start + len(text)
    return "".join(pieces)


def as_read(text: str) -> str:
    """Text as it would be, had it been stored as a log."""
    excerpt = Excerpt()
    excerpt.add(text.translate(_ESCAPES))
    return str(excerpt)


def _gap(characters: int) -> str:
    return f"\n[… {characters:,} characters left out …]\n" if characters else ""
