"""What a history is made of."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from goalrun.records import events
from goalrun.records.paged import Paged
from goalrun.scoring.score_line import Score

Status = Literal["kept", "discarded", "failed", "rejected", "void"]
Reportable = events.Judged | events.Certified | events.Stopped | events.InterimDue | events.Declined
BASELINE = "baseline"
Result = events.Scored | events.Failed | events.Rejected | events.Confirmed


class _Part(Struct, array_like=True, weakref=True, eq=False):
    pass


class Trial(_Part):
    number: int
    cycle: int
    epoch: int
    time: float
    solution: str | None
    parent: int | None  # one of the same cycle may yet lose its score, when it is run again
    hypothesis: str
    next_hypothesis: str | None = None
    origin: events.Origin = events.Origin()
    complexity: int = 0
    grown: int = 0  # the part of its complexity that random edits added since anyone wrote it
    form: str = ""
    screened: events.Screened | None = None
    residuals: bytes = b""
    status: Status | None = None  # None until it has been scored
    score: Score | None = None
    reason: str | None = None
    rule: str | None = None  # the gate that rejected it
    holds: bool | None = None  # whether its gain repeated, once that has been tried
    gains: tuple[float, ...] = ()  # if it was compared in pairs
    probe: events.Probe | None = None  # if it became the incumbent
    runs: int = 0
    seconds: float = 0
    log: str = ""
    criteria: str | None = None
    seeds: tuple[int, ...] = ()  # of the runs whose mean its score is

    @property
    def line(self) -> Score:
        assert self.score
        return self.score

    def judge(self, event: Result) -> None:
        match event:
            case events.Scored():
                self.status, self.score, self.runs = "discarded", event.score, 1
                self.seeds = (event.seed,)
                self.seconds, self.log, self.residuals = event.seconds, event.log, event.residuals
            case events.Failed():
                self.status, self.score, self.reason = "failed", None, event.reason
                self.seconds, self.log, self.runs = event.seconds, event.log, self.runs + 1
            case events.Rejected():
                self.status, self.score = "rejected", None
                self.rule, self.reason, self.holds = event.rule, event.reason, None
            case events.Confirmed():
                self.score, self.holds, self.reason = event.score, event.holds, event.reason
                self.gains, self.runs = event.gains, self.runs + event.runs
                self.seeds = event.seeds if event.runs else self.seeds


class Totals(Struct, array_like=True, frozen=True):
    """The campaign's, when a cycle ended."""

    trials: int = 0  # without baselines
    tokens: int = 0
    dollars: float = 0
    model_calls: int = 0
    relayed: int = 0


class Scatter(Struct, frozen=True):
    """Of the gains in several comparisons, each about its own mean."""

    squares: float = 0
    freedom: int = 0

    def including(self, gains: Sequence[float]) -> "Scatter":
        mean = math.fsum(gains) / len(gains)
        squares = math.fsum((it - mean) ** 2 for it in gains)
        return Scatter(self.squares + squares, self.freedom + len(gains) - 1)


class Cycle(_Part, dict=True):
    """It names its trials by number, so that reading a cycle need not read them."""

    all_trials: Paged[Trial]
    number: int
    epoch: int
    began: events.CycleBegan
    time: float
    first: int  # its first trial
    incumbent: int  # when it began
    count: int = 0
    best: int | None = None  # the trial that stands for it: the one kept, or the best that was not
    kept: bool = False
    ended: float | None = None
    seconds: float = 0
    tokens: int = 0
    dollars: float = 0
    totals: Totals = Totals()
    reflection: events.Reflected | None = None

    @cached_property
    def before(self) -> Trial:
        return self.all_trials[self.incumbent]

    @property
    def after(self) -> Trial:
        return self._winner if self.kept else self.before

    @cached_property
    def _winner(self) -> Trial:
        assert self.best is not None
        return self.all_trials[self.best]

    @cached_property
    def growing(self) -> list[Trial]:
        """Its trials while it is open."""
        return []

    @property
    def trials(self) -> list[Trial]:
        if self.ended is None:
            return self.growing
        return self.all_trials[self.first : self.first + self.count]

    @property
    def proposals(self) -> list[Trial]:
        return self.trials[: self.began.size]

    @property
    def is_baseline(self) -> bool:
        return self.began.proposer == BASELINE

    @property
    def cleaned_up(self) -> bool:
        return self.kept and self.began.orders.clean_up


class ModelCall(_Part):
    """A reply without its text, which stays in the journal."""

    cycle: int
    time: float
    offset: int  # of its line
    request: str
    model: str
    prompt_tokens: int
    reply_tokens: int
    dollars: float | None
    estimated: bool
    cut_off: bool


class RelayedCalls(_Part):
    cycle: int
    total: events.Relayed


class Milestone(Struct, frozen=True):
    """Something to report, with how far the history had got."""

    event: Reportable
    cycle: int
    verdicts: int
