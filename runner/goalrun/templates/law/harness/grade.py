"""Compares the law with the measurements. spec.md has the rules."""

import csv

import numpy as np


def columns(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        header, *rows = filter(None, csv.reader(file))
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


def score(solution):
    inputs = columns("eval/dev/inputs.csv")
    (measured,) = columns("answers/measured.csv").values()
    try:
        predicted = np.broadcast_to(np.asarray(solution.law(*inputs.values())), measured.shape)
    except (TypeError, ValueError):
        return {"failure": "law() must return one number for each row"}
    if predicted.dtype.kind not in "biuf" or not (np.abs(predicted) < 1e100).all():
        return {"failure": "law() must return finite real numbers"}
    # Like a logarithm, so that an error is relative, but it also passes smoothly through zero.
    small = np.median(np.abs(measured)) / 20
    errors = np.abs(np.arcsinh(predicted / small) - np.arcsinh(measured / small))
    lower = np.abs(measured) <= np.median(np.abs(measured))
    return {
        "categories": {"small values": rms(errors[lower]), "large values": rms(errors[~lower])},
        "composite": rms(errors),
        "failingCount": int((errors > 0.01).sum()),
        "cases": errors.tolist(),
    }


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))
