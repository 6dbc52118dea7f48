"""Sessions, workers, and what happens when they go silent."""
