"""Completes a client's tasks. A check may take longer than the client waits for a call."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING

from planstore import Claim, InvalidState, Task
from planstore.display import replies

if TYPE_CHECKING:
    from planstore import Store

#: Codex gives up on a call after 60.
SECONDS_TO_WAIT = 45


class Completions:
    """One client's. Leaving its `with` block ends a check that is under way."""

    def __init__(self, store: "Store", checks: bool | None) -> None:
        #: Whether to run checks. With None, those that have a command are refused.
        self.checks = checks
        self._store, self._is_closed = store, False
        self._thread = ThreadPoolExecutor(1, "planstore-check")
        #: By token, the completion whose result the client has yet to get.
        self._begun: dict[str, Future[replies.Reply]] = {}
        self._beginning = threading.Lock()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._is_closed = True
        self._thread.shutdown()

    def why_not(self, task: Task) -> str | None:
        """Why this server cannot see the task through, or None."""
        if self.checks is not None or "command" not in task.check:
            return None
        return (
            f"{task.id!r} has a command as its check, which would run outside your sandbox; stop, "
            "and tell the user to start `planstore mcp` with --checks or --no-checks"
        )

    def complete(self, claim: Claim, evidence: object) -> replies.Reply:
        """Check the task and complete it, or say to ask again. It raises as `claims.submit`."""
        submit = partial(
            self._store.claims.submit,
            evidence=evidence,
            check=self.checks is not False,
            while_waiting=partial(self._allow_command, claim.task),
        )
        with self._beginning:
            if (result := self._begun.get(claim.token)) is None:
                result = self._thread.submit(replies.to_ending, self._store, claim, submit)
                self._begun = {claim.token: result}
        if not wait([result], SECONDS_TO_WAIT).done:
            message = (
                "The check is still running. Change nothing, and call complete_task again for its "
                "result."
            )
            return replies.Reply(claim.task_id, None, message)
        self._begun.pop(claim.token, None)
        return result.result()

    def _allow_command(self, task: Task) -> None:
        if why := self.why_not(task):
            raise InvalidState(why)
        if self._is_closed:
            raise InvalidState("the client has gone")
