"""The certificate. Every float is a rational, so nothing here is rounded."""

import math
from fractions import Fraction
from itertools import combinations
from pathlib import Path


def check(solution):
    count = int(Path("eval/dev/count.txt").read_text())
    circles = [[Fraction(float(value)) for value in row] for row in solution.pack(count)]
    if len(circles) != count:
        return {"failure": f"there are {len(circles)} circles, not {count}"}
    for at, (x, y, radius) in enumerate(circles):
        if not 0 < radius <= min(x, y, 1 - x, 1 - y):
            return {"failure": f"circle {at} has no size, or leaves the square"}
    for (first, (x, y, r)), (second, (u, v, s)) in combinations(enumerate(circles), 2):
        if (x - u) ** 2 + (y - v) ** 2 < (r + s) ** 2:
            return {"failure": f"circles {first} and {second} overlap"}
    total = sum(radius for _, _, radius in circles)
    nearest = float(total)
    return {"composite": nearest if nearest <= total else math.nextafter(nearest, 0)}
