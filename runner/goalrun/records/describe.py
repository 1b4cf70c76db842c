"""Scores and trials in words, the same wherever they are shown."""

from collections import Counter

from goalrun.records.history import Cycle, Trial
from goalrun.scoring.score_line import Score
from goalrun.text import one_line, some

NO_WALL = "no wall: the solution ran beside the scorer"


def number(value: float) -> str:
    return f"{value:.6g}"


def score_in_words(score: Score, wall: bool = True) -> str:
    details = [one_line(f"{name} {number(value)}") for name, value in score.categories.items()]
    notes = [some(details, 12)] if details else []
    if score.failing_count is not None:
        notes.append(f"{score.failing_count} failing")
    if not wall:
        notes.append(NO_WALL)
    return number(score.composite) + (f" ({'; '.join(notes)})" if notes else "")


def outcome_in_words(trial: Trial) -> str:
    scored = f" at {number(trial.score.composite)}" if trial.score else ""
    reason = f": {summary_of(trial.reason)}" if trial.reason else ""
    return f"{trial.status}{scored}{reason}"


def summary_of(reason: str) -> str:
    """A failure's first line says how it ended, and its last says why."""
    first, *rest = reason.strip().splitlines() or [""]
    return one_line(f"{first}: {rest[-1]}" if rest else first, 300)


def tally(cycle: Cycle) -> str:
    counts = Counter(trial.status for trial in cycle.trials)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def weakest_category(score: Score, minimise: bool) -> str | None:
    sign = -1 if minimise else 1
    return min(score.categories, key=lambda name: sign * score.categories[name], default=None)
