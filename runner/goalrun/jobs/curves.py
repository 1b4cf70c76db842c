"""Training curves, read from what a job prints."""

import math
import re

from goalrun.records.events import Curves

MOST_CURVES, MOST_POINTS = 20, 500
_LONGEST_LINE = 2000
_STEP = re.compile(
    r"(?<![\w/])(global_step|step|iteration|iter|epoch)[\"']?\s*[=:]?\s*\[?(\d{1,15})\b", re.I
)
_VALUE = re.compile(
    r"(?<![\w/.-])([A-Za-z_][\w/.-]{0,60})[\"']?\s*[=:]\s*[\"']?(-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)(?![\w:/])",
    re.ASCII,
)


def curves_in(printed: str) -> Curves:
    """A line counts if it has a step, as in `step=10 loss=0.5` or `{"epoch": 1, "loss": 0.5}`."""
    points: dict[str, dict[int, float]] = {}
    for line in printed.splitlines():
        if len(line) > _LONGEST_LINE or not (steps := _STEP.findall(line)):
            continue
        step = int(min(steps, key=lambda it: it[0].lower() == "epoch")[1])
        counters = {name for name, _ in steps}
        for name, digits in _VALUE.findall(line):
            has_room = name in points or len(points) < MOST_CURVES
            if name not in counters and has_room and math.isfinite(value := float(digits)):
                points.setdefault(name, {})[step] = value
    return {name: _thinned(list(curve.items())) for name, curve in points.items()}


def _thinned(curve: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """By a power of two, so that a growing curve keeps the points that it has already shown."""
    stride = 1 << (math.ceil(len(curve) / (MOST_POINTS - 1)) - 1).bit_length()
    return [*curve[:-1:stride], curve[-1]]
