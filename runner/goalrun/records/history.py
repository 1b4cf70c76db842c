"""A campaign's state, which is nothing but a replay of its journal, and what can be asked of it."""

import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct, field

from goalrun.records import events
from goalrun.records.paged import Lookup, Paged
from goalrun.records.parts import (
    Cycle,
    Milestone,
    ModelCall,
    RelayedCalls,
    Scatter,
    Totals,
    Trial,
)
from goalrun.scoring.score_line import Score

__all__ = [
    "A_PERSON",
    "BY_HAND",
    "HANDED_IN",
    "Cycle",
    "History",
    "Milestone",
    "ModelCall",
    "Trial",
]

# The strategies of cycles that no search planned. The second is an edit made during a run.
BY_HAND, HANDED_IN = "by hand", "handed in"
A_PERSON = "person"  # the rule of a trial that one turned down


class Unbooked(Struct):
    """Spent since the last cycle ended, perhaps in one that was dropped. The next one bears it."""

    tokens: int = 0
    dollars: float = 0
    seconds: float = 0
    previews: int = 0


class History(Struct, dict=True, eq=False):
    """What grows with the trials or the cycles is `Paged`. Nothing that each cycle does may scan it."""

    lines: int = 0  # of the journal
    opened: events.Opened | None = None
    epochs: list[events.Baselined] = []
    first_cycles: dict[int, int] = {}  # by epoch
    trials: Paged[Trial] = field(default_factory=Paged)
    cycles: Paged[Cycle] = field(default_factory=Paged)  # those that have ended
    kept_cycles: list[int] = []  # baselines too
    open_cycle: Cycle | None = None
    checked_out: int | None = None  # the trial that the working tree last held
    checkout_due: bool = False
    checkout_began: bool = False
    voids: list[str] = []
    model_calls: Paged[ModelCall] = field(default_factory=Paged)
    replies: dict[str, events.ModelReplied] = {}  # the open cycle's
    filed: Paged[bytes] = field(default_factory=Paged)  # trials by solution and by form
    fine_moves: tuple[int, int] = (0, 0)  # this epoch's: those that moved the score, and the others
    last_clean_up: int = 0  # the cycle that kept one
    notes: str = ""  # the reflector's, in this epoch
    comparisons: Scatter = Scatter()  # this epoch's noisy ones
    verdicts: list[events.Judged] = []
    stopped: events.Stopped | None = None
    milestones: list[Milestone] = []
    void_trials: int = 0
    unsandboxed_cycles: int = 0
    reported_hours: float = 0
    tokens: int = 0
    dollars: float = 0
    is_priced: bool = True  # every model call on record has a known cost
    seconds: float = 0
    unbooked: Unbooked = field(default_factory=Unbooked)
    relayed: Paged[RelayedCalls] = field(default_factory=Paged)
    meter_offsets: dict[str, int] = {}
    dropped_at: float = 0  # when a cycle was last declined or cancelled
    jobs: dict[tuple[int, str], events.JobEnded] = {}
    declined: events.Declined | None = None  # until a cycle ends
    question: events.Asked | None = None  # until it is answered or overtaken
    answers: dict[str, events.Answered] = {}

    @property
    def started(self) -> bool:
        return bool(self.epochs)

    @property
    def epoch(self) -> events.Baselined:
        return self.epochs[-1]

    @property
    def incumbent(self) -> Trial:
        return self.cycles[-1].after

    @property
    def baseline(self) -> Trial:
        return self.baseline_of(self.epoch.epoch)

    def baseline_of(self, epoch: int) -> Trial:
        return self.cycles[self.first_cycles[epoch]].after

    @property
    def in_tree(self) -> Trial | None:
        """What the working tree last held, and so an edit's parent."""
        return None if self.checked_out is None else self.trials[self.checked_out]

    def with_solution(self, solution: str) -> Trial | None:
        """This epoch's latest. A gate's refusal says nothing new about files that have been run."""
        return self._found(f"ran {solution}", latest=True) or self._found(f"unrun {solution}")

    def with_form(self, form: str) -> Trial | None:
        """This epoch's first that was scored."""
        return self._found(f"form {form}")

    def calls_in(self, cycle: int) -> tuple[list[ModelCall], list[RelayedCalls]]:
        """With those of any earlier try at it that was dropped."""
        start = self.cycles[cycle - 1].totals if cycle else Totals()
        end = self.cycles[cycle].totals if cycle < len(self.cycles) else None
        return (
            self.model_calls[start.model_calls : end.model_calls if end else None],
            self.relayed[start.relayed : end.relayed if end else None],
        )

    def story(self, start: int) -> Iterator[Cycle | Milestone]:
        """LOG.md's entries, from that one on."""
        milestones = self.milestones
        told = bisect.bisect_left(
            range(len(milestones)), start, key=lambda it: milestones[it].cycle + 1 + it
        )
        cycle = start - told
        for milestone in milestones[told:]:
            yield from self.cycles.between(cycle, milestone.cycle + 1)
            yield milestone
            cycle = milestone.cycle + 1
        yield from self.cycles.between(cycle)

    @property
    def cycle_count(self) -> int:
        """Baselines are not counted."""
        return len(self.cycles) - len(self.epochs)

    @property
    def trial_count(self) -> int:
        return len(self.trials) - len(self.epochs) - self.void_trials

    @property
    def epoch_cycles(self) -> list[Cycle]:
        """The current epoch's, from its baseline."""
        return self.cycles[self.baseline.cycle :]

    @property
    def cycles_since_kept(self) -> int:
        return len(self.cycles) - 1 - self.incumbent.cycle

    @property
    def is_noisy(self) -> bool:
        return self.epoch.noisy or bool(self.incumbent.gains)

    @property
    def stages_screen(self) -> bool:
        """Thresholds that the incumbent itself misses would turn away real gains."""
        screened = self.incumbent.screened
        return screened.passed if screened else self.epoch.passed_stages

    @property
    def scale_of_gains(self) -> float:
        """The gain since the baseline or, for an error that has nearly vanished, what is left of it."""
        best = self.incumbent.line.composite
        return min(abs(best - self.baseline.line.composite), abs(best))

    def gain_of(self, cycle: Cycle) -> float:
        return self.epoch_of(cycle).sign * (
            cycle.after.line.composite - cycle.before.line.composite
        )

    def is_hollow(self, cycle: Cycle) -> bool:
        """The composite rose while as many cases fail as before: a sign that nothing was fixed."""
        failing = cycle.after.line.failing_count
        return (
            self.gain_of(cycle) > 0 and bool(failing) and failing == cycle.before.line.failing_count
        )

    def epoch_of(self, part: Cycle | Trial) -> events.Baselined:
        return next(epoch for epoch in self.epochs if epoch.epoch == part.epoch)

    def merit(self, score: Score) -> float:
        return self.epoch.sign * score.composite

    def is_gain(self, score: Score) -> bool:
        """Over the incumbent, and by more than adding in another order could explain."""
        best, orders = self.incumbent.line, self.open_cycle and self.open_cycle.began.orders
        pairs = [(score.composite, best.composite)]
        if orders and orders.only_focus and orders.focus:
            pairs.append((score.categories[orders.focus], best.categories[orders.focus]))
        return all(self.epoch.sign * (new - old) > 1e-14 * abs(old) for new, old in pairs)

    def is_smooth(self, also: Sequence[Trial] = ()) -> bool:
        """Whether a tiny change moves the score, as far as the ended cycles and `also` show."""
        noticed, unnoticed = self.fine_moves_with(also) if also else self.fine_moves
        return noticed >= unnoticed and not self.is_noisy

    @property
    def is_known_smooth(self) -> bool:
        return bool(self.fine_moves[0]) and self.is_smooth()

    def fine_moves_with(self, trials: Sequence[Trial]) -> tuple[int, int]:
        """Adds those among them whose score differs from where they began, and the others."""
        starts = ((it, it.origin.tunes or it.parent or 0) for it in trials if it.origin.fine)
        moved = [
            it.score.composite != before.composite
            for it, start in starts
            if it.score and (before := self.trials[start].score)
        ]
        return self.fine_moves[0] + sum(moved), self.fine_moves[1] + moved.count(False)

    def best_of(self, cycle: Cycle) -> Trial:
        """The trial that stands for the cycle: the one kept, or the best that was not."""
        if cycle.best is not None:
            return self.trials[cycle.best]
        sign = self.epoch_of(cycle).sign
        scored = [trial for trial in cycle.trials if trial.score]
        return max(scored, key=lambda it: sign * it.line.composite, default=cycle.trials[-1])

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.filed)

    def _found(self, name: str, latest: bool = False) -> Trial | None:
        number = self._lookup.find(f"{len(self.epochs)} {name}", latest)
        return None if number is None else self.trials[number]

    def file(self, name: str, trial: Trial) -> None:
        self._lookup.file(f"{len(self.epochs)} {name}", trial.number)
