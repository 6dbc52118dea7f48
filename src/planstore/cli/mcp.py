"""`planstore mcp`."""

import typer

from planstore.cli.inputs import Capabilities, MaxRetries, OptionalToken, Provider
from planstore.cli.selection import selection_of
from planstore.errors import InvalidState
from planstore.records import validation
from planstore.records.workers import DEFAULT_MAX_RETRIES


def serve(
    context: typer.Context,
    provider: Provider = "mcp",
    capabilities: Capabilities = None,
    max_retries: MaxRetries = DEFAULT_MAX_RETRIES,
    token: OptionalToken = None,
) -> None:
    """Serve an agent over MCP, on standard input and output.

    What the agent has claimed goes back to the queue when it disconnects. With a token, it works
    on that claim, takes no other, and leaves it live.
    """
    try:
        from planstore.mcp import serving
    except ImportError as error:  # The package may also be there, in a version that is too old.
        if (error.name or "").startswith("planstore"):
            raise
        raise InvalidState(f"{error}; the MCP server needs: pip install 'planstore[mcp]'") from None

    validation.integer(max_retries, "--max-retries")
    selection = selection_of(context)
    store = selection.store
    held = None if token is None else selection.held_claim(token)

    if held is not None:
        serving.serve_claim(store, held, max_retries)
        return
    # A wrong --project is an error now. A folder may yet become a project while the agent runs.
    project = selection.project_if_known
    serving.serve_worker(
        store, lambda: (project or selection.project).id, provider, capabilities or (), max_retries
    )
