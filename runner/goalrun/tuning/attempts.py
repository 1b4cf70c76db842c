"""An optimiser's evaluations of one skeleton, as trials."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from goalrun.proposers.base import Proposal
from goalrun.records.history import History, Trial
from goalrun.storage.snapshots import Snapshot
from goalrun.trialling import Trials
from goalrun.tuning.constants import Skeleton
from goalrun.tuning.optimisers import SpentError

_TUNED = ", with tuned constants"


class Attempts:
    def __init__(self, skeleton: Skeleton, trial: Trial, trials: Trials, allowance: int) -> None:
        self.skeleton = skeleton
        self.asked = {skeleton.solution.hash}  # whether new or not, so that a resumed cycle agrees
        self._trial = trial
        self._trials = trials
        self._allowance = allowance
        self._scored: list[tuple[Trial, Sequence[float]]] = []

    def __call__(self, points: Sequence[Sequence[float]], fine: bool = False) -> list[Trial]:
        if not all(math.isfinite(value) for point in points for value in point):
            raise SpentError
        solutions = list(map(self.skeleton.filled, points))
        self.asked.update(it.hash for it in solutions)
        if len(self.asked) > self._allowance + 1:
            raise SpentError
        results = self.score(solutions, fine)
        if len(results) < len(points):
            raise SpentError
        self._scored += [it for it in zip(results, points, strict=True) if it[0].score]
        return results

    def score(self, solutions: Sequence[Snapshot], fine: bool = False) -> list[Trial]:
        trial = self._trial
        origin = replace(trial.origin, tunes=trial.number, fine=fine, prompt=None, request=None)
        why = trial.hypothesis + _TUNED, trial.next_hypothesis
        return self._trials.results_of(
            [Proposal(it, *why, origin) for it in solutions], trial.parent or 0
        )

    def best(self, history: History) -> Sequence[float]:
        found = max(self._scored, key=lambda it: history.merit(it[0].line), default=None)
        return found[1] if found else self.skeleton.values
