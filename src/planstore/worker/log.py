"""Gathers what an attempt logs, and stores it at most once a second."""

import logging
import math
import threading
import time

from planstore.core.claims import fence, logs
from planstore.core.claims.logs import Excerpt
from planstore.core.masking import TOKEN_VARIABLE, Masks
from planstore.db.database import Database
from planstore.db.retrying import retrying
from planstore.errors import TRANSIENT_ERRORS, PlanstoreError

_SECONDS_BETWEEN_WRITES = 1

_logger = logging.getLogger("planstore")


class Log:
    """An attempt's log. Adding to it never waits, since that would stall a program's output."""

    def __init__(self, database: Database, token: str) -> None:
        self._database, self._token = database, token
        self._unstored = Excerpt()
        self._is_in_mid_line = self._has_timer = False
        self._stored_at = -math.inf
        self._adding, self._storing = threading.Lock(), threading.Lock()

    def masks(self, environment: dict[str, str] | None = None) -> Masks:
        """For the secrets of this process and of an environment, and for the claim's token."""
        return Masks(environment or {}, {TOKEN_VARIABLE: self._token})

    def add(self, text: str, *, on_own_line: bool = False) -> None:
        """Add text that has been masked."""
        with self._adding:
            if on_own_line:
                text = "\n" * self._is_in_mid_line + text.removesuffix("\n") + "\n"
            if text:
                self._unstored.add(text)
                self._is_in_mid_line = not text.endswith("\n")
                self._store_later()

    def say(self, line: str) -> None:
        """Mask a line, and add it."""
        self.add(self.masks().apply(line), on_own_line=True)

    def store(self) -> None:
        """Store all that has been added. In an outage that is put off, and nothing is raised."""
        with self._storing:
            with self._adding:
                if not (batch := self._unstored):
                    return
                self._unstored, self._stored_at = Excerpt(), time.monotonic()
            try:
                retrying(self._database, lambda: self._write(batch))
            except TRANSIENT_ERRORS:
                with self._adding:
                    batch.extend(self._unstored)
                    self._unstored = batch
                    self._store_later()
            except PlanstoreError as error:
                _logger.warning("a part of an attempt's log is not stored: %s", error)

    def _write(self, batch: Excerpt) -> None:
        with self._database.write(durable=False) as tx:
            if claim := fence.lock_claim.first(tx, self._token):
                logs.append(tx, claim.pk, *batch.parts())

    def _store_later(self) -> None:
        if not self._has_timer:
            self._has_timer = True
            threading.Thread(None, self._store_when_due, "planstore-log", daemon=True).start()

    def _store_when_due(self) -> None:
        while True:
            time.sleep(max(self._stored_at + _SECONDS_BETWEEN_WRITES - time.monotonic(), 0))
            self.store()
            with self._adding:
                if not self._unstored:
                    self._has_timer = False
                    return
