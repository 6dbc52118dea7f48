"""What agents and people do to a store, for the `planstore` command and the MCP server alike.

It is not public. It prints nothing, and knows neither Typer nor MCP.
"""
