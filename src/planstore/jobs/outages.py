"""Waiting for a store that is locked or out of reach."""

from planstore.core import backoff
from planstore.errors import StoreBusy, StoreUnavailable

#: The errors after which the same call may succeed.
PASSING_ERRORS = (StoreBusy, StoreUnavailable)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1


def pause(failures: int) -> float:
    """The seconds to wait after so many tries in a row have failed."""
    return backoff.seconds(failures, _FIRST_PAUSE, _LONGEST_PAUSE)
