"""Predicts a measurement from its conditions."""

# EVOLVE-BLOCK-START
import numpy as np


def law(voltage: np.ndarray, resistance: np.ndarray, reactance: np.ndarray) -> np.ndarray | float:
    return 1.0


# EVOLVE-BLOCK-END
