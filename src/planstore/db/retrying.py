"""Runs a write again if the database rolled it back to end a deadlock."""

import random
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from planstore.db import interrupts
from planstore.db.backend import Deadlock
from planstore.db.database import Database
from planstore.db.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES = 5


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
