"""`planstore spend`."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from planstore.cli import output, spend_record
from planstore.cli.inputs import duration
from planstore.cli.selection import Json, group, selection_of
from planstore.display import views
from planstore.records import SpendTotal

_CENTURY = timedelta(days=36_500)
_COUNTS = {
    "INPUT": "input_tokens",
    "OUTPUT": "output_tokens",
    "CACHED": "cached_tokens",
    "WRITTEN": "cache_write_tokens",
    "REASONING": "reasoning_tokens",
    "UNPRICED": "unpriced",
}
_SHOWN_IF_USED = ("WRITTEN", "REASONING", "UNPRICED")


class GroupBy(StrEnum):
    """What spend is totalled by."""

    PROVIDER = "provider"
    MODEL = "model"
    PLAN = "plan"
    TASK = "task"
    DAY = "day"


app = group(
    "Total the project's cost and tokens, or record a charge.\n\n"
    "CACHED and WRITTEN are input read from and written to the cache. REASONING is part of OUTPUT."
)
app.command()(spend_record.record)


@app.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    by: Annotated[
        GroupBy, typer.Option(help="What to total by. Days are in UTC.")
    ] = GroupBy.PROVIDER,
    since: Annotated[str | None, typer.Option(help="Only the last 12h, 7d and so on.")] = None,
    json: Json = False,
) -> None:
    """Print the totals, unless a subcommand follows."""
    if context.invoked_subcommand:
        return
    selection = selection_of(context)
    # A longer time could reach back before the year 1.
    start = None if since is None else datetime.now(UTC) - min(duration(since), _CENTURY)
    totals = selection.store.spend.summary(selection.project.id, by.value, since=start)
    slugs = selection.slugs()
    groups = [(_group_names(by, key, slugs), total) for key, total in totals.items()]
    if json:
        output.as_json([names | views.jsonable(total) for names, total in groups])
        return
    if not groups:
        output.say("No spend.")
        return
    counts = {
        title: name
        for title, name in _COUNTS.items()
        if title not in _SHOWN_IF_USED or any(getattr(total, name) for total in totals.values())
    }
    rows = [_row(_label(names), [total], counts.values()) for names, total in groups]
    rows.append(_row("total", totals.values(), counts.values()))
    header = (by.upper(), "COST", *counts)
    numbers = range(1, len(header))
    output.table(rows, header, right=numbers, uncut=numbers)
    if estimated := sum(total.estimated for total in totals.values()):
        charges = sum(total.charges for total in totals.values())
        output.say(f"~ includes estimated costs: {estimated:,} of {charges:,} charges.")


def _group_names(by: GroupBy, key: Any, slugs: Mapping[str | None, str]) -> dict[str, Any]:
    """What a total is for, as JSON fields. A plan that was deleted has only its id."""
    if by not in (GroupBy.PLAN, GroupBy.TASK):
        return {by: key}
    plan_id, task_id = key if isinstance(key, tuple) else (key, None)
    names = {"plan": slugs.get(plan_id, plan_id)}
    if by == GroupBy.TASK:
        names["task"] = task_id
    return names


def _label(names: Mapping[str, object]) -> str:
    return " ".join(str(name) for name in names.values() if name) or "(none)"


def _row(label: str, totals: Collection[SpendTotal], counts: Iterable[str]) -> tuple[str, ...]:
    """A line with the sum of the totals. Its cost is unknown if none of them has one."""
    costs = [total.cost_usd for total in totals if total.cost_usd is not None]
    about = "~" if any(total.estimated for total in totals) else ""
    return (
        label,
        about + output.dollars(sum(costs, Decimal(0)) if costs else None),
        *(output.tokens(sum(getattr(total, name) for total in totals)) for name in counts),
    )
