"""What one scoring run comes to: a score or a failure, never both."""

import signal
from dataclasses import dataclass
from typing import Literal

from goalrun.records.events import Ran
from goalrun.sandbox.base import Limits, Outcome
from goalrun.scoring.score_line import Score
from goalrun.storage.snapshots import Snapshot
from goalrun.text import clip, printable, show_size

MAX_LOG = 2000
PASSED_LIMIT = "passed limits."

# What comes before scoring. `audit` runs the stages, and scores even what falls short of them.
Screening = Literal["none", "lint", "screen", "audit"]


@dataclass(frozen=True)
class Task:
    """One run of one solution, which must hold regular files only."""

    solution: Snapshot
    title: str  # for a person who watches
    seed: int = 0
    screening: Screening = "none"
    earlier: Snapshot | None = None  # what a pairwise scorer holds it against
    slice: str | None = None  # the part of dev that a person is debugging on
    is_first_look: bool = False  # its score is not kept without another run


@dataclass(frozen=True)
class Failure:
    reason: str  # fit for the proposer, on dev
    in_scorer: bool = False
    rule: str | None = None  # a gate that ran in a sandbox
    scorer_log: str = ""  # may quote answers, so it is for the owner alone


@dataclass(frozen=True)
class Measurement:
    result: Score | Failure
    seconds: float = 0
    log: str = ""  # what the solution printed
    stages: tuple[float, ...] = ()  # the composite at each cheap stage that it got through
    passed_stages: bool = True
    ran: Ran | None = None  # for a long job
    seed: int = 0

    @property
    def score(self) -> Score | None:
        return self.result if isinstance(self.result, Score) else None


def readable(*streams: bytes) -> str:
    text = "\n".join(filter(None, (it.decode(errors="replace").strip() for it in streams)))
    return clip(printable(text), MAX_LOG)


def how_it_ended(outcome: Outcome, limits: Limits) -> str:
    """Completes a sentence about a job that was not ok."""
    if outcome.limit:
        value = getattr(limits, outcome.limit)
        amount = {"seconds": f"{value:g} s", "processes": str(value)}.get(outcome.limit)
        return f"{PASSED_LIMIT}{outcome.limit} ({amount or show_size(value)})"
    if outcome.problem:
        return f"left bad output: {outcome.problem}"
    if outcome.status < 0:
        return f"was ended by signal {-outcome.status} ({signal.strsignal(-outcome.status)})"
    return f"exited with status {outcome.status}"
