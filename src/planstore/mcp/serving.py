"""Serves one client on standard input and output, until it goes away."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from planstore.core.waiting import Wakeup
from planstore.errors import InvalidInput, PlanstoreError
from planstore.mcp.connections import ClaimConnection, WorkerConnection
from planstore.mcp.server import Server
from planstore.operations.held_claim import HeldClaim
from planstore.store import Store
from planstore.worker.keep_alive import heartbeat_interval

#: Some clients send one of these, where others close the input.
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

#: Far more than a model writes in one turn.
MAX_MESSAGE_BYTES = 4 * 2**20

_logger = logging.getLogger("planstore")


def serve_worker(
    store: Store,
    project_id: Callable[[], str],
    provider: str,
    capabilities: Sequence[str],
    max_retries: int,
) -> None:
    """Serve a client as an attached worker, whose task goes back to the queue at the end."""
    with (
        _session() as session,
        store.workers.attach(provider, capabilities=capabilities) as worker,
    ):
        session.start(Server(WorkerConnection(store, worker, project_id), max_retries))
        session.stopped.wait(None)


def serve_claim(store: Store, held: HeldClaim, max_retries: int) -> None:
    """Serve a client for somebody else's claim.

    It renews a shell's lease. A supervisor beats for itself: an idle agent must not hide its death.
    """
    lease = held.lease()
    interval = None if lease is None else heartbeat_interval(None, lease)
    with _session() as session:
        session.start(Server(ClaimConnection(store, held), max_retries))
        while True:
            if lease is not None:
                with suppress(PlanstoreError):  # The tools tell the agent what has happened.
                    held.heartbeat()
            if session.stopped.wait(interval):
                return


class _BoundedLines(io.RawIOBase):
    """Standard input. The SDK would read a line of any length into memory."""

    _line_length = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = os.read(0, len(buffer))
        first, *later = chunk.split(b"\n")
        if self._line_length + len(first) > MAX_MESSAGE_BYTES:
            raise InvalidInput(f"the client sent a message of over {MAX_MESSAGE_BYTES:,} bytes")
        self._line_length = len(later[-1]) if later else self._line_length + len(first)
        buffer[: len(chunk)] = chunk
        return len(chunk)


class _Session:
    """A server on a daemon thread, since the SDK's read of standard input cannot be cancelled."""

    def __init__(self) -> None:
        self.stopped = Wakeup()
        self.error: Exception | None = None

    def start(self, server: Server) -> None:
        """Begin to serve. `stopped` is set when that ends."""
        sys.stdin = io.TextIOWrapper(_BoundedLines())
        threading.Thread(
            target=self._serve, args=[server], name="planstore-mcp", daemon=True
        ).start()

    def _serve(self, server: Server) -> None:
        try:
            server.run("stdio")
        except* BrokenPipeError:
            _logger.debug("the client went away before it had its answer")
        except* Exception as errors:
            self.error = errors.exceptions[0]
        finally:
            self.stopped.set()


@contextmanager
def _session() -> Iterator[_Session]:
    """A signal interrupts nothing, so that a second one cannot keep a task from going back."""
    session = _Session()
    before = {each: signal.signal(each, lambda *_: session.stopped.set()) for each in _STOP_SIGNALS}
    try:
        yield session
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    if session.error:
        raise session.error
