"""Takes SIGTERM as Ctrl-C while a loop runs, so that a service's stop costs its tasks nothing."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: For each loop on the main thread, its process and how to interrupt it.
_loops: list[tuple[int, Callable[[], object]]] = []


@contextmanager
def interrupting(interrupt: Callable[[], object]) -> Iterator[None]:
    """For the block, unless this is not the main thread, or the program sees to the signal."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, _handle):
        yield
        return
    _loops.append(loop := (os.getpid(), interrupt))
    try:
        signal.signal(signal.SIGTERM, _handle)
        yield
    finally:
        _loops.remove(loop)
        if not _loops and signal.getsignal(signal.SIGTERM) is _handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _handle(*_: object) -> None:
    interrupts = [interrupt for pid, interrupt in _loops if pid == os.getpid()]
    if not interrupts:  # A forked child has inherited this handler, and must still die.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
    for interrupt in interrupts:
        interrupt()
