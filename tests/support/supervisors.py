"""`worker.run` in a process of its own, on threads or on asyncio, with one handler for both."""

import asyncio
import functools
import logging
import os
import signal
import threading
from contextlib import suppress
from typing import NamedTuple

from planstore import AsyncStore, Store

from support.processes import FORK, Child


class Supervisor:
    """A handler is `async def handler(job, desk)`. SIGTERM calls `worker.stop`."""

    def __init__(self, face, url, handler, plan=None, *, attach=None, busy_timeout=30, **options):
        self._pipe, self._childs_pipe = FORK.Pipe()
        self._logged, self._log_pipe = FORK.Pipe(duplex=False)
        self._lines = []
        self._opening = {"target": url, "busy_timeout": busy_timeout}
        # Nothing here may work just because a heartbeat came, or failed to.
        attach = {"provider": "claude", "stale_after": 3600} | (attach or {})
        main = {"threads": self._on_threads, "asyncio": self._on_asyncio}[face]
        self._child = Child(self._main, main, attach, handler, plan, options)
        self.pid = self._child.process.pid

    def hear(self):
        """What a handler says next."""
        assert self._pipe.poll(60), "no handler said anything"
        return self._pipe.recv()

    def has_said_more(self):
        return self._pipe.poll()

    def go_on(self):
        """Let one handler past `desk.pause`."""
        self._pipe.send(None)

    def log(self):
        while self._logged.poll():
            self._lines.append(self._logged.recv())
        return self._lines

    def logged(self, fragment):
        return [line for line in self.log() if fragment in line.text]

    def signal(self, number):
        os.kill(self.pid, number)

    def is_running(self):
        return self._child.process.is_alive()

    def exit_status(self):
        return self._child.process.exitcode

    def result(self):
        """The counts, or the name of the error that `run` raised."""
        return self._child.result()

    def kill(self):
        self._child.kill()

    def _main(self, main, *arguments):
        logger = logging.getLogger("planstore")
        logger.setLevel(logging.INFO)
        logger.addHandler(_Forwarder(self._log_pipe))
        try:
            return main(*arguments)
        except (Exception, KeyboardInterrupt) as error:
            return type(error).__name__

    def _on_threads(self, attach, handler, plan, options):
        with Store.open(**self._opening) as store, store.workers.attach(**attach) as worker:
            signal.signal(signal.SIGTERM, lambda *_: _stop(worker))
            desk = Desk(store, worker, self._childs_pipe, _call_here)
            return worker.run(lambda job: _finish(handler(_Awaited(job), desk)), plan, **options)

    def _on_asyncio(self, attach, handler, plan, options):
        async def main():
            async with (
                AsyncStore.open(**self._opening) as store,
                store.workers.attach(**attach) as worker,
            ):
                signal.signal(signal.SIGTERM, lambda *_: _stop(worker))
                desk = Desk(store.blocking, worker, self._childs_pipe, asyncio.to_thread)
                return await worker.run(lambda job: handler(job, desk), plan, **options)

        return asyncio.run(main())


class Desk:
    """What a handler has besides its job."""

    def __init__(self, store, worker, pipe, call):
        self.store, self.worker, self._pipe, self._call = store, worker, pipe, call
        self._saying, self._listening = threading.Lock(), threading.Lock()

    def say(self, value):
        with self._saying:
            self._pipe.send(value)

    async def pause(self, value="paused"):
        """Say something, and wait for `go_on`."""
        self.say(value)
        while not await self._call(self._hears):
            pass

    async def until_lost(self, job):
        """Say the task's id, and once the job is lost, "lost"."""
        self.say(job.task.id)
        with suppress(asyncio.CancelledError):
            await job.lost.wait(60)
        self.say("lost" if job.lost else "not lost")

    def _hears(self):
        with self._listening:
            return self._pipe.poll(0.02) and self._pipe.recv() is None


class Line(NamedTuple):
    level: str
    text: str


class _Forwarder(logging.Handler):
    def __init__(self, pipe):
        super().__init__()
        self._pipe = pipe

    def emit(self, record):
        if not record.getMessage().endswith("is done"):  # So many could fill the pipe.
            self._pipe.send(Line(record.levelname, record.getMessage()[:200]))


class _Awaited:
    """Something blocking whose methods are awaited, though they never yield."""

    def __init__(self, inner):
        self._inner = inner

    def __bool__(self):
        return bool(self._inner)

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if name == "lost":
            return _Awaited(found)
        return functools.partial(_call_here, found) if callable(found) else found


async def _call_here(function, *arguments, **keywords):
    return function(*arguments, **keywords)


def _finish(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a handler on a thread awaited something real")


def _stop(worker):
    worker.stop()
    logging.getLogger("planstore").info("asked to stop")
