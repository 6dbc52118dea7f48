"""Where the time of a cycle goes, and that of a task in `worker.run`."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

from common import Result, queue, seconds

from planstore.db.channel import PrecompiledChannel
from planstore.db.postgres.pipeline import PipelinedConnection


def shares(count, server):
    with queue(count * 6, server=server) as measured:
        dialect = measured.store.engine.dialect
        parts = [
            ("statements", PrecompiledChannel, "_run_on_driver"),
            ("statements", dialect, "do_execute"),
            ("commits", dialect, "do_commit"),
        ]
        if server:
            parts = [("round trips", PipelinedConnection, "_run")]
        for unit, call in {"A cycle": measured.cycles, "A task in the loop": measured.jobs}.items():
            call(count)
            yield shares_of(unit, call, count * 2, parts)


def shares_of(unit, call, count, parts):
    spent, calls = Counter(), Counter()

    def timed(name, method):
        def wrapper(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            spent[name] += time.perf_counter() - start
            calls[name] += 1
            return result

        return wrapper

    with ExitStack() as timing:
        for name, owner, method in parts:
            timing.enter_context(patch.object(owner, method, timed(name, getattr(owner, method))))
        total = seconds(call, count)

    def share(name):
        number = round(calls[name] / count)
        noun = name.removesuffix("s") if number == 1 else name
        return f"{number} {noun} {spent[name] / total:.0%}"

    figures = [share(name) for name in spent]
    figures.append(f"Python above the driver {1 - spent.total() / total:.0%}")
    return Result(f"{unit} of {total / count * 1e3:.1f} ms", ", ".join(figures))
