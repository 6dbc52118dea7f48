"""`planstore spend`."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from planstore.cli import output
from planstore.cli.selection import Json, duration, selection_of

_CENTURY = timedelta(days=36_500)


class GroupBy(StrEnum):
    """What spend is totalled by."""

    PROVIDER = "provider"
    MODEL = "model"
    PLAN = "plan"
    TASK = "task"
    DAY = "day"


def show(
    context: typer.Context,
    by: Annotated[
        GroupBy, typer.Option(help="What to total by. Days are in UTC.")
    ] = GroupBy.PROVIDER,
    since: Annotated[str | None, typer.Option(help="Only the last 12h, 7d and so on.")] = None,
    json: Json = False,
) -> None:
    """Total the project's cost and tokens."""
    selection = selection_of(context)
    start = None if since is None else datetime.now(UTC) - min(duration(since), _CENTURY)
    totals, slugs = (
        selection.store.spend.summary(selection.project.id, by, since=start),
        selection.slugs(),
    )

    def names(key: Any) -> dict[str, Any]:
        if by not in (GroupBy.PLAN, GroupBy.TASK):
            return {by: key}
        plan_id, task_id = key if isinstance(key, tuple) else (key, None)
        plan = {"plan": slugs.get(plan_id, plan_id)}
        return plan | {"task": task_id} if by == GroupBy.TASK else plan

    if json:
        output.as_json([names(key) | output.jsonable(total) for key, total in totals.items()])
        return
    if not totals:
        output.say("No spend.")
        return
    labels = [" ".join(map(str, filter(None, names(key).values()))) or "(none)" for key in totals]
    costs = [total.cost_usd for total in totals.values() if total.cost_usd is not None]
    counts = [
        (t.input_tokens, t.output_tokens, t.cached_tokens, t.unpriced) for t in totals.values()
    ]
    lines: list[tuple[str, Decimal | None, tuple[int, ...]]]
    lines = list(zip(labels, (total.cost_usd for total in totals.values()), counts, strict=True))
    lines.append(
        (
            "total",
            sum(costs, Decimal(0)) if costs else None,
            tuple(map(sum, zip(*counts, strict=True))),
        )
    )
    rows = [(label, output.dollars(cost), *(f"{n:,}" for n in ns)) for label, cost, ns in lines]
    header = (by.upper(), "COST", "INPUT", "OUTPUT", "CACHED", "UNPRICED")
    output.table(rows, header, right=range(1, 6), uncut=range(1, 6))
