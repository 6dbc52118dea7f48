"""Turns results into Markdown tables."""

import itertools

from common import Result


def row(database, result, ratio=None):
    ratio = ratio or (f"{result.ratio:.2f}×" if result.ratio else "")
    return f"| {database} | {result.measure} | {result.figures} |" + f" {ratio} |" * bool(ratio)


def folded_row(database, results):
    """One row for a group, with the range of its times in the large store and of its ratios."""
    times, ratios = [each.milliseconds for each in results], [each.ratio for each in results]
    folded = Result(
        f"{results[0].group} ({len(results)})", f"{min(times):.1f} to {max(times):.1f} ms"
    )
    return row(database, folded, f"{min(ratios):.2f} to {max(ratios):.2f}×")


def table(results):
    """`results` are pairs of a database's name and a result."""
    has_ratios = any(each.ratio for _, each in results)
    yield "| Database | Measure | Figures |" + " Ratio |" * has_ratios
    yield "|---|---|---|" + "---|" * has_ratios
    grouped = sorted(
        ((database, each) for database, each in results if each.group),
        key=lambda pair: (pair[0] != "SQLite", pair[1].group),
    )
    for (database, _), pairs in itertools.groupby(grouped, lambda pair: (pair[0], pair[1].group)):
        yield folded_row(database, [each for _, each in pairs])
    yield from (row(database, each) for database, each in results if not each.group)
