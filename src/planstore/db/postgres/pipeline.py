"""A psycopg connection that sends several statements in one round trip, which is called a flight.

psycopg's own pipeline writes each statement to the socket as it comes. A process that is stopped
between two of them keeps its locks for ever, since the server starts its idle timeout only at the
Sync that ends a flight. So this uses libpq's pipeline directly, and writes a flight at once.
That holds for a flight of up to 8 kB. libpq writes a larger one in pieces, unasked.
"""

import functools
import itertools
import re
import selectors
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult

_PLACEHOLDER = re.compile(r"%\((\w+)\)s|%%")
#: The errors for a prepared statement that is gone, or whose columns have changed their types.
_STALE_STATEMENT = ("26000", "0A000")
_CANCEL_TIMEOUT = 5
#: The seconds for which the server may keep a plan. One made for a small table reads all of it.
PLAN_LIFETIME = 5
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

#: A statement's text, and the types of its parameters.
_Signature = tuple[bytes, tuple[int, ...]]


@dataclass(slots=True)
class Request:
    """A statement in a flight, and once that is back, its result."""

    sql: str
    parameters: Mapping[str, Any]
    may_prepare: bool = True
    rows: Sequence[Sequence[Any]] = ()
    column_types: tuple[int, ...] = ()
    count: int = 0


