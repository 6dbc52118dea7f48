"""Waiting for another process, by looking again and again with nothing held in between."""

import time
from collections.abc import Iterator

#: A look is one indexed read, so this can be short.
POLL_INTERVAL = 0.025


def looks(seconds: float) -> Iterator[None]:
    """Yield at once, then after each short sleep, and a last time when the time is up."""
    deadline = time.monotonic() + seconds
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, POLL_INTERVAL))
        yield
