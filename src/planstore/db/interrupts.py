"""Cleans up after an exception that came between two statements, as Ctrl-C does."""

import contextlib
import traceback


def close_abandoned_blocks(error: BaseException) -> None:
    """End the `with` blocks that were being entered or left when the error came.

    Python never calls their `__exit__`, so a transaction would stay open for as long as the
    traceback lives. Only contextlib's frames still refer to them, so clearing those ends them.
    """
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals is vars(contextlib):
            with contextlib.suppress(RuntimeError):  # The frame is still running.
                frame.clear()
