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
        if all(pid != os.getpid() for pid, _ in _loops):
            _replace_handlers(_handle, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is old:
            signal.signal(number, new)


def _handle(*_: object) -> None:
    for pid, interrupt in _loops.copy():
        if pid == os.getpid():
            interrupt()


if hasattr(os, "register_at_fork"):  # A forked child must still die of these signals.
    os.register_at_fork(after_in_child=lambda: _replace_handlers(_handle, signal.SIG_DFL))
