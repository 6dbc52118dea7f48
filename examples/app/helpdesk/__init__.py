"""A help desk whose tickets are worked on by agents."""
