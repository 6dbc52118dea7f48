"""What a signal handler raises, such as Ctrl-C: it can come between any two statements."""

import contextlib
import traceback

_DATABASE_LAYER = ("planstore.db.", "sqlalchemy.", "psycopg.")


def is_interrupt(error: BaseException) -> bool:
    """Whether it is Ctrl-C, an exit, or the `TimeoutError` of a caller's own deadline."""
    if isinstance(error, TimeoutError):
        return error.errno is None  # The system's own timeouts have a number.
    return isinstance(error, KeyboardInterrupt | SystemExit)


def raise_if_interrupt(error: BaseException) -> None:
    """Call this first on catching `OSError`, since `TimeoutError` is one."""
    if is_interrupt(error):
        raise error


def close_abandoned_blocks(error: BaseException) -> None:
    """End the `with` blocks that were being entered or left when the error came.

    Python never calls their `__exit__`, so a transaction would stay open for as long as the
    traceback lives. Only contextlib's frames still refer to them, so clearing those ends them.
    After an interrupt, the database layer's frames may hold a connection in the same way.
    """
    holders = _DATABASE_LAYER if is_interrupt(error) else ()
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = str(frame.f_globals.get("__name__"))
        if module == "contextlib" or module.startswith(holders):
            with contextlib.suppress(RuntimeError):  # The frame is still running.
                frame.clear()
