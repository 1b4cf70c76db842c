"""Where the cases' errors are known, a part has to earn its place by cutting them."""

import array
import math

from goalrun.records.history import Trial

_COST_OF_A_NODE = 0.1  # as a share of the error


def description_length(error: float, complexity: float) -> float:
    # Rounded, so that the last bits of a machine's linear algebra do not decide.
    return round(math.log(error + 1e-12) + _COST_OF_A_NODE * complexity, 6)


def length_of(trial: Trial) -> float:
    error = math.hypot(*array.array("d", trial.residuals)) if trial.residuals else math.inf
    return description_length(error, trial.grown)
