"""`planstore spend`: totals, and recording a charge."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, get_args

import click

from planstore import InvalidInput, SpendTotal, Usage
from planstore.cli import inputs, output
from planstore.cli.selection import Selection
from planstore.display import units, views
from planstore.display.work import costliest_first

_Grouping = Literal["provider", "model", "plan", "task", "day"]

_COUNTS = {
    "INPUT": "input_tokens",
    "OUTPUT": "output_tokens",
    "CACHED": "cached_tokens",
    "WRITTEN": "cache_write_tokens",
    "REASONING": "reasoning_tokens",
    "UNPRICED": "unpriced",
}
_SHOWN_IF_USED = ("WRITTEN", "REASONING", "UNPRICED")


@click.group("spend", invoke_without_command=True)
@click.option(
    "--by",
    type=click.Choice(get_args(_Grouping)),
    default="provider",
    help="What to total by. Days are in UTC.",
)
@click.option("--since", help="Only the last 12h, 7d and so on.")
@inputs.json_option
@click.pass_obj
def app(
    selection: Selection,
    by: _Grouping,
    since: str | None,
    json: bool,
) -> None:
    """Total the project's cost and tokens, or record a charge.

    CACHED and WRITTEN are input read from and written to the cache. REASONING is part of OUTPUT.
    """
    if click.get_current_context().invoked_subcommand:
        return
    start = None if since is None else inputs.ago(since)
    totals = selection.store.spend.summary(selection.project.id, by, since=start)
    totals, slugs = totals if json or by == "day" else costliest_first(totals), selection.slugs()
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


def _group_names(by: str, key: Any, slugs: Mapping[str | None, str]) -> dict[str, Any]:
    """What a total is for, as JSON fields. A plan that was deleted has only its id."""
    if by not in ("plan", "task"):
        return {by: key}
    plan_id, task_id = key if isinstance(key, tuple) else (key, None)
    names = {"plan": slugs.get(plan_id, plan_id)}
    if by == "task":
        names["task"] = task_id
    return names


def _label(names: Mapping[str, object]) -> str:
    return " ".join(str(name) for name in names.values() if name) or "(none)"


def _row(label: str, totals: Collection[SpendTotal], counts: Iterable[str]) -> tuple[str, ...]:
    """A line with the sum of the totals."""
    return (
        label,
        units.known_cost(totals),
        *(output.tokens(sum(getattr(total, name) for total in totals)) for name in counts),
    )


@app.command()
@click.option("--usd", metavar="AMOUNT", help="The cost in dollars.")
@click.option("--input-tokens", type=int, default=0, metavar="N", help="Cached ones included.")
@click.option("--output-tokens", type=int, default=0, metavar="N", help="Reasoning included.")
@click.option("--cached-tokens", type=int, default=0, metavar="N", help="Read from the cache.")
@click.option("--anthropic", metavar="JSON", help="Anthropic's usage, or Claude Code's result.")
@click.option("--openai", metavar="JSON", help="OpenAI's usage, or Codex's.")
@click.option("--model", metavar="NAME", help="The model.")
@click.option("--provider", metavar="NAME", help="By default, that of the claim.")
@click.option("--key", metavar="KEY", help="A key is charged only once.")
@inputs.claim_option(required=False)
@inputs.json_option
@click.pass_obj
def record(
    selection: Selection,
    usd: str | None,
    input_tokens: int,
    output_tokens: int,
    cached_tokens: int,
    anthropic: str | None,
    openai: str | None,
    model: str | None,
    provider: str | None,
    key: str | None,
    token: str | None,
    json: bool,
) -> None:
    """Record a charge, under a claim or for the project.

    It is recorded even if the claim has ended. For JSON, - reads stdin.
    """
    counts = (input_tokens, output_tokens, cached_tokens)
    ways = [any(counts), anthropic is not None, openai is not None]
    if sum(ways) > 1:
        raise InvalidInput("give counts of tokens, --anthropic or --openai, and only one of them")
    if not any(ways) and usd is None:
        raise InvalidInput("give --usd, counts of tokens, --anthropic or --openai")
    if anthropic is not None:
        usage = Usage.from_anthropic(inputs.document(anthropic, "--anthropic"))
    elif openai is not None:
        usage = Usage.from_openai(inputs.document(openai, "--openai"))
    else:
        usage = Usage(*counts)
    usage = replace(usage, model=model or usage.model)
    if usd is not None:
        try:
            usage = replace(usage, cost_usd=Decimal(usd), estimated=False)
        except InvalidOperation:
            raise InvalidInput("--usd must be a number, such as 0.42") from None

    if token is not None:
        store, claim = selection.store, selection.claim(token)
        provider = provider or store.workers.get(claim.worker_id).provider
        charge = store.spend.record(claim.project_id, provider, usage=usage, claim=claim, key=key)
    elif provider is not None:
        charge = selection.store.spend.record(selection.project, provider, usage=usage, key=key)
    else:
        raise InvalidInput("give --claim or $PLANSTORE_CLAIM, or else --provider")
    if json:
        output.as_json(charge)
    else:
        tokens = units.count(charge.input_tokens + charge.output_tokens, "token")
        cost = units.dollars(charge.cost_usd)
        whose = f"{charge.provider}'s charge" + (f" under the key {key}" if key else "")
        output.say(f"On record: {whose}, of {tokens}. Cost: {cost}.")