class PipelinedConnection(psycopg.Connection[Any]):
    """Collects requests in `flight`. They leave with `send_flight`, or with the commit."""

    #: As in psycopg, but for flights. It hides psycopg's own, which stays off: once psycopg has
    #: prepared a statement, it deallocates all at each rollback, and ours would go too.
    prepare_threshold: int | None = 5

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        psycopg.Connection.prepare_threshold.fset(self, None)  # type: ignore[attr-defined]
        self.flight: list[Request] = []
        self._transformer = Transformer(self)
        self._uses: Counter[_Signature] = Counter()
        self._prepared_names: dict[_Signature, bytes] = {}
        self._statement_numbers = itertools.count()
        self._plans_expire_at = time.monotonic() + PLAN_LIFETIME

    @property
    def is_idle(self) -> bool:
        """Whether no transaction has begun, on the server or in the flight."""
        return not self.flight and self.pgconn.transaction_status == pq.TransactionStatus.IDLE

    def send_flight(self, *, in_transaction: bool = True) -> None:
        """Run the flight, and raise its first error. It begins a transaction if need be."""
        requests, self.flight = self.flight, []
        if not requests:
            return
        if self._prepared_names and time.monotonic() > self._plans_expire_at:
            self._plans_expire_at = time.monotonic() + PLAN_LIFETIME
            requests.insert(0, Request("DISCARD PLANS", {}, may_prepare=False))
        if in_transaction and self.is_idle:
            level = self.isolation_level or psycopg.IsolationLevel.READ_COMMITTED
            requests.insert(0, Request(f"BEGIN ISOLATION LEVEL {level.name.replace('_', ' ')}", {}))
        with self.lock:
            self._run(requests)

    def commit(self) -> None:
        if not self.flight:
            return super().commit()
        self.flight.append(Request("COMMIT", {}))
        try:
            return self.send_flight()
        except psycopg.Error:
            self.rollback()  # The server has passed over the COMMIT.
            raise

    def rollback(self) -> None:
        self.flight = []
        if not self.closed:  # An error here would hide the one that closed the connection.
            super().rollback()

    def forget_prepared_statements(self) -> None:
        """Prepare each anew, since the server has dropped them or can no longer run them."""
        self._prepared_names.clear()

    def _run(self, requests: list[Request]) -> None:
        bound = [self._bind(request) for request in requests]  # A bad value sends nothing.
        try:
            self.pgconn.enter_pipeline_mode()
            awaited: list[Request | _Signature] = []
            for request, (signature, values, formats) in zip(requests, bound, strict=True):
                awaited += self._write(request, signature, values, formats)
            self.pgconn.pipeline_sync()
            results = self._read_until_sync()
            self.pgconn.exit_pipeline_mode()
        except BaseException as error:
            self._abandon(cancel=not isinstance(error, psycopg.Error))
            raise
        self._take_results(awaited, results)

    def _bind(self, request: Request) -> tuple[_Signature, Sequence[Any], Sequence[pq.Format]]:
        sql, names = _numbered(request.sql, self._transformer.encoding)
        given = [request.parameters[name] for name in names]
        values = self._transformer.dump_sequence(given, [PyFormat.AUTO] * len(given))
        return (sql, self._transformer.types or ()), values, self._transformer.formats or []

    def _write(
        self,
        request: Request,
        signature: _Signature,
        values: Sequence[Any],
        formats: Sequence[pq.Format],
    ) -> list[Request | _Signature]:
        """Put a request in libpq's buffer. Returns what each of the results to come belongs to."""
        sql, types = signature
        awaited: list[Request | _Signature] = [request]
        # Binary results are the same in any DateStyle.
        if not self._is_worth_preparing(request, signature):
            self.pgconn.send_query_params(sql, values, types, formats, pq.Format.BINARY)
            return awaited
        if signature not in self._prepared_names:
            self._prepared_names[signature] = b"planstore_%d" % next(self._statement_numbers)
            self.pgconn.send_prepare(self._prepared_names[signature], sql, types)
            awaited.insert(0, signature)
        self.pgconn.send_query_prepared(
            self._prepared_names[signature], values, formats, pq.Format.BINARY
        )
        return awaited

    def _is_worth_preparing(self, request: Request, signature: _Signature) -> bool:
        if self.prepare_threshold is None or not request.may_prepare:
            return False
        self._uses[signature] += 1
        return self._uses[signature] > self.prepare_threshold

    def _read_until_sync(self) -> list[PGresult]:
        pgconn = self.pgconn
        while pgconn.flush():
            # The server may not read on until we have read what it is writing.
            is_ready(pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            pgconn.consume_input()
        results: list[PGresult] = []
        try:
            while (result := self._next_result()).status != pq.ExecStatus.PIPELINE_SYNC:
                results.append(result)
        except psycopg.OperationalError:
            self._raise_first_error(results)  # It says why the server has hung up.
            raise
        return results

    def _next_result(self) -> PGresult:
        pgconn = self.pgconn
        while True:
            while pgconn.is_busy():
                is_ready(pgconn.socket, selectors.EVENT_READ)
                pgconn.consume_input()
            if (result := pgconn.get_result()) is not None:  # None follows each request's result.
                return result
            if pgconn.status == pq.ConnStatus.BAD:
                raise psycopg.OperationalError("the connection is lost")

    def _take_results(self, awaited: list[Request | _Signature], results: list[PGresult]) -> None:
        for each, result in zip(awaited, results, strict=True):
            if not isinstance(each, Request):
                if result.status != pq.ExecStatus.COMMAND_OK:
                    del self._prepared_names[each]
            elif result.ntuples:
                self._transformer.set_pgresult(result)
                each.rows = self._transformer.load_rows(0, result.ntuples, tuple)
                each.column_types = tuple(map(result.ftype, range(result.nfields)))
                each.count = result.ntuples
            else:
                each.count = result.command_tuples or 0
        self._transformer.set_pgresult(None)
        self._raise_first_error(results)

    def _raise_first_error(self, results: list[PGresult]) -> None:
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                error = psycopg.errors.error_from_result(result, self._transformer.encoding)
                if error.sqlstate in _STALE_STATEMENT:
                    self.forget_prepared_statements()
                raise error

    def _abandon(self, *, cancel: bool) -> None:
        """Close in mid-flight. Unless it is cancelled, a statement goes on waiting for its lock."""
        try:
            if cancel:
                with suppress(psycopg.Error):
                    self.cancel_safe(timeout=_CANCEL_TIMEOUT)
        finally:
            self.close()


def is_ready(socket: int, events: int, timeout: float | None = None) -> bool:
    """Wait until the socket can be read or written, as `events` says. False on a timeout."""
    with _Selector() as selector:
        selector.register(socket, events)
        return bool(selector.select(timeout))


@functools.lru_cache(maxsize=1024)
def _numbered(sql: str, encoding: str) -> tuple[bytes, list[str]]:
    """The statement with `$1` for `%(name)s`, and the names in the order of their numbers."""
    numbers: dict[str, int] = {}

    def replace(match: re.Match[str]) -> str:
        return f"${numbers.setdefault(match[1], len(numbers) + 1)}" if match[1] else "%"

    return _PLACEHOLDER.sub(replace, sql).encode(encoding), list(numbers)
