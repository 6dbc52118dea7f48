"""Keeps a process's connections and threads' state out of the children that it forks."""

import os
import threading
import weakref
from typing import Protocol


class ForkAware(Protocol):
    """Something that a child must not go on using as it is."""

    def before_fork(self) -> None: ...

    def after_fork(self, *, in_child: bool) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_paused: list[ForkAware] = []
_lock = threading.Lock()


def watch(watched: ForkAware) -> None:
    """Tell `watched` of every fork for as long as it lives."""
    with _lock:
        _watched.add(watched)


def _before() -> None:
    _lock.acquire()
    for each in list(_watched):
        _paused.append(each)
        each.before_fork()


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
