"""SQLite, on an engine of ours or of the caller's."""
