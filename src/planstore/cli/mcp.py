"""`planstore mcp`."""

from collections.abc import Sequence
from datetime import timedelta

import click

from planstore import InvalidInput
from planstore.cli import inputs
from planstore.cli.selection import Selection, needing_extra
from planstore.mcp.connections import ClaimConnection, Connection, WorkerConnection


@click.command()
@inputs.provider_option(default="mcp")
@inputs.capability_option
@inputs.max_retries_option
@click.option(
    "--checks/--no-checks",
    default=None,
    help="Whether to run tasks' checks, outside the agent's sandbox. With neither, a task whose "
    "check has a command is not handed out.",
)
@click.option("--time-limit", metavar="TIME", help="How long the agent may hold a task.")
@inputs.claim_option(required=False)
@click.pass_obj
def serve(
    selection: Selection,
    provider: str,
    capabilities: Sequence[str],
    max_retries: int | None,
    checks: bool | None,
    time_limit: str | None,
    token: str | None,
) -> None:
    """Serve an agent over MCP, on standard input and output.

    What the agent has claimed goes back to the queue when it disconnects. With a token, it works
    on that claim, takes no other, and leaves it live.
    """
    limit = None if time_limit is None else inputs.delay(time_limit)
    if limit == timedelta():
        raise InvalidInput("--time-limit must be more than 0 seconds")
    with needing_extra("mcp", "the MCP server"):
        from planstore.mcp import serving

    def connect() -> Connection:
        store = selection.store
        if token is not None:
            return ClaimConnection(store, selection.claim(token), checks)
        # A wrong --project is an error now. A folder may yet become a project while the agent runs.
        project = selection.project_if_known
        return WorkerConnection(
            store, provider, capabilities, lambda: (project or selection.project).id, checks, limit
        )

    serving.serve(connect, max_retries)
