"""Sums the radii of a valid packing, in floating point. spec.md has the rules."""

from pathlib import Path

import numpy as np

TOLERANCE = 0.0  # a search will spend any that it is given


def score(solution):
    count = int(Path("eval/dev/count.txt").read_text())
    try:
        circles = np.asarray(solution.pack(count), dtype=float)
    except (TypeError, ValueError):
        return {"failure": "pack() must return numbers"}
    if circles.shape != (count, 3) or not np.isfinite(circles).all():
        return {"failure": f"pack() must return {count} rows of x, y and radius"}
    centres, radii = circles[:, :2], circles[:, 2]
    if radii.min() <= 0 or (radii - np.minimum(centres, 1 - centres).min(axis=1)).max() > TOLERANCE:
        return {"failure": "a circle has no size, or leaves the square"}
    first, second = np.triu_indices(count, 1)
    gaps = np.linalg.norm(centres[first] - centres[second], axis=1) - radii[first] - radii[second]
    if gaps.min() < -TOLERANCE:
        return {"failure": f"two circles overlap by {-gaps.min():.3g}"}
    return {
        "composite": radii.sum(),
        "feedback": f"The radii run from {radii.min():.4f} to {radii.max():.4f}.",
    }
