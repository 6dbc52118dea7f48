"""Adapters that keep an agent SDK's conversation in a run. None of them imports its SDK."""
