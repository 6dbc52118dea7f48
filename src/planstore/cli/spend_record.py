"""`planstore spend record`."""

from dataclasses import replace
from typing import Annotated

import typer

from planstore.cli import inputs, output
from planstore.cli.inputs import OptionalToken
from planstore.cli.selection import Json, selection_of
from planstore.errors import InvalidInput
from planstore.records import Usage, validation


def record(
    context: typer.Context,
    usd: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The cost in dollars.")] = None,
    input_tokens: Annotated[int, typer.Option(metavar="N", help="Cached ones included.")] = 0,
    output_tokens: Annotated[int, typer.Option(metavar="N", help="Reasoning included.")] = 0,
    cached_tokens: Annotated[int, typer.Option(metavar="N", help="Read from the cache.")] = 0,
    anthropic: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="Anthropic's usage, or Claude Code's result."),
    ] = None,
    openai: Annotated[
        str | None, typer.Option(metavar="JSON", help="OpenAI's usage, or Codex's.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model.")] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, that of the claim.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="A key is charged only once.")
    ] = None,
    token: OptionalToken = None,
    json: Json = False,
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
        usage = replace(usage, cost_usd=validation.optional_cost(usd, "--usd"), estimated=False)

    selection = selection_of(context)
    if token is not None:
        charge = selection.held_claim(token).record_spend(usage, provider, key)
    elif provider is not None:
        charge = selection.store.spend.record(selection.project, provider, usage=usage, key=key)
    else:
        raise InvalidInput("give --claim or $PLANSTORE_CLAIM, or else --provider")
    if json:
        output.as_json(charge)
    else:
        tokens = output.count(charge.input_tokens + charge.output_tokens, "token")
        cost = output.dollars(charge.cost_usd)
        whose = f"{charge.provider}'s charge" + (f" under the key {key}" if key else "")
        output.say(f"On record: {whose}, of {tokens}. Cost: {cost}.")
