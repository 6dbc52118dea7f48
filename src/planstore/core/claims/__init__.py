"""Who gets which task, and how a claim ends."""
