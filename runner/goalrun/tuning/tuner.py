"""Tuning the constants of a cycle's most promising proposals. Every evaluation is a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from goalrun.campaign import Campaign
from goalrun.proposers.genetic.sites import tidy
from goalrun.records.history import Cycle, History, Trial
from goalrun.storage.snapshots import Snapshot
from goalrun.trialling import Trials
from goalrun.tuning import optimisers
from goalrun.tuning.attempts import Attempts
from goalrun.tuning.constants import Constant, Skeleton, skeleton_of
from goalrun.tuning.promise import by_predicted_error, by_score

ROUGH_TRIALS, SMOOTH_TRIALS, REFIT_TRIALS = 16, 240, 60
_TRIALS_PER_CONSTANT = 15  # for a smooth score with no cases
_ENOUGH = 40  # trials; after a shorter tuning by cases, the next proposal gets one too
_SLOW_SECONDS = 60  # where a trial may take longer, every tuning is a short one
_MOST_SMOOTH, _MOST_ROUGH = 16, 6  # constants at once
_ROUNDINGS = (0.001, 0.02)


def tune(campaign: Campaign, cycle: Cycle, trials: Trials, random: Random) -> None:
    history = campaign.history
    is_smooth = history.is_smooth(cycle.proposals)
    scored = [it for it in cycle.proposals if it.score]
    with_cases = [it for it in scored if it.residuals and is_smooth]
    is_slow = max(campaign.goal.limits.seconds, history.epoch.seconds) > _SLOW_SECONDS
    spent, operators = 0, set()
    for trial in by_predicted_error(with_cases, history) or by_score(scored, history):
        parent = campaign.solution_of(history.trials[trial.parent or 0])
        whole = skeleton_of(campaign.solution_of(trial), parent)
        if not whole.constants or trial.origin.operator in operators:
            continue
        operators.add(trial.origin.operator)
        tuning = _Tuning(trial, parent, trials, history, random, is_slow)
        if not with_cases:
            return tuning.descend(whole) if is_smooth else tuning.evolve(whole)
        if (spent := spent + tuning.fit_cases(whole)) >= _ENOUGH or is_slow:
            return None
    return None


@dataclass(frozen=True)
class _Tuning:
    trial: Trial
    parent: Snapshot
    trials: Trials
    history: History
    random: Random
    is_slow: bool

    @property
    def _sign(self) -> int:
        return -self.history.epoch.sign

    @property
    def _inherited(self) -> list[float]:
        return skeleton_of(self.parent, self.parent).values

    def evolve(self, whole: Skeleton) -> None:
        attempts = self._attempts(whole, _MOST_ROUGH, ROUGH_TRIALS)
        optimisers.evolve(attempts.skeleton, self._inherited, self._sign, attempts, self.random)

    def descend(self, whole: Skeleton) -> None:
        allowance = _TRIALS_PER_CONSTANT * min(_MOST_ROUGH, len(whole.constants))
        attempts = self._attempts(whole, _MOST_ROUGH, allowance)
        optimisers.descend(attempts.skeleton, self._sign, attempts)
        self._try_rounding(attempts)

    def fit_cases(self, whole: Skeleton) -> int:
        """Returns how many points it asked for."""
        attempts = self._attempts(whole, _MOST_SMOOTH, SMOOTH_TRIALS)
        skeleton = attempts.skeleton
        optimisers.fit_cases(skeleton, self.trial, attempts)
        if not self.is_slow and any(it.role == "exponent" for it in skeleton.constants):
            # Exponents are usually whole. With those fixed, the few other constants fit quickly.
            best = zip(skeleton.constants, attempts.best(self.history), strict=True)
            solution = skeleton.filled(
                [round(value) if it.role == "exponent" else value for it, value in best]
            )
            if free := [
                it for it in skeleton_of(solution, self.parent).constants if it.role != "exponent"
            ]:
                refit = self._attempts(Skeleton(solution, free), _MOST_SMOOTH, REFIT_TRIALS)
                optimisers.fit_cases(refit.skeleton, self.trial, refit)
                self._try_rounding(refit)
        self._try_rounding(attempts)
        return len(attempts.asked)

    def _attempts(self, whole: Skeleton, most: int, allowance: int) -> Attempts:
        """On the new constants, and as many of the others as there is room for."""
        shuffled, inherited = (
            self.random.sample(list(whole.constants), len(whole.constants)),
            self._inherited,
        )
        chosen = set(sorted(shuffled, key=lambda it: it.value in inherited)[:most])
        part = Skeleton(whole.solution, [it for it in whole.constants if it in chosen])
        return Attempts(part, self.trial, self.trials, ROUGH_TRIALS if self.is_slow else allowance)

    def _try_rounding(self, attempts: Attempts) -> None:
        """1.9997 is probably 2, and then the error may vanish and some parts with it."""
        skeleton, best = attempts.skeleton, attempts.best(self.history)
        attempts.score(
            [tidy(skeleton.filled(_rounded(skeleton.constants, best, it))) for it in _ROUNDINGS]
        )


def _rounded(
    constants: Sequence[Constant], values: Sequence[float], tolerance: float
) -> list[float]:
    halves = [round(2 * value) / 2 if abs(value) < 1e15 else value for value in values]
    return [
        half if abs(half - value) < tolerance and (half or it.role != "scale") else value
        for it, value, half in zip(constants, values, halves, strict=True)
    ]
