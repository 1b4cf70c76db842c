"""A cap set, chosen greedily."""

import itertools

import numpy as np


# EVOLVE-BLOCK-START
def priority(zeros, ones, twos, mirrored, first, last):
    """Each argument has an entry for every vector. spec.md says what they count."""
    return 0.0 * zeros


# EVOLVE-BLOCK-END


def described(vectors: np.ndarray) -> list[np.ndarray]:
    counts = [(vectors == digit).sum(axis=1) for digit in range(3)]
    mirrored = (vectors == vectors[:, ::-1]).sum(axis=1)
    return [it * 1.0 for it in (*counts, mirrored, vectors[:, 0], vectors[:, -1])]


def cap_set(dimension: int) -> np.ndarray:
    vectors = np.array(list(itertools.product(range(3), repeat=dimension)))
    places = 3 ** np.arange(dimension)[::-1]
    free, chosen = np.ones(len(vectors), bool), []
    for at in np.argsort(
        -np.broadcast_to(priority(*described(vectors)), len(vectors)), kind="stable"
    ):
        if free[at]:
            free[(-vectors[chosen] - vectors[at]) % 3 @ places] = False
            chosen.append(at)
    return vectors[chosen]
