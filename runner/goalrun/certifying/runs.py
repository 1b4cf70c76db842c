"""The incumbent's result on one set of instances, beside those that it is held against."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from goalrun.goal.model import Goal
from goalrun.records.describe import number, summary_of
from goalrun.records.events import Finding
from goalrun.scoring.measurement import Failure
from goalrun.scoring.score_line import Score


@dataclass(frozen=True)
class Runs:
    name: str
    incumbent: Score | Failure
    baseline: Score | Failure
    known: Mapping[str, Score | Failure]  # by the method's path


def against_baseline(
    goal: Goal,
    check: Literal["regime", "fresh"],
    where: str,
    ours: Score | Failure,
    theirs: Score | Failure,
    is_exact: bool,
) -> Finding:
    """Other instances have another scale, so the baseline is the yardstick and not the bar."""
    if isinstance(ours, Failure):
        return Finding(check, "not met", f"It fails on {where}: {summary_of(ours.reason)}.")
    scores = f"On {where} it scores {number(ours.composite)}"
    if isinstance(theirs, Score) and goal.merit(ours.composite) < goal.merit(theirs.composite):
        return Finding(
            check,
            "not met",
            f"{scores}, which is worse than the baseline's {number(theirs.composite)}.",
        )
    baseline = number(theirs.composite) if isinstance(theirs, Score) else "fails"
    return Finding(
        check, "certified" if is_exact else "supported", f"{scores}, and the baseline {baseline}."
    )
