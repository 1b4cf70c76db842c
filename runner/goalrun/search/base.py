"""The search seam: a population and a seeded generator in, a plan for each trial out."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal

from goalrun.records.history import Trial
from goalrun.search.population import Population

# `sample` starts afresh, and hears nothing of other trials.
Move = Literal["mutate", "recombine", "reflect", "sample"]


@dataclass(frozen=True)
class Pick:
    parent: Trial
    move: Move = "mutate"
    mate: Trial | None = None
    island: int | None = None


Strategy = Callable[[Population, Random, int], list[Pick]]
