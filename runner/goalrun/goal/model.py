"""The goal as one typed value."""

import re
from typing import Any, NamedTuple

from msgspec import Struct

from goalrun.sandbox.base import Limits

LONG_SECONDS = 600


class Fact(NamedTuple):
    """One thing that goal.md says, named as the front matter would name it."""

    name: str
    value: Any
    line: int


class Clause(Struct, frozen=True):
    line: int
    section: str
    text: str
    enforced: bool
    how: str | None


class Bar(Struct, frozen=True):
    composite: float | None = None
    category_floor: float | None = None
    probe_gap: float | None = None
    exclusive: frozenset[str] = frozenset()  # the members written with > or <
    in_percent: bool = False

    @property
    def stated(self) -> bool:
        return (self.composite, self.category_floor, self.probe_gap) != (None, None, None)


class HoldoutBudget(Struct, frozen=True):
    calls: int | None = None
    hours: float | None = None
    total: int | None = None


class Budget(Struct, frozen=True):
    cycles: int | None = None
    trials: int | None = None
    hours: float | None = None
    tokens: int | None = None
    dollars: float | None = None


class AntiGoals(Struct, frozen=True):
    identifiers: bool = False
    scorer_probing: bool = False
    data_file: int | None = None
    literals: int | None = None


class Goal(Struct, frozen=True):
    prose: str = ""  # all of goal.md below the front matter, for the proposer
    clauses: tuple[Clause, ...] = ()

    solution: str = "solution"
    run: str | None = None
    dry_run: str | None = None
    score: str = "harness/score.sh"
    scorer_only: tuple[str, ...] = ()
    generate: str | None = None
    wall: bool = True
    image: str | None = None
    dockerfile: str | None = None
    limits: Limits = Limits()

    minimise: bool = False
    bar: Bar = Bar()
    holdout: HoldoutBudget = HoldoutBudget()
    budget: Budget = Budget()
    saturation_cycles: int | None = None
    spiral_cycles: int | None = None
    min_gain: float = 0
    stall_rule: bool = False
    explore_every: int | None = None
    reread_after: int | None = None
    report_hours: float | None = None
    deterministic: bool = False
    anti_goals: AntiGoals = AntiGoals()

    @property
    def score_function(self) -> tuple[str, str] | None:
        """The file and the function's name, under the calls contract."""
        match = re.fullmatch(r"(\S+\.py):(\w+)", self.score)
        return (match[1], match[2]) if match else None

    @property
    def meets_solution(self) -> bool:
        return bool(self.run or self.score_function or not self.wall)

    @property
    def is_long(self) -> bool:
        return bool(self.limits.gpus or self.dry_run or self.limits.seconds > LONG_SECONDS)

    def merit(self, value: float) -> float:
        """Higher is better, whichever way the composite runs."""
        return -value if self.minimise else value
