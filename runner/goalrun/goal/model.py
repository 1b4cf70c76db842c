"""The goal as one typed value."""

import re
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from goalrun.sandbox.base import Limits

LONG_SECONDS = 600
USUAL_PAIRS = 4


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
    needs: tuple[str, ...] = ()  # the splits without which it is only advice


class Bar(Struct, frozen=True):
    composite: float | None = None
    category_floor: float | None = None
    probe_gap: float | None = None
    exclusive: frozenset[str] = frozenset()  # the members written with > or <
    metric: str | None = None  # what goal.md calls the composite
    on_holdout: bool = False
    unit: str | None = None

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

    def caps(self, tokens: int | None, dollars: float | None) -> tuple[int | None, float | None]:
        """The tighter of this budget and the settings' caps."""
        return (
            min(filter(None, (tokens, self.tokens)), default=None),
            min(filter(None, (dollars, self.dollars)), default=None),
        )


class AntiGoals(Struct, frozen=True):
    identifiers: bool = False
    scorer_probing: bool = False
    data_file: int | None = None
    literals: int | None = None
    complexity: int | None = None
    growth: float | None = None  # as a multiple of the baseline's size
    new_files: bool = False


class ModelAccess(Struct, frozen=True):
    """The sandboxes that may call one model while a solution is scored."""

    roles: tuple[str, ...] = field(default=(), name="for")
    name: str | None = None
    prefix: str | None = None  # of a harness's own variables
    tokens: int | None = None  # for the solution, in one run


class Packages(Struct, frozen=True):
    solution: tuple[str, ...] = ()
    scorer: tuple[str, ...] = ()


class Stage(Struct, frozen=True):
    """A cheap way to score, which only screens trials."""

    score: str
    run: str | None = None
    threshold: float | None = None


class Certification(Struct, frozen=True):
    checker: str | None = None
    exact: bool = False
    covers: str | None = None
    known_result: float | None = None
    tolerance: float = 1e-9
    regimes: tuple[str, ...] = ()
    known_methods: tuple[str, ...] = ()


class Controls(Struct, frozen=True):
    good: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()


class Restatement(Struct, frozen=True):
    rename: tuple[str, ...] = ()
    shift: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    reorder: tuple[str, ...] = ()
    reformat: bool = False


class Goal(Struct, frozen=True):
    prose: str = ""  # all of goal.md below the front matter, for the proposer
    clauses: tuple[Clause, ...] = ()

    solution: str = "solution"
    run: str | None = None
    dry_run: str | None = None
    serve: str | None = None
    port: int | None = None
    lint: str | None = None
    score: str = "harness/score.sh"
    metric: str | None = None
    failure_scores: tuple[float, ...] = ()
    expects_errors: bool = False
    stand_in: bool = False
    scorer_only: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    requirements: str | bool = True  # once loaded, the file that is in use or False
    generate: str | None = None
    probe: Restatement | None = None
    controls: Controls = Controls()
    stages: tuple[Stage, ...] = ()
    certify: Certification = Certification()
    repeats: int | None = None
    wall: bool = True
    image: str | None = None
    dockerfile: str | None = None
    limits: Limits = Limits()
    datasets: tuple[str, ...] = ()
    packages: Packages = Packages()
    model: ModelAccess = ModelAccess()
    pairwise: bool = False

    minimise: bool = False
    in_percent: bool = False  # a rule is written so, which presumes a composite from 0 to 1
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
    priorities: tuple[str, ...] = ()
    rewrite_after: int | None = None
    confirm: tuple[str, ...] = ()
    anti_goals: AntiGoals = AntiGoals()

    @property
    def score_function(self) -> tuple[str, str] | None:
        """The file and the function's name, under the calls contract."""
        match = re.fullmatch(r"(\S+\.py):(\w+)", self.score)
        return (match[1], match[2]) if match else None

    @property
    def meets_solution(self) -> bool:
        return bool(self.run or self.serve or self.score_function or self.stand_in or not self.wall)

    @property
    def is_long(self) -> bool:
        return bool(self.limits.gpus or self.dry_run or self.limits.seconds > LONG_SECONDS)

    @property
    def pairs(self) -> int:
        """A long job is run many times over only if goal.md asks for that."""
        return 0 if self.pairwise else self.repeats or (0 if self.is_long else USUAL_PAIRS)

    @property
    def is_costly(self) -> bool:
        """Too dear to score in batches, or to tune."""
        return self.is_long or self.pairwise or bool(self.model.roles)

    @property
    def hidden_paths(self) -> tuple[str, ...]:
        return (*self.scorer_only, *self.controls.good)

    @property
    def scorers_own(self) -> tuple[str, ...]:
        """What the scorer alone gets from outside harness/ and eval/."""
        return tuple(it for it in self.scorer_only if it.split("/")[0] not in ("harness", "eval"))

    @property
    def wants_holdout(self) -> bool:
        return self.bar.on_holdout or self.holdout != HoldoutBudget()

    @property
    def by_checker(self) -> "Goal":
        """Scored by the independent checker, if there is one."""
        return replace(self, score=self.certify.checker or self.score)

    def at_stage(self, stage: Stage) -> "Goal":
        return replace(self, score=stage.score, run=stage.run or self.run)

    def counts_as_no_gain(self, gain: float) -> bool:
        return gain <= 0 or gain < self.min_gain * (1 - 1e-9)  # 0.35 - 0.3 is just under 0.05

    def merit(self, value: float) -> float:
        """Higher is better, whichever way the composite runs."""
        return -value if self.minimise else value
