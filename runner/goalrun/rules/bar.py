"""The bar, clause by clause."""

from dataclasses import dataclass

from goalrun.goal.model import Goal
from goalrun.records.describe import number, weakest_category
from goalrun.records.events import Probe
from goalrun.scoring.score_line import Score
from goalrun.text import one_line


@dataclass(frozen=True)
class Check:
    clause: str
    met: bool
    text: str  # never holds a probe's number


def score_checks(goal: Goal, score: Score) -> list[Check]:
    checks = []
    if (bar := goal.bar.composite) is not None:
        checks.append(_compare(goal, "composite", "composite", score.composite, bar))
    if (floor := goal.bar.category_floor) is not None:
        if (weakest := weakest_category(score, goal.minimise)) is None:
            checks.append(Check("category_floor", False, "the scorer gives no categories"))
        else:
            label = f"weakest category ({one_line(weakest)})"
            checks.append(_compare(goal, "category_floor", label, score.categories[weakest], floor))
    return checks


def all_checks(goal: Goal, score: Score, probe: Probe | None) -> list[Check]:
    checks = score_checks(goal, score)
    if (cap := goal.bar.probe_gap) is not None:
        met = probe is not None and _reaches(-probe.gap, -cap, "probe_gap" in goal.bar.exclusive)
        state = "is unknown: there is no probe" if not probe else "is within" if met else "is over"
        checks.append(
            Check("probe_gap", met, f"probe gap {state}" + f" {number(cap)}" * bool(probe))
        )
    return checks


def clears(goal: Goal, score: Score, probe: Probe | None) -> bool:
    return goal.bar.stated and all(check.met for check in all_checks(goal, score, probe))


def miss(goal: Goal, score: Score) -> float:
    """How far the composite or the weakest category is from the bar."""
    weakest = min(map(goal.merit, score.categories.values()), default=goal.merit(score.composite))
    reached = (
        (goal.bar.composite, goal.merit(score.composite)),
        (goal.bar.category_floor, weakest),
    )
    return max(
        [0, *(goal.merit(needed) - merit for needed, merit in reached if needed is not None)]
    )


def _compare(goal: Goal, clause: str, label: str, value: float, needed: float) -> Check:
    exclusive = clause in goal.bar.exclusive
    sign = ("<" if goal.minimise else ">") + ("" if exclusive else "=")
    met = _reaches(goal.merit(value), goal.merit(needed), exclusive)
    return Check(clause, met, f"{label} {number(value)}, needs {sign} {number(needed)}")


def _reaches(value: float, needed: float, exclusive: bool) -> bool:
    """A mean of exactly 19 in 20 must reach 0.95, however it was rounded."""
    rounding = 1e-13 * max(abs(needed), 1e-3)
    return value > needed + rounding if exclusive else value >= needed - rounding
