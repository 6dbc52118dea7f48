"""Serves one client on standard input and output, until it goes away."""

import io
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from planstore import InvalidInput
from planstore.mcp.connections import Connection
from planstore.mcp.server import Server

#: Some clients send one of these, where others close the input.
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

#: Far more than a model writes in one turn.
MAX_MESSAGE_BYTES = 4 * 2**20

_SECONDS_FOR_GREETING = 0.2
#: A signal that the system gives to another thread does not wake the main one, which handles it.
_LONGEST_SLEEP = 0.2

_logger = logging.getLogger("planstore")


def serve(connect: Callable[[], Connection], max_retries: int | None) -> None:
    """Serve a client. A worker's task goes back to the queue at the end, and a given claim stays.

    It takes the input and the signals for the rest of the process's life. A signal interrupts
    nothing, so that a second one cannot keep a task from going back, or the store from closing.
    """
    session = _Session()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: session.end())
    connected: Future[Connection] = Future()

    def connection() -> Connection:
        session.wake()
        return connected.result()

    session.start(Server(connection, max_retries))
    # Importing the store takes longer than a client's greeting, so that is answered first.
    session.sleep(_SECONDS_FOR_GREETING)
    try:
        with (found := connect()).kept_alive():
            connected.set_result(found)
            while not session.is_over:
                session.sleep(_LONGEST_SLEEP)
    except Exception as error:
        if not connected.done():
            connected.set_exception(error)
        raise
    if session.error:
        raise session.error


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
        self.is_over = False
        self.error: Exception | None = None
        #: Not an `Event`, whose `set` can deadlock in a signal handler.
        self._wakings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def sleep(self, seconds: float) -> None:
        """Wait for so long, or until `wake`."""
        with suppress(queue.Empty):
            self._wakings.get(timeout=seconds)

    def wake(self) -> None:
        """End the `sleep` that is under way, or else the next."""
        self._wakings.put(None)

    def end(self) -> None:
        """Have `is_over` be true."""
        self.is_over = True
        self.wake()

    def start(self, server: Server) -> None:
        """Begin to serve. `is_over` turns true when that ends."""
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
            self.end()
