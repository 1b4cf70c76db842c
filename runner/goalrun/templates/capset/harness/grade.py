"""The size of a valid cap set. spec.md has the rules."""

from pathlib import Path

import numpy as np


def score(solution):
    dimension = int(Path("eval/dev/dimension.txt").read_text())
    vectors = np.asarray(solution.cap_set(dimension))
    if vectors.shape[1:] != (dimension,) or not np.isin(vectors, (0, 1, 2)).all():
        return {"failure": f"cap_set() must return rows of {dimension} entries, each 0, 1 or 2"}
    vectors, places = vectors.astype(int), 3 ** np.arange(dimension)
    members = np.bincount(vectors @ places, minlength=3**dimension)
    if members.max() > 1:
        return {"failure": "a vector is there twice"}
    first, second = np.triu_indices(len(vectors), 1)
    if members[(-vectors[first] - vectors[second]) % 3 @ places].any():
        return {"failure": "three of the vectors lie on a line"}
    return {"composite": len(vectors)}
