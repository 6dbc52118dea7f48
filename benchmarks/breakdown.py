"""Where the time of a cycle goes."""

from collections import Counter

from common import Result, queue, seconds


def cycle(count, server):
    with queue(count * 3, server=server) as measured:
        measured.cycles(count)
        spent, dialect = Counter(), measured.store.engine.dialect

        def timed(name, call):
            def wrapper(*arguments):
                spent[name] += seconds(call, *arguments)
                spent[f"{name} calls"] += 1

            return wrapper

        dialect.do_execute = timed("statements", dialect.do_execute)
        dialect.do_commit = timed("commits", dialect.do_commit)
        total = seconds(measured.cycles, count * 2)

    def part(name):
        return f"{spent[f'{name} calls'] / count / 2:.0f} {name} {spent[name] / total:.0%}"

    rest = 1 - (spent["statements"] + spent["commits"]) / total
    shares = f"{part('statements')}, {part('commits')}, Python above the driver {rest:.0%}"
    yield Result(f"A cycle of {total / count / 2 * 1e3:.1f} ms", shares, None, "")
