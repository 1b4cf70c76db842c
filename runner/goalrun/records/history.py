"""A campaign's state: nothing but a replay of its journal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from goalrun.records import events
from goalrun.records.journal import Entry
from goalrun.scoring.score_line import Score, residuals_of

Status = Literal["kept", "discarded", "failed", "rejected", "void"]
Reportable = events.Judged | events.Certified | events.Stopped | events.InterimDue | events.Declined
BASELINE = "baseline"
# The strategies of cycles that no search planned. The second is an edit made during a run.
BY_HAND, HANDED_IN = "by hand", "handed in"
A_PERSON = "person"  # the rule of a trial that one turned down
_AN_EDIT = events.Origin()


@dataclass(slots=True)
class Trial:
    number: int
    cycle: int
    epoch: int
    time: float
    solution: str | None
    parent: int | None
    hypothesis: str
    next_hypothesis: str | None = None
    origin: events.Origin = _AN_EDIT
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


@dataclass(slots=True)
class Cycle:
    number: int
    epoch: int
    began: events.CycleBegan
    time: float
    before: Trial  # the incumbent when it began
    after: Trial
    trials: list[Trial] = field(default_factory=list)
    ended: float | None = None
    seconds: float = 0
    tokens: int = 0
    dollars: float = 0
    reflection: events.Reflected | None = None

    @property
    def proposals(self) -> list[Trial]:
        return self.trials[: self.began.size]

    @property
    def is_baseline(self) -> bool:
        return self.began.proposer == BASELINE

    @property
    def kept(self) -> bool:
        return self.is_baseline or self.after is not self.before

    @property
    def cleaned_up(self) -> bool:
        return self.kept and self.began.orders.clean_up


@dataclass(slots=True)
class _Unbooked:
    """Spent since the last cycle ended, perhaps in one that was dropped. The next one bears it."""

    tokens: int = 0
    dollars: float = 0
    seconds: float = 0
    previews: int = 0


@dataclass(frozen=True)
class Milestone:
    """Something to report, with how far the history had got."""

    event: Reportable
    cycle: int
    verdicts: int


@dataclass
class History:
    opened: events.Opened | None = None
    epochs: list[events.Baselined] = field(default_factory=list)
    baselines: list[Trial] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    cycles: list[Cycle] = field(default_factory=list)  # those that have ended
    open_cycle: Cycle | None = None
    in_tree: Trial | None = None  # what the working tree last held, and so an edit's parent
    checkout_due: bool = False
    checkout_began: bool = False
    voids: list[str] = field(default_factory=list)
    model_calls: list[tuple[int, events.ModelReplied]] = field(default_factory=list)  # by cycle
    reply_times: list[float] = field(default_factory=list)  # beside model_calls
    replies: dict[str, events.ModelReplied] = field(default_factory=dict)  # the open cycle's
    tried: dict[str, Trial] = field(default_factory=dict)  # this epoch's latest, by solution
    forms: dict[str, Trial] = field(default_factory=dict)  # this epoch's first scored, by form
    fine_moves: Counter[bool] = field(default_factory=Counter)  # this epoch's, by whether noticed
    notes: str = ""  # the reflector's, in this epoch
    comparisons: list[tuple[float, ...]] = field(default_factory=list)  # this epoch's noisy ones
    verdicts: list[events.Judged] = field(default_factory=list)
    stopped: events.Stopped | None = None
    story: list[Cycle | Milestone] = field(default_factory=list)  # LOG.md's entries
    void_trials: int = 0
    reported_hours: float = 0
    tokens: int = 0
    dollars: float = 0
    seconds: float = 0
    unbooked: _Unbooked = field(default_factory=_Unbooked)
    relayed: list[tuple[int, events.Relayed]] = field(default_factory=list)  # by cycle
    meter_offsets: dict[str, int] = field(default_factory=dict)
    dropped_at: float = 0  # when a cycle was last declined or cancelled
    jobs: dict[tuple[int, str], events.JobEnded] = field(default_factory=dict)
    declined: events.Declined | None = None  # until something is proposed
    question: events.Asked | None = None  # until it is answered or overtaken
    answers: dict[str, events.Answered] = field(default_factory=dict)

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
        return self.baselines[-1]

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
    def is_priced(self) -> bool:
        """Whether every model call on record has a known cost."""
        costs = [it.dollars for _, it in self.model_calls] + [it.dollars for _, it in self.relayed]
        return None not in costs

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
        change = cycle.after.line.composite - cycle.before.line.composite
        return -change if self.epoch_of(cycle).minimise else change

    def is_hollow(self, cycle: Cycle) -> bool:
        """The composite rose while as many cases fail as before: a sign that nothing was fixed."""
        failing = cycle.after.line.failing_count
        return (
            self.gain_of(cycle) > 0 and bool(failing) and failing == cycle.before.line.failing_count
        )

    def epoch_of(self, part: Cycle | Trial) -> events.Baselined:
        return next(epoch for epoch in self.epochs if epoch.epoch == part.epoch)

    def merit(self, score: Score) -> float:
        return -score.composite if self.epoch.minimise else score.composite

    def is_gain(self, score: Score) -> bool:
        """Over the incumbent, and by more than adding in another order could explain."""
        best, orders = self.incumbent.line, self.open_cycle and self.open_cycle.began.orders
        pairs = [(score.composite, best.composite)]
        if orders and orders.only_focus and orders.focus:
            pairs.append((score.categories[orders.focus], best.categories[orders.focus]))
        sign = -1 if self.epoch.minimise else 1
        return all(sign * (new - old) > 1e-14 * abs(old) for new, old in pairs)

    def is_smooth(self, also: Sequence[Trial] = ()) -> bool:
        """Whether a tiny change moves the score, as far as the ended cycles and `also` show."""
        moves = self.fine_moves + self._fine_moves_in(also)
        return moves[True] >= moves[False] and not self.is_noisy

    @property
    def is_known_smooth(self) -> bool:
        return bool(self.fine_moves[True]) and self.is_smooth()

    def _fine_moves_in(self, trials: Sequence[Trial]) -> Counter[bool]:
        """Counts those among them whose score differs from where they began, and the others."""
        starts = ((it, it.origin.tunes or it.parent or 0) for it in trials if it.origin.fine)
        return Counter(
            it.score.composite != before.composite
            for it, start in starts
            if it.score and (before := self.trials[start].score)
        )

    def best_of(self, cycle: Cycle) -> Trial:
        """The trial that stands for the cycle: the one kept, or the best that was not."""
        if cycle.kept:
            return cycle.after
        sign = -1 if self.epoch_of(cycle).minimise else 1
        scored = [trial for trial in cycle.trials if trial.score]
        return max(scored, key=lambda it: sign * it.line.composite, default=cycle.trials[-1])

    def apply(self, entry: Entry) -> None:
        match event := entry.event:
            case events.Opened():
                self.opened = event
            case events.Baselined():
                self._baseline(event, entry.time)
            case events.CycleBegan():
                best = self.incumbent
                self._abandon()
                self.open_cycle = Cycle(len(self.cycles), best.epoch, event, entry.time, best, best)
            case events.ModelReplied():
                self.replies[event.request] = event
                self.model_calls.append((len(self.cycles), event))
                self.reply_times.append(entry.time)
                self._spend(event)
            case events.Booked():
                self.meter_offsets[event.meter] = event.offset
                for total in event.totals:
                    self.relayed.append((len(self.cycles), total))
                    self._spend(total)
            case events.Previewed():
                self.unbooked.previews += 1
            case events.JobEnded():
                self.jobs[event.trial, event.ran.job] = event
            case events.Asked():
                self.question = event
            case events.Answered():
                self.answers[event.hash], self.question = event, None
            case events.Cancelled():
                self.dropped_at = entry.time
                self._abandon()
            case events.Proposed():
                self._propose(event, entry.time)
            case events.Scored() | events.Failed() | events.Rejected() | events.Confirmed():
                _judge(self.trials[event.trial], event)
            case events.Screened():
                self.trials[event.trial].screened = event
            case events.Reflected():
                assert self.open_cycle
                self.open_cycle.reflection = event
            case events.CycleEnded():
                self._end(event, entry.time)
            case events.CheckoutBegan():
                self.checkout_began = True
            case events.CheckedOut():
                self.in_tree = self.incumbent if event.placed else self.in_tree
                self.checkout_due = self.checkout_began = False
            case events.Voided():
                self.voids.append(event.reason)
                self._abandon()
            case events.Declined():
                self.dropped_at = entry.time
                self._milestone(event)
            case events.Judged() | events.Certified() | events.Stopped() | events.InterimDue():
                self._milestone(event)

    def _milestone(self, event: Reportable) -> None:
        if isinstance(event, events.Judged):
            self.verdicts.append(event)
        elif isinstance(event, events.Stopped):
            self.stopped = event
            self._abandon()
        elif isinstance(event, events.InterimDue):
            self.reported_hours = event.hours
        elif isinstance(event, events.Declined):
            self.declined, self.replies = event, {}  # the same request must get a new reply
            self.unbooked.seconds += event.seconds
            self.unbooked.previews = 0
            self._abandon()
        self.story.append(Milestone(event, len(self.cycles) - 1, len(self.verdicts)))

    def _baseline(self, event: events.Baselined, time: float) -> None:
        self._abandon()
        self.epochs.append(event)
        number = len(self.cycles)
        trial = Trial(
            len(self.trials), number, event.epoch, time, event.solution, None, event.reason
        )
        trial.status, trial.score, trial.holds, trial.runs = "kept", event.score, True, event.runs
        trial.probe, trial.complexity, trial.form = event.probe, event.complexity, event.form
        trial.residuals = residuals_of(event.score, event.minimise)
        trial.seeds = event.seeds
        self.baselines.append(trial)
        self.in_tree = trial
        began = events.CycleBegan(
            BASELINE, sandboxed=True, size=1, seed=0, tree=event.solution, strategy=BASELINE
        )
        self.trials.append(trial)
        self.cycles.append(Cycle(number, event.epoch, began, time, trial, trial, [trial], time))
        self._book(self.cycles[-1], event.seconds)
        self.declined = None
        self.story.append(self.cycles[-1])
        self.tried, self.comparisons, self.stopped = {event.solution: trial}, [], None
        self.forms, self.fine_moves, self.notes = {event.form: trial}, Counter(), ""
        self.checkout_due = self.checkout_began = False

    def _book(self, cycle: Cycle, seconds: float) -> None:
        spent, self.unbooked = self.unbooked, _Unbooked()
        cycle.tokens, cycle.dollars, cycle.seconds = (
            spent.tokens,
            spent.dollars,
            spent.seconds + seconds,
        )
        self.seconds += cycle.seconds

    def _spend(self, reply: events.ModelReplied | events.Relayed) -> None:
        for account in (self, self.unbooked):
            account.tokens += reply.prompt_tokens + reply.reply_tokens
            account.dollars += reply.dollars or 0

    def _propose(self, event: events.Proposed, time: float) -> None:
        cycle = self.open_cycle
        assert cycle
        trial = Trial(
            len(self.trials),
            cycle.number,
            cycle.epoch,
            time,
            event.solution,
            event.parent,
            event.hypothesis,
            event.next_hypothesis,
            event.origin,
            event.complexity,
            form=event.form,
            criteria=event.criteria,
        )
        self.declined = None
        if not event.origin.is_written:
            parent = self.trials[event.parent]
            trial.grown = parent.grown + trial.complexity - parent.complexity
        self.trials.append(trial)
        cycle.trials.append(trial)

    def _end(self, event: events.CycleEnded, time: float) -> None:
        cycle = self.open_cycle
        assert cycle
        if event.kept is not None:
            cycle.after = self.trials[event.kept]
            cycle.after.status, cycle.after.probe = "kept", event.probe
        cycle.ended = time
        self._book(cycle, event.seconds)
        for trial in cycle.trials:
            # A gate's refusal says nothing new about files that have been run.
            if trial.solution and (trial.runs or trial.solution not in self.tried):
                self.tried[trial.solution] = trial
            if trial.score:
                self.forms.setdefault(trial.form, trial)
        self.fine_moves += self._fine_moves_in(cycle.trials)
        self.notes = (cycle.reflection and cycle.reflection.notes) or self.notes
        self.comparisons += [trial.gains for trial in cycle.trials if trial.gains]
        self.cycles.append(cycle)
        self.story.append(cycle)
        self.stopped = None  # only a run told to ignore a stop gets here
        self.open_cycle, self.replies, self.checkout_due = None, {}, True

    def _abandon(self) -> None:
        for trial in self.open_cycle.trials if self.open_cycle else ():
            trial.status, trial.score = "void", None
            self.void_trials += 1
        self.open_cycle = self.question = None


def _judge(
    trial: Trial, event: events.Scored | events.Failed | events.Rejected | events.Confirmed
) -> None:
    match event:
        case events.Scored():
            trial.status, trial.score, trial.runs = "discarded", event.score, 1
            trial.seeds = (event.seed,)
            trial.seconds, trial.log, trial.residuals = event.seconds, event.log, event.residuals
        case events.Failed():
            trial.status, trial.score, trial.reason = "failed", None, event.reason
            trial.seconds, trial.log, trial.runs = event.seconds, event.log, trial.runs + 1
        case events.Rejected():
            trial.status, trial.score = "rejected", None
            trial.rule, trial.reason, trial.holds = event.rule, event.reason, None
        case events.Confirmed():
            trial.score, trial.holds, trial.reason = event.score, event.holds, event.reason
            trial.gains, trial.runs = event.gains, trial.runs + event.runs
            trial.seeds = event.seeds if event.runs else trial.seeds
