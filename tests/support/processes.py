"""Real processes and threads, for races and crashes."""

import multiprocessing
import os
import pwd
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

FORK = multiprocessing.get_context("fork")


class Child:
    """A function running in a process of its own."""

    def __init__(self, function, *arguments):
        self._pipe, sender = FORK.Pipe(duplex=False)
        self.process = FORK.Process(target=_report, args=(sender, function, arguments), daemon=True)
        self.process.start()
        sender.close()

    def result(self):
        failure, value = self._pipe.recv()
        self.process.join()
        assert failure is None, failure
        return value

    def failure(self):
        """The traceback of what the function raised, or None."""
        return self._pipe.recv()[0]

    def kill(self):
        self.process.kill()
        self.process.join()
        self._pipe.close()


def _report(sender, function, arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        sender.send((None, function(*arguments)))
    except BaseException:
        sender.send((traceback.format_exc(), None))


def race(count, function):
    """The results of `function(number, go)` in many processes. `go()` waits for all of them."""
    barrier = FORK.Barrier(count, timeout=60)
    children = [Child(function, number, barrier.wait) for number in range(count)]
    try:
        return [child.result() for child in children]
    finally:
        for child in children:
            child.kill()


def as_ordinary_user(function, *arguments):
    """The call's result in a process that permissions apply to, as they do not to root."""

    def call():
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.setuid(nobody.pw_uid)
        return function(*arguments)

    return Child(call).result()


def in_thread(function, *arguments, **keywords):
    """A future for the call."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function, *arguments, **keywords)
    executor.shutdown(wait=False)
    return future


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def pid_in(file):
    """The pid that a program is about to write to a file."""
    return int(eventually(lambda: file.exists() and file.read_text().strip()))


def eventually(condition):
    """The condition's value once it is true. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
