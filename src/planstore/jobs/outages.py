"""Waiting for a store that is locked or out of reach."""

import random

from planstore.errors import StoreBusy, StoreUnavailable

#: The errors after which the same call may succeed.
PASSING_ERRORS = (StoreBusy, StoreUnavailable)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1


def pause(failures: int) -> float:
    """The seconds to wait after so many tries in a row have failed."""
    longest = min(_FIRST_PAUSE * 2 ** min(failures, 32), _LONGEST_PAUSE)
    return random.uniform(longest / 2, longest)
