"""Charges, budgets and reservations."""
