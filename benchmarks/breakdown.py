"""Where the time of a cycle goes."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

from common import Result, queue, seconds

from planstore.db.postgres_pipeline import PipelinedConnection


def cycle(count, server):
    with queue(count * 3, server=server) as measured:
        measured.cycles(count)
        spent = Counter()

        def timed(name, call):
            def wrapper(*arguments):
                start = time.perf_counter()
                result = call(*arguments)
                spent[name] += time.perf_counter() - start
                spent[f"{name} calls"] += 1
                return result

            return wrapper

        dialect = measured.store.engine.dialect
        parts = {"statements": (dialect, "do_execute"), "commits": (dialect, "do_commit")}
        if server:
            parts = {"round trips": (PipelinedConnection, "_run")}
        with ExitStack() as timing:
            for name, (owner, method) in parts.items():
                timing.enter_context(
                    patch.object(owner, method, timed(name, getattr(owner, method)))
                )
            total = seconds(measured.cycles, count * 2)

    shares = [
        f"{spent[f'{name} calls'] / count / 2:.0f} {name} {spent[name] / total:.0%}"
        for name in parts
    ]
    rest = 1 - sum(spent[name] for name in parts) / total
    figures = f"{', '.join(shares)}, Python above the driver {rest:.0%}"
    yield Result(f"A cycle of {total / count / 2 * 1e3:.1f} ms", figures, None, "")
