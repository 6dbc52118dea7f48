"""The asyncio face: the same calls, run where they cannot block the loop."""
