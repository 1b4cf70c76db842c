"""Chooses a bin for each item as it arrives."""

# EVOLVE-BLOCK-START
import numpy as np


def priority(item: float, bins: np.ndarray) -> np.ndarray:
    """A priority for each bin that has room for the item. The highest takes it."""
    return -(bins - item)


# EVOLVE-BLOCK-END
