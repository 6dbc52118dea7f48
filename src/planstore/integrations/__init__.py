"""Adapters that keep what an agent SDK does in a run. Only that for Pydantic AI imports its SDK."""
