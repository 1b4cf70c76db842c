"""Makes the measurements. It holds the law, so `scorer_only` keeps it from solutions and agents.

goalrun runs this with the vault's secret in GOALRUN_SEED. `goalrun init` runs it once with `dev`.
"""

import os
import sys
from pathlib import Path

import numpy as np

COLUMNS = "voltage,resistance,reactance"


def write(folder, random, count, low, high):
    inputs = random.uniform(low, high, (count, 3))
    voltage, resistance, reactance = inputs.T
    current = voltage / np.hypot(resistance, reactance)
    for path, header, values in (
        ("inputs/inputs.csv", COLUMNS, inputs),
        ("answers/measured.csv", "current", current),
    ):
        Path("out", folder, path).parent.mkdir(parents=True)
        np.savetxt(Path("out", folder, path), values, "%.12g", ",", header=header, comments="")


if __name__ == "__main__":
    secret = np.random.default_rng(int(os.environ["GOALRUN_SEED"]))
    if sys.argv[1:] == ["dev"]:
        write("dev", secret, 48, 1, 3)
        write("eval/smaller", secret, 48, 0.3, 1)
    else:
        write("probe", secret, 48, 1, 3)
        write("holdout", secret, 200, 3, 9)
