"""Tries again: after a deadlock, and through an outage of the store."""

import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from planstore.db import interrupts
from planstore.db.backend import Deadlock
from planstore.db.database import Database
from planstore.db.transaction import Transaction
from planstore.errors import TRANSIENT_ERRORS

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES = 5

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1


def retrying(database: Database, write: Callable[[], T]) -> T:
    """The result of a function that opens its own transaction."""
    try:
        for retry in range(0 if database.joined else _RETRIES):
            try:
                return write()
            except Deadlock:
                time.sleep(random.uniform(0, 0.01 * 2**retry))
        return write()
    except BaseException as error:
        interrupts.close_abandoned_blocks(error)
        raise


def write_retrying(
    database: Database,
    work: Callable[Concatenate[Transaction, P], T],
    *given: P.args,
    **named: P.kwargs,
) -> T:
    """The result of a function that is given a new transaction."""

    def write() -> T:
        with database.write() as tx:
            return work(tx, *given, **named)

    return retrying(database, write)


def backoff(failures: int, first: float, longest: float) -> float:
    """A delay that doubles with each failure, with jitter to part those who failed together."""
    most = min(first * 2 ** min(failures, 32), longest)
    return random.uniform(most / 2, most)


def outage_pause(failures: int) -> float:
    """The seconds to wait after so many tries in a row have failed."""
    return backoff(failures, _FIRST_PAUSE, _LONGEST_PAUSE)


def wait_out_outage(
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
            sleep(outage_pause(next(failures)))


async def wait_out_outage_async(
    call: Callable[[], Awaitable[T]], sleep: Callable[[float], Awaitable[object]], seconds: float
) -> T:
    """`wait_out_outage`, for a coroutine. It keeps no thread while it waits."""
    deadline, failures = time.monotonic() + seconds, itertools.count()
    while True:
        try:
            return await call()
        except TRANSIENT_ERRORS:
            if time.monotonic() >= deadline:
                raise
            await sleep(outage_pause(next(failures)))
