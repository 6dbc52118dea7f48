"""Limits on work: what can keep a ready task from being claimed."""
