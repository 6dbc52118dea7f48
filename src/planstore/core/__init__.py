"""The engine. Each function works in a transaction that its caller has opened."""
