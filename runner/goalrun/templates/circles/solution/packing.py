"""Circles in the unit square."""

# EVOLVE-BLOCK-START
import numpy as np


def place(index: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A spiral. `share` runs from 0 to 1 over the circles."""
    distance = 0.45 * share**0.5
    angle = 2.4 * index
    return 0.5 + distance * np.cos(angle), 0.5 + distance * np.sin(angle)


def pack(count: int) -> np.ndarray:
    return with_radii(centres_of(count))


# EVOLVE-BLOCK-END


def centres_of(count: int) -> np.ndarray:
    index = np.arange(float(count))
    return np.clip(np.column_stack(place(index, (index + 0.5) / count)), 0.001, 0.999)


def with_radii(centres: np.ndarray) -> np.ndarray:
    """Each circle takes half the way to its nearest neighbour, and then whatever is left."""
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + 9 * np.eye(len(centres))
    to_wall = np.minimum(centres, 1 - centres).min(axis=1)
    radii = np.minimum(to_wall, apart.min(axis=1) / 2)
    for at in range(len(centres)):
        radii[at] = min(to_wall[at], (apart[at] - radii).min())
    return np.column_stack([centres, radii - 1e-13])
