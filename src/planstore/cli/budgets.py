"""`planstore budget`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from planstore import Budget, BudgetPeriod, InvalidInput, NotFound
from planstore.cli import inputs, output
from planstore.cli.selection import Selection, actor, confirm
from planstore.display.work import caps

app = click.Group("budget", help="Cap dollars or tokens.", no_args_is_help=False)


_provider_option = click.option("--provider", help="Only for this provider.")
_plan_option = click.option("--plan", "slug", help="Only for this plan.")
_period_option = click.option(
    "--period", type=inputs.one_of(BudgetPeriod), help="For each day or month, in UTC."
)


@app.command("set")
@click.option("--usd", metavar="AMOUNT", help="The cap in dollars.")
@click.option("--tokens", type=int, help="The cap in input plus output.", metavar="N")
@_provider_option
@_plan_option
@_period_option
@click.pass_obj
def set_budget(
    selection: Selection,
    usd: str | None,
    tokens: int | None,
    provider: str | None,
    slug: str | None,
    period: str | None,
) -> None:
    """Set a budget, in place of any with the same provider, plan and period."""
    if usd is None and tokens is None:
        raise InvalidInput("give --usd, --tokens or both")
    scope, project_id = _scope(selection, provider, slug, period), selection.project.id
    budget = selection.store.budgets.set(project_id, usd=usd, tokens=tokens, actor=actor(), **scope)
    output.table(table_rows([budget], selection.slugs()), uncut=[1])


@app.command("list")
@inputs.json_option
@click.pass_obj
def list_budgets(selection: Selection, json: bool) -> None:
    """List the budgets, with what is spent and held."""
    found = selection.store.budgets.list(selection.project.id)
    if json:
        output.as_json(found)
    elif found:
        output.table(table_rows(found, selection.slugs()), uncut=[1])
    else:
        output.say("No budgets. Add one with `planstore budget set --usd AMOUNT`.")


@app.command("delete")
@_provider_option
@_plan_option
@_period_option
@inputs.yes_option
@click.pass_obj
def delete_budget(
    selection: Selection, provider: str | None, slug: str | None, period: str | None, yes: bool
) -> None:
    """Delete the budget with exactly this provider, plan and period."""
    scope, project_id = _scope(selection, provider, slug, period), selection.project.id
    scopes = [
        {key: getattr(b, key) for key in scope} for b in selection.store.budgets.list(project_id)
    ]
    if scope not in scopes:
        raise NotFound("no budget has that provider, plan and period; see `planstore budget list`")
    confirm("Delete the budget?", yes)
    selection.store.budgets.delete(project_id, actor=actor(), **scope)
    output.say("Deleted the budget.")


def table_rows(found: Sequence[Budget], slugs: Mapping[str | None, str]) -> list[Sequence[object]]:
    """A line for each cap."""
    return [(cap.scope, _gauge(cap.used, cap.most), cap.amounts) for cap in caps(found, slugs)]


def _gauge(used: float, cap: float) -> object:
    return output.text("at its cap", "red") if used >= cap else output.bar(used, cap, 12)


def _scope(
    selection: Selection, provider: str | None, slug: str | None, period: str | None
) -> dict[str, Any]:
    plan_id = None if slug is None else selection.plan(slug).id
    return {"provider": provider, "plan_id": plan_id, "period": period}
