"""The score again, sharing no code with the scorer.

It asks for one row at a time, so that no prediction can lean on the other rows.
"""

import csv
import math
import statistics

import numpy as np


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [[float(value) for value in row] for row in list(csv.reader(file))[1:] if row]


def check(solution):
    measured = [value for (value,) in rows("answers/measured.csv")]
    small = statistics.median(map(abs, measured)) / 20
    errors = []
    for inputs, value in zip(rows("eval/dev/inputs.csv"), measured, strict=True):
        predicted = np.asarray(solution.law(*(np.array([it]) for it in inputs)), dtype=float).item()
        errors.append(abs(math.asinh(predicted / small) - math.asinh(value / small)))
    return {"composite": math.hypot(*errors) / math.sqrt(len(errors)), "cases": errors}
