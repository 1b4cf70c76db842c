"""A task whose trials cost next to nothing, and a model that answers it at once."""

import contextlib
import os
import random
import sys

from common import REPOSITORY

sys.path.append(str(REPOSITORY / "tests"))
from support.model_server import ModelServer, says

SOLUTION = '''\
"""Fits a curve."""


# EVOLVE-BLOCK-START
def f(x):
    return {} * x + {}
# EVOLVE-BLOCK-END
'''
SCORER = """\
import math

POINTS = [(x / 4, math.sin(x) + x / 3) for x in range(1, 7)]


def score(solution):
    errors = [min(9.0, abs(float(solution.f(x)) - y)) for x, y in POINTS]
    # Rounded, so that ever longer expressions do not go on gaining.
    return {"categories": {"worst": -max(errors)}, "composite": -round(sum(errors) / 6, 2)}
"""
FILES = {
    "goal.md": "---\nscore: harness/grade.py:score\n---\n\n# Goal\n\nFit the curve.\n",
    "solution/main.py": SOLUTION.format(1.0, 0.0),
    "harness/grade.py": SCORER,
}
BY_A_MODEL = ("--model", "instant", "--memory", "none", "--no-tuning")


def reply():
    slope, intercept = (round(random.uniform(-2, 2), 6) for _ in range(2))
    return (
        f"Hypothesis: a slope of {slope} follows the points more closely\n"
        "Next: move the intercept\n\n"
        f"solution/main.py\n```python\n{SOLUTION.format(slope, intercept)}```"
    )


@contextlib.contextmanager
def instant_model():
    with ModelServer() as server:
        server.script = [lambda _: says(reply())]
        os.environ["OPENAI_BASE_URL"] = server.url
        yield
