"""The statistics of noisy scores."""

import math
import statistics
from collections.abc import Sequence

from goalrun.records.parts import Scatter
from goalrun.scoring.score_line import Score

# The chance that one useless change is kept, once it has passed the first screening.
_FALSE_KEEP = 0.01


def is_real_gain(gains: Sequence[float], earlier: Scatter) -> bool:
    """A one-sided t-test on paired runs. `earlier` is from the epoch's other comparisons.

    They steady the estimate of the noise, but never lower it: a noisier solution gains nothing.
    """
    from scipy.special import stdtrit

    both = earlier.including(gains)
    freedom, pooled = both.freedom, both.squares / both.freedom
    error = math.sqrt(max(pooled, statistics.variance(gains)) / len(gains))
    return statistics.fmean(gains) > float(stdtrit(freedom, 1 - _FALSE_KEEP)) * error


def mean_score(scores: Sequence[Score]) -> Score:
    def means(tables: Sequence[dict[str, float]]) -> dict[str, float]:
        return {name: statistics.fmean(table[name] for table in tables) for name in tables[0]}

    failing = [it.failing_count for it in scores if it.failing_count is not None]
    return Score(
        categories=means([it.categories for it in scores]),
        composite=statistics.fmean(it.composite for it in scores),
        failing_count=round(statistics.fmean(failing)) if failing else None,
        cases=means([it.cases or {} for it in scores]) or None,
        feedback=scores[-1].feedback,
    )


def gap_error(dev: Sequence[float], probe: Sequence[float], paired: bool) -> float | None:
    """The standard error of dev minus probe, from their cases."""
    if min(len(dev), len(probe)) < 2:
        return None
    if paired:
        variance = statistics.variance([a - b for a, b in zip(dev, probe, strict=True)]) / len(dev)
    else:
        variance = sum(statistics.variance(cases) / len(cases) for cases in (dev, probe))
    # Cases that have all agreed so far still move the gap a whole case at a time.
    one_case = (max(dev) - min(dev)) / len(dev)
    return max(math.sqrt(variance), one_case / 2)


def interval(cases: Sequence[float]) -> tuple[float, float] | None:
    """95%, for the mean of the cases: exact for passes and fails, and Student's otherwise."""
    from scipy.special import betaincinv

    count = len(cases)
    if count < 2:
        return None
    if set(cases) <= {0, 1}:
        passed = sum(cases)
        low = betaincinv(passed, count - passed + 1, 0.025) if passed else 0
        high = betaincinv(passed + 1, count - passed, 0.975) if passed < count else 1
        return float(low), float(high)
    return mean_interval(cases)


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's, at 95%."""
    from scipy.special import stdtrit

    reach = (
        float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / math.sqrt(len(values))
    )
    return statistics.fmean(values) - reach, statistics.fmean(values) + reach
