"""How other threads, and signal handlers, wake a thread that waits."""

import queue


class Wakeup:
    """Like `threading.Event`, whose `set` can deadlock in a signal handler. One thread may wait."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        """End the wait that is under way, or else the next."""
        self._calls.put(None)

    def wait(self, timeout: float | None) -> bool:
        """False if the time ran out. With None, it never does."""
        try:
            self._calls.get(timeout=timeout)
        except queue.Empty:
            return False
        return True

    def clear(self) -> None:
        """Forget the calls of `set` so far."""
        while not self._calls.empty():
            self._calls.get()
