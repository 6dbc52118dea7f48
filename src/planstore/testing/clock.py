"""A clock for tests."""

import threading
from datetime import UTC, datetime, timedelta

from planstore.records import validation


class FakeClock:
    """A clock that stands still until it is moved. Pass it to `Store.open` as `clock`.

    Raises:
        InvalidInput: `start` has no time zone.
    """

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self._now = validation.moment(start, "start")
        self._lock = threading.Lock()

    def __call__(self) -> datetime:
        """The time."""
        return self._now

    def __repr__(self) -> str:
        return f"FakeClock({self._now.isoformat()})"

    def advance(self, duration: validation.Duration = 0, **parts: float) -> datetime:
        """Move on by seconds, a `timedelta`, or its keywords (`hours=8`). Returns the new time.

        Raises:
            InvalidInput: The duration is negative.
        """
        steps = (validation.seconds(step, "duration") for step in (duration, timedelta(**parts)))
        with self._lock:
            self._now += timedelta(seconds=sum(steps))
            return self._now

    def set(self, moment: datetime) -> None:
        """Move to any time.

        Raises:
            InvalidInput: It has no time zone.
        """
        self._now = validation.moment(moment, "moment")
