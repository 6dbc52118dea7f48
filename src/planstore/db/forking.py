"""Keeps a process's connections out of the children that it forks."""

import os
import threading
import weakref
from typing import Protocol


class ForkAware(Protocol):
    """A backend with open connections."""

    def before_fork(self) -> None: ...

    def after_fork(self, *, in_child: bool) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_paused: list[ForkAware] = []
_lock = threading.Lock()


def watch(backend: ForkAware) -> None:
    """Tell `backend` of every fork for as long as it lives."""
    with _lock:
        _watched.add(backend)


def _before() -> None:
    _lock.acquire()
    for backend in list(_watched):
        _paused.append(backend)
        backend.before_fork()


def _after(*, in_child: bool) -> None:
    try:
        while _paused:
            _paused.pop().after_fork(in_child=in_child)
    finally:
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
