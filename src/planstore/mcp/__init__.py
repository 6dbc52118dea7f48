"""The server behind `planstore mcp`. It needs the extra `planstore[mcp]`, and is not public."""
