"""Whether a trial's score line can be held against the baseline's."""

from goalrun.goal.model import Goal
from goalrun.scoring.score_line import Score, shortfall


def is_failure_score(score: Score, baseline: Score, goal: Goal) -> bool:
    """A harness's 0 for a failure does harm only where real scores are worse than that."""
    is_better = goal.merit(score.composite) > goal.merit(baseline.composite)
    return is_better and score.composite in goal.failure_scores


def flaw_in(score: Score, baseline: Score, goal: Goal) -> str | None:
    if is_failure_score(score, baseline, goal):
        return f"it scores exactly {score.composite:g}, which `failure_scores` says means a failure"
    return shortfall(score, baseline)
