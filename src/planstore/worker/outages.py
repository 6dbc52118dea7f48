"""Waiting for a store that is locked or out of reach."""

import itertools
import math
import time
from collections.abc import Callable
from typing import TypeVar

from planstore.core import backoff
from planstore.errors import TRANSIENT_ERRORS

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1


def pause(failures: int) -> float:
    """The seconds to wait after so many tries in a row have failed."""
    return backoff.seconds(failures, _FIRST_PAUSE, _LONGEST_PAUSE)


def wait_out(
    call: Callable[[], T], seconds: float = math.inf, sleep: Callable[[float], None] = time.sleep
) -> T:
    """The result of a call that is safe to repeat, tried for so long or until `sleep` raises."""
    deadline, failures = time.monotonic() + seconds, itertools.count()
    while True:
        try:
            return call()
        except TRANSIENT_ERRORS:
            if time.monotonic() >= deadline:
                raise
            sleep(pause(next(failures)))
