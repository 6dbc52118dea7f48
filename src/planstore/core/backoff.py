"""Delays that grow with each failure."""

import random


def seconds(failures: int, first: float, longest: float) -> float:
    """It doubles with each failure, and is jittered so that those who failed together part."""
    most = min(first * 2 ** min(failures, 32), longest)
    return random.uniform(most / 2, most)
