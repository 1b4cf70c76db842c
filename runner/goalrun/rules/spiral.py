"""Whether the probe gap is growing by more than its noise explains.

Three rises in a row happen in most honest campaigns, so a rise must also be large against the
noise. benchmarks/simulate_rules.py measures the false stops and the catches of these constants.
"""

import heapq
import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from goalrun.records.events import WORST_GAP, Flag

_STEEP_RISE = 3.0  # each of these is in units of the noise
_DRIFT_SLACK, _DRIFT_LIMIT = 1.0, 5.0
_FURTHER_GROWTH = 3.0
_REFERENCE_POINTS = 5
_ENOUGH_TO_ESTIMATE = 4


@dataclass(frozen=True)
class Point:
    """One incumbent."""

    dev: float  # higher is better
    gap: float
    error: float | None = None  # the gap's standard error, from per-case scores


@dataclass(frozen=True)
class Trend:
    flag: Flag
    clean_up: bool = False  # the next cycle is to remove artefacts
    stop: bool = False


def assess(points: Sequence[Point], cycles: int | None, cap: float | None) -> Trend:
    """For the last of an epoch's incumbents. `cycles` is goal.md's spiral rule, if it has one."""
    last = points[-1]
    is_wide = _is_wide(last, cap)
    calm: Flag = "wide" if is_wide else "steady"
    if not cycles:
        return Trend(calm)
    if _relapses(points, cap) >= max(1, cycles - 1):
        return Trend("growing", stop=True)
    series = _Series(points)
    alarm, drift = None, 0.0
    for at in range(1, len(points)):
        if alarm is None:
            drift = max(0, drift + series.excess(at) - _DRIFT_SLACK)
            if series.rose_steeply(at, cycles) or (drift > _DRIFT_LIMIT and at >= cycles):
                alarm = at
        elif series.grew_since(alarm, at, cycles):
            return Trend("growing", stop=True)
        elif series.fell_back(alarm, at):
            alarm, drift = None, 0.0
    if alarm == len(points) - 1:
        return Trend("growing", clean_up=True)
    # One leap past the cap has no trend, yet no honest edit could replace what it has memorised.
    leapt = is_wide and series.gaps[-1] > series.gaps[0] + _STEEP_RISE * series.noise(0)
    return Trend(calm if alarm is None else "growing", clean_up=leapt)


def _is_wide(point: Point, cap: float | None) -> bool:
    return point.gap == WORST_GAP or (cap is not None and point.gap > cap + 1e-12)


def _relapses(points: Sequence[Point], cap: float | None) -> int:
    """How often what a clean-up removed came straight back: a gain that was mostly gap."""
    return sum(
        _is_wide(before, cap)
        and cleaned.dev < before.dev
        and not _is_wide(cleaned, cap)
        and _is_wide(after, cap)
        and after.gap - cleaned.gap >= (after.dev - cleaned.dev) / 2
        for before, cleaned, after in zip(points, points[1:], points[2:], strict=False)
    )


def _scatters(steps: Sequence[float]) -> Iterator[float]:
    """Of each longer run of steps about its median, so that a steady rise is not taken for noise."""
    lower: list[float] = []  # heaps of the two halves, this one negated
    upper: list[float] = []
    difference = 0.0  # between their sums, which is the distance from the median
    for count, step in enumerate(steps, 1):
        if count % 2:
            moved = heapq.heappushpop(upper, step)
            heapq.heappush(lower, -moved)
            difference += step - 2 * moved
        else:
            moved = -heapq.heappushpop(lower, -step)
            heapq.heappush(upper, moved)
            difference += 2 * moved - step
        median = -lower[0] * (count % 2)  # itself in neither half
        yield (difference + median) / (count - 1) / 1.13 if count > 1 else 0


class _Series:
    def __init__(self, points: Sequence[Point]) -> None:
        self._points = points
        scale = max(max(abs(point.dev) for point in points), 1e-9)
        self._rounding = 1e-9 * scale
        # A failure on the probe counts as a large rise each time, so it cannot hide a spiral.
        self.gaps: list[float] = []
        for point in points:
            failed = point.gap == WORST_GAP
            self.gaps.append(max(self.gaps, default=0) + scale if failed else point.gap)
        steps = [
            0 if WORST_GAP in (before.gap, after.gap) else after.gap - before.gap
            for before, after in itertools.pairwise(points)
        ]
        self._scatters = [0, *_scatters(steps)]

    def noise(self, at: int, scatter_until: int | None = None) -> float:
        """From the cases at that point, or from the scatter of the gaps up to it."""
        scatter = self._scatters[at if scatter_until is None else scatter_until]
        return max(scatter, self._points[at].error or 0, self._rounding)

    def rose_steeply(self, at: int, cycles: int) -> bool:
        start = at - cycles
        if start < 0:
            return False
        window = self.gaps[start : at + 1]
        if any(after <= before + self._rounding for before, after in itertools.pairwise(window)):
            return False
        rise, gain = window[-1] - window[0], self._points[at].dev - self._points[start].dev
        # While the noise is unknown, the sign of memorising is a gain that the probe does not share.
        noise_is_known = start >= _ENOUGH_TO_ESTIMATE
        return rise > _STEEP_RISE * self.noise(start) and (noise_is_known or rise >= gain / 2)

    def excess(self, at: int) -> float:
        """Over the epoch's first gaps, for a one-sided CUSUM."""
        return (
            (self.gaps[at] - self._reference(at)) / self.noise(at) if at >= _REFERENCE_POINTS else 0
        )

    def grew_since(self, alarm: int, at: int, cycles: int) -> bool:
        noise = self.noise(max(0, alarm - cycles), scatter_until=at)
        return self.gaps[at] > self.gaps[alarm] + _FURTHER_GROWTH * noise

    def fell_back(self, alarm: int, at: int) -> bool:
        return self.gaps[at] < (self._reference(alarm) + self.gaps[alarm]) / 2

    def _reference(self, at: int) -> float:
        return statistics.fmean(self.gaps[: min(at, _REFERENCE_POINTS)])
