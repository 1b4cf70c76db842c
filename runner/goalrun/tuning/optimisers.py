"""Library optimisers over a skeleton's constants. Each point that they ask for is a trial."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from goalrun.records.history import Trial
from goalrun.tuning.constants import Skeleton

Vector = NDArray[np.float64]

_GENERATION = 8
_LEAST_GAIN = 0.004  # of the squared error, in one step
_FIRST_SPREAD, _SETTLED_SPREAD = 0.3, 0.1  # of a constant's logarithm
_WIDEST_LOG = 50
_MILD_POWER, _WILD_POWER = 2, 5


class SpentError(Exception):
    """The tuning's allowance of trials, or the campaign's, has run out."""


class _RunawayError(Exception):
    """The power at this place is heading for infinity."""


class Trying(Protocol):
    def __call__(self, points: Sequence[Sequence[float]], fine: bool = False) -> list[Trial]:
        """Scores the skeleton with each set of values, side by side. Raises SpentError."""


def residuals(trial: Trial) -> Vector:
    return np.frombuffer(trial.residuals, "<f8")


@dataclass(frozen=True)
class _Space:
    """The origin is `start`, and a step of 1 is a large change to any constant."""

    start: Sequence[float]
    by_factor: Sequence[bool]  # these keep their sign

    def values_at(self, point: Vector) -> list[float]:
        return [
            value * math.exp(min(_WIDEST_LOG, step))
            if by_factor
            else value + step * max(1, abs(value))
            for value, by_factor, step in zip(
                self.start, self.by_factor, point.tolist(), strict=True
            )
        ]


def _first_space(skeleton: Skeleton) -> _Space:
    return _Space(skeleton.values, [it.role == "scale" for it in skeleton.constants])


def fit_cases(skeleton: Skeleton, start: Trial, attempt: Trying) -> None:
    """Least squares on the per-case errors, which tell far more than their mean does."""
    roles, values = [it.role for it in skeleton.constants], skeleton.values
    mild = [
        at for at, role in enumerate(roles) if role == "power" and abs(values[at]) <= _MILD_POWER
    ]

    def watched(points: Sequence[Sequence[float]], fine: bool = False) -> list[Trial]:
        if wild := [at for at in mild if abs(points[0][at]) > _WILD_POWER]:
            raise _RunawayError(wild[-1])
        return attempt(points, fine)

    def descend_from(values: list[float]) -> None:
        # Two steps find each weight's sign. By factors, the valleys after that are straighter.
        scales = [role == "scale" for role in roles]
        values = _least_squares(_Space(values, scales), start, watched, most_steps=2)
        by_factor = [
            role == "scale" or (role in ("weight", "power") and abs(it) > 1e-4)
            for role, it in zip(roles, values, strict=True)
        ]
        _least_squares(_Space(values, by_factor), start, watched)

    with _quietly(), contextlib.suppress(_RunawayError):
        try:
            descend_from(values)
        except _RunawayError as error:
            # (1 + x / p) ** p bends one way for p > 0 and the other for p < 0, with infinity between.
            descend_from([-it if at == error.args[0] else it for at, it in enumerate(values)])


def _least_squares(
    space: _Space, start: Trial, attempt: Trying, most_steps: int = 100
) -> list[float]:
    from scipy.optimize import least_squares

    size, failed = len(space.start), np.full(len(residuals(start)), np.nan)
    steps = itertools.count(1)

    def errors(points: Sequence[Vector], fine: bool = False) -> list[Vector]:
        trials = attempt(list(map(space.values_at, points)), fine)
        return [residuals(it) if it.score and it.residuals else failed for it in trials]

    def errors_at(point: Vector) -> Vector:
        return errors([point])[0]

    def slopes(point: Vector) -> Vector:
        here = errors_at(point)
        if next(steps) > most_steps:
            return np.zeros((len(here), size))  # which ends the descent at no cost
        # An error has no sign, so a step must be too short to carry it through zero.
        step = min(1e-5, max(1e-8, 1e-3 * float(np.median(here))))
        beside = errors(list(point + step * np.eye(size)), fine=True)
        return np.nan_to_num((np.array(beside) - here).T / step, posinf=0, neginf=0)

    if not np.isfinite(errors_at(np.zeros(size))).all():
        raise SpentError
    return space.values_at(
        least_squares(errors_at, np.zeros(size), slopes, ftol=_LEAST_GAIN, xtol=1e-7, gtol=1e-14).x
    )


def descend(skeleton: Skeleton, sign: float, attempt: Trying) -> None:
    """For a smooth score with no cases. `sign` turns it into a loss."""
    from scipy.optimize import minimize

    def loss(point: Vector) -> float:
        (trial,) = attempt([_first_space(skeleton).values_at(point)])
        return sign * trial.score.composite if trial.score else math.inf

    with _quietly():
        minimize(loss, np.zeros(len(skeleton.constants)), method="COBYQA", tol=1e-3)


def evolve(
    skeleton: Skeleton, settled: Container[float], sign: float, attempt: Trying, random: Random
) -> None:
    """CMA-ES, for a score that moves in steps or is noisy. `settled` values move less."""
    from cmaes import CMA

    values = skeleton.values
    spreads = [_SETTLED_SPREAD if it in settled else _FIRST_SPREAD for it in values]
    optimiser = CMA(
        np.zeros(max(2, len(values))), 1, seed=random.getrandbits(31), population_size=_GENERATION
    )
    with _quietly():
        while True:
            points = [optimiser.ask() for _ in range(_GENERATION)]
            trials = attempt(
                [list(map(_scaled, values, it[: len(values)] * spreads)) for it in points]
            )
            losses = [sign * it.score.composite if it.score else 1e200 for it in trials]
            if len(set(losses)) == 1:
                return  # the constants make no difference
            optimiser.tell(list(zip(points, losses, strict=True)))


def _scaled(value: float, step: float) -> float:
    return float(f"{value * math.exp(step) if value else step:.3g}")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with (
        contextlib.suppress(SpentError, np.linalg.LinAlgError),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
