"""The certificate: the definition itself, on every triple, in whole numbers."""

from itertools import combinations
from pathlib import Path


def check(solution):
    dimension = int(Path("eval/dev/dimension.txt").read_text())
    vectors = [tuple(row) for row in solution.cap_set(dimension)]
    if any(len(it) != dimension or not set(it) <= {0, 1, 2} for it in vectors):
        return {"failure": "a vector is malformed"}
    distinct = {tuple(map(int, it)) for it in vectors}
    for triple in combinations(distinct, 3):
        if all(sum(entries) % 3 == 0 for entries in zip(*triple, strict=True)):
            return {"failure": f"{triple} lie on a line"}
    return {"composite": len(distinct)}
