"""Which of a cycle's proposals would gain most from tuning."""

from collections.abc import Sequence

import numpy as np

from goalrun.records.history import History, Trial
from goalrun.search.parsimony import description_length
from goalrun.tuning.optimisers import Vector, residuals

_GROWTH_DISCOUNT = 0.15  # a new part is judged on its merits once it has been tuned
_NEARBY = 0.5  # of the parent's errors; further off, too many errors have changed sign


def by_score(trials: Sequence[Trial], history: History) -> list[Trial]:
    """A change that left the parent's score as it was has nothing to tune, so it comes last."""

    def promise(trial: Trial) -> tuple[bool, float]:
        before = history.trials[trial.parent or 0].line
        return trial.line.composite != before.composite, history.merit(trial.line)

    return sorted(trials, key=promise, reverse=True)


def by_predicted_error(trials: Sequence[Trial], history: History) -> list[Trial]:
    """A small new term shows in which direction it moves each case's error.

    One regression then says how much of the parent's error it could remove, at no further trial.
    """
    parents = {it.parent: history.trials[it.parent or 0] for it in trials}
    directions = {at: _known_directions(it, history) for at, it in parents.items()}

    def promise(trial: Trial) -> float:
        own, before = residuals(trial), residuals(parents[trial.parent])
        error = float(np.linalg.norm(own))
        if trial.origin.fine and own.shape == before.shape and (own != before).any():
            columns = np.array([own - before, *directions[trial.parent]]).T
            columns /= np.linalg.norm(columns, axis=0)
            steps = np.linalg.lstsq(columns, before, rcond=1e-5)[0]
            error = float(np.linalg.norm(before - columns @ steps))
        added = trial.complexity - parents[trial.parent].complexity
        # Against its own parent, or a long and accurate one would get every turn.
        return description_length(
            error / (float(np.linalg.norm(before)) or 1),
            added * (_GROWTH_DISCOUNT if added > 0 else 1),
        )

    return sorted(trials, key=promise)


def _known_directions(trial: Trial, history: History) -> list[Vector]:
    """How its own constants move its errors, from the slopes that were taken when it was tuned."""
    if trial.origin.tunes is None or not trial.residuals:
        return []
    own = residuals(trial)
    siblings = [
        it
        for it in history.cycles[trial.cycle].trials
        if trial.origin.tunes in (it.number, it.origin.tunes)
        and len(it.residuals) == len(trial.residuals)
    ]
    # Each run of fine trials lies around the point that was tried just before it.
    slopes: list[tuple[Vector, list[Vector]]] = []
    for sibling in siblings:
        if not slopes or not sibling.origin.fine:
            slopes.append((residuals(sibling), []))
        elif (move := residuals(sibling) - slopes[-1][0]).any():
            slopes[-1][1].append(move)
    near = [(np.linalg.norm(centre - own), moves) for centre, moves in slopes if moves]
    distance, moves = min(near, key=lambda it: it[0], default=(0, []))
    return moves if distance < _NEARBY * np.linalg.norm(own) else []
