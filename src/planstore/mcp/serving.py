"""Serves one client on standard input and output, until it goes away."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from planstore.core.waiting.wakeup import Wakeup
from planstore.core.workers.attachment import heartbeat_interval
from planstore.errors import PlanstoreError
from planstore.mcp.connections import ClaimConnection, WorkerConnection
from planstore.mcp.server import Server
from planstore.operations.held_claim import HeldClaim
from planstore.store import Store

#: Some clients send one of these, where others close the input.
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_logger = logging.getLogger("planstore")


def serve_worker(
    store: Store,
    project_id: Callable[[], str],
    provider: str,
    capabilities: Sequence[str],
    max_retries: int,
) -> None:
    """Serve a client as an attached worker, whose task goes back to the queue at the end."""
    with (
        _stopped_by_signals() as stopped,
        store.workers.attach(provider, capabilities=capabilities) as worker,
    ):
        _start(Server(WorkerConnection(store, worker, project_id), max_retries), stopped)
        stopped.wait(None)


def serve_claim(store: Store, held: HeldClaim, max_retries: int) -> None:
    """Serve a client for somebody else's claim.

    It renews a shell's lease. A supervisor beats for itself: an idle agent must not hide its death.
    """
    lease = held.lease()
    interval = None if lease is None else heartbeat_interval(None, lease)
    with _stopped_by_signals() as stopped:
        _start(Server(ClaimConnection(store, held), max_retries), stopped)
        while True:
            if lease is not None:
                with suppress(PlanstoreError):  # The tools tell the agent what has happened.
                    held.heartbeat()
            if stopped.wait(interval):
                return


@contextmanager
def _stopped_by_signals() -> Iterator[Wakeup]:
    """A signal interrupts nothing, so that a second one cannot keep a task from going back."""
    stopped = Wakeup()
    before = {each: signal.signal(each, lambda *_: stopped.set()) for each in _STOP_SIGNALS}
    try:
        yield stopped
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _start(server: Server, stopped: Wakeup) -> None:
    """On a daemon thread, since the SDK's read of standard input cannot be cancelled."""

    def serve() -> None:
        try:
            server.run("stdio")
        except* BrokenPipeError:
            _logger.debug("the client went away before it had its answer")
        finally:
            stopped.set()

    threading.Thread(target=serve, name="planstore-mcp", daemon=True).start()
