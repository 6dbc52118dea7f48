"""`--notify`: a command that is told, on its standard input, of what needs a person."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress

import psutil

from planstore.display import views

_TIME_LIMIT = 30


class Notifier:
    """Runs the command on a thread of its own, so that a slow one holds nothing up."""

    def __init__(self, command: str | None, warn: Callable[[str], object]) -> None:
        self._command, self._warn = command, warn
        self._thread = futures.ThreadPoolExecutor(1)
        self._sent: list[futures.Future[None]] = []

    def send(self, message: views.View) -> None:
        """Tell it, after all that came before."""
        self._sent = [self._thread.submit(self._run, message)]

    def close(self, last: views.View) -> None:
        """Tell it of the end. A command that hangs misses what it has not come to by then."""
        futures.wait(self._sent, _TIME_LIMIT)
        self._thread.shutdown(cancel_futures=True)
        self._run(last)

    def _run(self, message: views.View) -> None:
        if not self._command:
            return
        try:
            with tempfile.TemporaryFile("w+") as file:  # A pipe could fill up.
                print(json.dumps(message), file=file, flush=True)
                file.seek(0)
                shell = psutil.Popen(
                    self._command, shell=True, stdin=file, stdout=subprocess.DEVNULL
                )
            if status := shell.wait(_TIME_LIMIT):
                self._warn(f"the command of --notify exited with status {status}")
        except OSError as error:
            self._warn(f"the command of --notify could not start: {error}")
        except psutil.TimeoutExpired:
            with suppress(psutil.Error):
                for process in [shell, *shell.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()
            shell.wait()
            self._warn(f"the command of --notify was ended after {_TIME_LIMIT} s")
