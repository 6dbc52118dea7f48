"""Takes SIGTERM and SIGHUP as Ctrl-C while a loop runs.

A service's stop then costs its tasks nothing, and a terminal that closes leaves no agent running.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

#: For each loop on the main thread, its process and how to interrupt it.
_loops: list[tuple[int, Callable[[], object]]] = []


@contextmanager
def interrupting(interrupt: Callable[[], object]) -> Iterator[None]:
    """For the block, unless this is not the main thread, or the program sees to the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _loops.append(loop := (os.getpid(), interrupt))
    try:
        _replace_handlers(signal.SIG_DFL, _handle)
        yield
    finally:
        _loops.remove(loop)
        if not _loops:
            _replace_handlers(_handle, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is old:
            signal.signal(number, new)


def _handle(number: int, _: object) -> None:
    interrupts = [interrupt for pid, interrupt in _loops if pid == os.getpid()]
    if not interrupts:  # A forked child has inherited this handler, and must still die.
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    for interrupt in interrupts:
        interrupt()
