"""Engines, transactions, column types and migrations: the only code that knows the dialects."""
