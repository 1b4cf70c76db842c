"""Makes the holdout. With `dev`, it makes dev and the training set instead."""

import os
import sys
from pathlib import Path

import numpy as np

TURNS, NOISE = 1.25, 0.09
random = np.random.default_rng(int(os.environ["GOALRUN_SEED"]))


def write(count, points_folder, labels_folder):
    labels, along = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * (TURNS * along + labels / 3)
    points = 2 * along[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    points += random.normal(0, NOISE, points.shape)
    for folder, name, values in (
        (points_folder, "points", points),
        (labels_folder, "labels", labels),
    ):
        Path("out", folder).mkdir(parents=True, exist_ok=True)
        np.save(Path("out", folder, name), values)


if sys.argv[1:] == ["dev"]:
    write(6000, "data/spirals", "data/spirals")
    write(1500, "dev/inputs", "dev/answers")
else:
    write(1500, "holdout/inputs", "holdout/answers")
