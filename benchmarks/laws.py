"""Recovering physical laws from 48 measurements, with no model.

The ten are drawn by lot from two lists of textbook laws that were written after the search had been
tuned, and on none of which it was. A law is recovered if its error is within 1% on inputs that reach
half as far again as dev's.
"""

import io
import statistics
import sys
from random import Random

import numpy as np
from common import QUIETLY, REPOSITORY, SEEDS, goalrun, scratch_campaign, side_by_side

TRIALS, TOLERANCE, FEWEST_RECOVERED = 3000, 0.01, 8
SCORER = REPOSITORY / "runner/goalrun/templates/law/harness/grade.py"
GOAL = """\
---
solution: solution/law.py
score: harness/grade.py:score
bar: {composite: 0.00001}
minimise: true
---
"""

START = (
    "import numpy as np\n# EVOLVE-BLOCK-START\ndef law({}):\n    return 1.0\n# EVOLVE-BLOCK-END\n"
)

USUAL, SLOW, FAST, ANGLE = (1, 3), (1, 2), (3, 6), (0.3, 1.7)
PRODUCTS_OF_POWERS = {
    "spring energy": ("k * x**2 / 2", {"k": USUAL, "x": USUAL}),
    "pendulum period": ("2 * pi * sqrt(l / g)", {"l": USUAL, "g": USUAL}),
    "radiant flux": ("p / (4 * pi * r**2)", {"p": USUAL, "r": USUAL}),
    "orbital period": ("2 * pi * sqrt(a**3 / m)", {"a": USUAL, "m": USUAL}),
    "speed of sound": ("sqrt(g * p / d)", {"g": USUAL, "p": USUAL, "d": USUAL}),
    "Stokes drag": ("6 * pi * n * r * v", {"n": USUAL, "r": USUAL, "v": USUAL}),
    "Poiseuille flow": ("pi * p * r**4 / (8 * l)", {"p": USUAL, "r": USUAL, "l": USUAL}),
    "Larmor power": ("q**2 * a**2 / (6 * pi * c**3)", {"q": USUAL, "a": USUAL, "c": USUAL}),
    "resonant frequency": ("1 / (2 * pi * sqrt(l * c))", {"l": USUAL, "c": USUAL}),
    "ideal gas pressure": ("8.314 * n * t / v", {"n": USUAL, "t": USUAL, "v": USUAL}),
}
OTHERS = {
    "relativistic momentum": ("m * v / sqrt(1 - v**2 / c**2)", {"m": USUAL, "v": SLOW, "c": FAST}),
    "Doppler shift": ("w / (1 - v / c)", {"w": USUAL, "v": SLOW, "c": FAST}),
    "torque": ("r * f * sin(t)", {"r": USUAL, "f": USUAL, "t": ANGLE}),
    "shear modulus": ("y / (2 * (1 + s))", {"y": USUAL, "s": (0.1, 0.4)}),
    "gas energy": ("p * v / (g - 1)", {"p": USUAL, "v": USUAL, "g": (1.3, 1.7)}),
    "radioactive decay": ("n * exp(-t / l)", {"n": USUAL, "t": USUAL, "l": USUAL}),
    "reduced mass": ("m * n / (m + n)", {"m": USUAL, "n": USUAL}),
    "refraction": ("arcsin(n * sin(t))", {"n": (0.3, 0.7), "t": ANGLE}),
    "Planck oscillator": ("w / (exp(w / t) - 1)", {"w": USUAL, "t": USUAL}),
    "angular distribution": ("b * (1 + a * cos(t))", {"b": USUAL, "a": (0.2, 0.6), "t": ANGLE}),
}
lot = Random(0)
LAWS = dict(
    [*lot.sample(list(PRODUCTS_OF_POWERS.items()), 5), *lot.sample(list(OTHERS.items()), 5)]
)


def table(columns):
    text = io.StringIO()
    np.savetxt(
        text,
        np.column_stack(list(columns.values())),
        "%.12g",
        ",",
        header=",".join(columns),
        comments="",
    )
    return text.getvalue()


def scored(name, solution, random, count, reach, *command):
    """Runs the command on new measurements. Returns its result, and the solution afterwards."""
    formula, ranges = LAWS[name]
    inputs = {
        it: random.uniform(low, high + reach * (high - low), count)
        for it, (low, high) in ranges.items()
    }
    files = {
        **QUIETLY,
        "goal.md": GOAL,
        "harness/grade.py": SCORER.read_text(),
        "solution/law.py": solution,
        "eval/dev/inputs.csv": table(inputs),
        "../answers/measured.csv": table({"y": eval(formula, vars(np) | inputs)}),
    }
    with scratch_campaign(files) as root:
        goalrun(root, "seal", "dev", "--answers", "../answers")
        return goalrun(root, *command)[0], (root / "solution/law.py").read_text()


def recovered(name, seed):
    """The trials taken, and the error beyond dev's range."""
    random, arguments = np.random.default_rng(seed), ", ".join(LAWS[name][1])
    start = START.format(arguments)
    status, found = scored(name, start, random, 48, 0, "run", "--seed", seed, "--trials", TRIALS)
    line, _ = scored(name, found, random, 200, 0.5, "score")
    return status["trials"], line.get("composite", np.inf)


results = side_by_side(recovered, [(name, seed) for name in LAWS for seed in SEEDS])
successes = []
for name in LAWS:
    trials, errors = zip(*(next(results) for _ in SEEDS), strict=True)
    successes.append([error <= TOLERANCE for error in errors])
    print(
        f"{name}: {sum(successes[-1])} of {len(SEEDS)} seeds; median error {statistics.median(errors):.1e} "
        f"({min(errors):.1e} to {max(errors):.1e}) after {statistics.median(trials)} trials",
        flush=True,
    )
counts = [sum(column) for column in zip(*successes, strict=True)]
print(f"Recovered, by seed: {counts} of {len(LAWS)}")
sys.exit("A target was missed." if statistics.median(counts) < FEWEST_RECOVERED else 0)
