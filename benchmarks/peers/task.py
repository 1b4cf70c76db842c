"""The task that every runner gets: a six-line numpy solution, and a scorer of about 1 ms."""

SOLUTION = """\
import numpy as np


# EVOLVE-BLOCK-START
def f(x):
    return {} * np.tanh(x) + {} * x
# EVOLVE-BLOCK-END
"""
SCORER = """\
import numpy as np


def score(solution):
    x = np.linspace(-3, 3, 200)
    errors = np.abs(solution.f(x) - np.sin(x))
    smoothed = sum(errors[i % 200] * 0.5 for i in range(7000)) / 3500
    return {"composite": float(1 / (1 + smoothed))}
"""
BASELINE = SOLUTION.format(0.0, 0.0)
