"""The checked arguments of `worker.run`."""

import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from planstore.core import arguments
from planstore.core.arguments import PlanRef, ProjectRef
from planstore.core.claims.request import ClaimScope, Request
from planstore.core.claims.retries import RetryPolicy
from planstore.core.spend.amounts import Amounts
from planstore.errors import InvalidInput
from planstore.records import validation
from planstore.records.validation import Amount, Duration

MAX_CONCURRENCY = 10_000


class Until(StrEnum):
    """When a loop ends by itself."""

    FINISHED = "finished"
    IDLE = "idle"
    STOPPED = "stopped"


class Options(NamedTuple):
    """What a loop claims, how much at once, and for how long it goes on."""

    scope: ClaimScope
    concurrency: int
    #: It has a permit for each job that this loop and others may run together.
    semaphore: threading.Semaphore | None
    retry_policy: RetryPolicy
    time_limit: timedelta | None
    reservation: Amounts
    until: Until
    in_order: bool
    #: The folder whose project is to narrow the scope, if it has one.
    folder: str | None

    def request(self, worker_id: str, limit: int, *, has_jobs: bool) -> Request:
        """What to ask of the queue."""
        limits = (self.reservation, limit, self.time_limit, self.retry_policy)
        return Request(worker_id, self.scope, *limits, has_jobs=has_jobs, in_order=self.in_order)


def check_handler(handler: Callable[..., object]) -> None:
    """Refuse at once what would fail every task."""
    validation.function(handler, "handler")
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(handler, follow_wrapped=False).bind("job")
    except TypeError:
        raise InvalidInput("handler must take one argument, the job") from None


def checked_options(
    *,
    plan_id: PlanRef | None,
    project_id: ProjectRef | None,
    all_projects: bool,
    concurrency: int | threading.Semaphore,
    max_retries: int,
    retry_in: Duration | None,
    resume: bool,
    time_limit: Duration | None,
    reserve_usd: Amount | None,
    reserve_tokens: int | None,
    until: str,
    in_order: bool,
) -> Options:
    """The arguments of `run`, or `InvalidInput`."""
    scope, folder = arguments.scope(project_id, plan_id), None
    if not validation.flag(all_projects, "all_projects") and not any(scope):
        with suppress(FileNotFoundError):  # The folder has been deleted.
            folder = os.getcwd()
    semaphore = concurrency if isinstance(concurrency, threading.Semaphore) else None
    return Options(
        scope,
        validation.integer(1 if semaphore else concurrency, "concurrency", 1, MAX_CONCURRENCY),
        semaphore,
        RetryPolicy(
            validation.integer(max_retries, "max_retries"),
            None if retry_in is None else validation.seconds(retry_in, "retry_in"),
            validation.flag(resume, "resume"),
        ),
        validation.optional_time_limit(time_limit, "time_limit"),
        Amounts.to_reserve(reserve_usd, reserve_tokens),
        validation.member(until, Until, "until"),
        validation.flag(in_order, "in_order"),
        folder,
    )
