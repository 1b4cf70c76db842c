"""The share of points that are labelled rightly, in all and on each spiral."""

import json

import numpy as np


def score():
    truth = np.load("answers/labels.npy")
    try:
        given = np.asarray(np.load("out/labels.npy", allow_pickle=False))
    except (OSError, ValueError, EOFError):
        return {"failure": "out/labels.npy is missing, or is not a plain array"}
    if given.shape != truth.shape or given.dtype.kind not in "iu":
        return {"failure": f"out/labels.npy must hold {len(truth)} whole numbers"}
    right = given == truth
    return {
        "categories": {f"spiral {it}": right[truth == it].mean() for it in range(3)},
        "composite": right.mean(),
        "failingCount": int((~right).sum()),
        "cases": right.astype(float).tolist(),
    }


print(json.dumps(score()))
