"""A stricter reading than the scorer's, sharing no code with it: the worst relative error."""

import csv

import numpy as np


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [[float(value) for value in row] for row in list(csv.reader(file))[1:] if row]


def check(solution):
    errors = []
    # One row at a time, so that no prediction can lean on the other rows.
    for inputs, (measured,) in zip(
        rows("eval/dev/inputs.csv"), rows("answers/measured.csv"), strict=True
    ):
        predicted = np.asarray(solution.law(*(np.array([it]) for it in inputs)), dtype=float).item()
        errors.append(abs(predicted - measured) / (abs(measured) or 1))
    if not np.isfinite(errors).all():
        return {"failure": "law() must return finite numbers"}
    return {"composite": max(errors), "cases": errors}
