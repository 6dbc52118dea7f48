"""Reads a Ralph file of any version, leaving it and its folder as they were."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from planstore.db import files
from planstore.db.schema import has_ralph_tables
from planstore.db.sqlite.driver import (
    LOCK_WAIT_SLICE,
    copy_pages,
    is_busy,
    take_read_lock,
    wait_for_lock,
)
from planstore.errors import SchemaError, StoreBusy
from planstore.records import validation

VERSIONS = range(1, 6)
#: Stands in for a time that cannot be read.
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)

#: The columns that are imported. One that an older version lacks is read as None.
IMPORTED_COLUMNS = {
    "projects": "id display_name created_at updated_at last_seen_at",
    "project_identifiers": "project_id kind value added_at",
    "project_config": "project_id key value updated_at",
    "plans": "id project_id slug title status source_markdown created_at updated_at "
    "last_session_at tags_json",
    "tasks": "id plan_id description status parallel_group sequence_ordinal acceptance_json "
    "claimed_by_session claimed_by_worker_id retry_count reclaim_count parent_task_id "
    "created_at updated_at",
    "task_deps": "plan_id task_id depends_on",
    "task_metadata": "plan_id task_id blocked_reason assigned_provider metadata_json",
    "task_output_reservations": "plan_id task_id path",
    "sessions": "id role pid pid_start_time host started_at last_heartbeat",
    "workers": "id session_id provider model native_fanout subprocess_pid subprocess_start_time "
    "current_plan_id current_task_id started_at last_heartbeat status",
    "events": "id project_id plan_id task_id kind stream actor payload_json occurred_at",
    "a2a_messages": "id worker_id plan_id task_id role content_json occurred_at",
    "spend": "id project_id worker_id provider model input_tokens output_tokens cached_tokens "
    "cost_usd occurred_at",
}
#: Only what routing needs is read from these, so they count as left behind.
_PARTLY_IMPORTED = {"assigned_provider", "metadata_json"}

_LOCK_TIMEOUT = 2  # Seconds. Ralph's own transactions are far shorter.
_OPTIONAL_TIMES = ("last_seen_at", "last_session_at")
_NEVER_NULL = ("kind", "key", "provider", "role", "slug", "title")

Row = dict[str, Any]


class Source:
    """A private snapshot of the file."""

    def __init__(
        self, snapshot: sqlite3.Connection, on_progress: Callable[[int, int], object] | None
    ) -> None:
        self._db, self._on_progress = snapshot, on_progress
        self.version: int = self._scalar("PRAGMA user_version")
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        columns = "SELECT name FROM pragma_table_info(?)"
        self.tables = {
            table: [name for (name,) in snapshot.execute(columns, (table,))]
            for (table,) in snapshot.execute(names).fetchall()
        }
        self._done = 0
        self._total = sum(
            self._count(table, "*") for table in IMPORTED_COLUMNS.keys() & self.tables.keys()
        )

    def rows(self, table: str) -> Iterator[Row]:
        """A table's rows in the order they were written, with times read and "" as None."""
        if table not in self.tables:
            return
        names = IMPORTED_COLUMNS[table].split()
        columns = ", ".join(name if name in self.tables[table] else "NULL" for name in names)
        for values in self._db.execute(f"SELECT {columns} FROM {table} ORDER BY rowid"):
            yield {name: _value(name, value) for name, value in zip(names, values, strict=True)}
            self._done += 1
            if self._on_progress and (self._done % 1000 == 0 or self._done == self._total):
                self._on_progress(self._done, self._total)

    def last_event_id(self) -> int:
        """The highest event id that was ever given out."""
        highest: int = self._scalar("SELECT max(id) FROM events") or 0
        if not self._scalar("SELECT count(*) FROM sqlite_master WHERE name = 'sqlite_sequence'"):
            return highest
        # The counter also knows of events that were deleted.
        counter = self._scalar("SELECT max(seq) FROM sqlite_sequence WHERE name = 'events'")
        return max(highest, counter or 0)

    def left_behind(self) -> dict[str, int]:
        """For each table or column that is not imported, how many rows or values it has."""
        found = {}
        for table, columns in self.tables.items():
            if table not in IMPORTED_COLUMNS:
                found[table] = self._count(table, "*")
                continue
            imported = set(IMPORTED_COLUMNS[table].split()) - _PARTLY_IMPORTED
            for column in (name for name in columns if name not in imported):
                found[f"{table}.{column}"] = self._count(table, _quoted(column))
        return found

    def _count(self, table: str, what: str) -> int:
        return int(self._scalar(f"SELECT count({what}) FROM {_quoted(table)}"))

    def _scalar(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]


@contextmanager
def open_source(path: object, on_progress: Callable[[int, int], object] | None) -> Iterator[Source]:
    """The file as it is at one moment, with the rows that are still in its WAL."""
    file = files.existing_file(path, "give the path of Ralph's database")
    with closing(sqlite3.connect("")) as snapshot:  # A temporary file that SQLite removes.
        snapshot.text_factory = lambda text: text.decode(errors="replace")
        try:
            _copy(file, snapshot)
            source = Source(snapshot, on_progress)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if is_busy(error):
                raise StoreBusy(f"{file} is locked; stop Ralph, then try again") from None
            raise SchemaError(f"cannot read {file} as a Ralph database: {error}") from None
        if not has_ralph_tables(source.tables):
            raise SchemaError(f"{file} is not a Ralph database; check the path")
        if source.version not in VERSIONS:
            raise SchemaError(f"{file} has user_version {source.version}; 1 to 5 can be imported")
        yield source


def parse_json(text: object, otherwise: Callable[[str], Any] = str) -> Any:
    """A JSON column's value. Ralph does not check these, so some hold plain text."""
    if text is None:
        return None
    try:
        value = json.loads(str(text))
        validation.document(value, "it")
    except (ValueError, RecursionError):
        return otherwise(str(text))
    return value


def _copy(file: Path, snapshot: sqlite3.Connection) -> None:
    def state() -> tuple[int, bool]:
        return file.stat().st_mtime_ns, files.has_journal(file)

    def read(options: str) -> None:
        uri = f"{file.as_uri()}?{options}"
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SLICE)) as original:
            original.execute("BEGIN")
            wait_for_lock(lambda: take_read_lock(original), _LOCK_TIMEOUT)
            copy_pages(original, snapshot)

    # A plain reader would leave WAL files beside an idle database, and fail in a read-only folder.
    before = state()
    _, in_use = before
    if not in_use:
        read("immutable=1")
    if in_use or state() != before:  # Ralph may have started during the unlocked read.
        read("mode=ro")


def _value(name: str, value: object) -> object:
    if name.endswith("_at") or name == "last_heartbeat":
        return None if not value and name in _OPTIONAL_TIMES else _time(str(value))
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not isinstance(value, str):
        return value
    return validation.storable(value) if value or name in _NEVER_NULL else None


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        return max(time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC), LONG_AGO)
    except (ValueError, OverflowError):
        return LONG_AGO


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
