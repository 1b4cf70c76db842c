"""Everything that the journal can say. Changing a member changes the stored format."""

import sys
from typing import Literal

from msgspec import Struct

from goalrun.scoring.score_line import Score

FORMAT = 1
WORST_GAP = sys.float_info.max  # finite, so that JSON can carry it

Flag = Literal["steady", "wide", "growing"]
StopReason = Literal["bar", "saturation", "memorisation", "budget"]


class _Event(Struct, tag=True, frozen=True, omit_defaults=True):
    pass


class Probe(Struct, frozen=True, omit_defaults=True):
    """An incumbent's result on the probe. Only `flag` may be shown to a proposer."""

    composite: float | None  # None if it failed there
    gap: float
    error: float | None
    cases: int
    flag: Flag
    clean_up: bool = False
    stop: bool = False


class Orders(Struct, frozen=True, omit_defaults=True):
    """What goal.md's rules demand of one cycle."""

    structural: bool = False
    focus: str | None = None  # a category
    misread: tuple[str, ...] = ()  # categories that have stayed at zero
    clean_up: bool = False
    simplify: bool = False
    only_focus: bool = False  # a gain counts only if that category has its part in it
    rewrite: bool = False
    directive: str = ""  # a person's


class HoldoutResult(Struct, frozen=True):
    score: Score | None  # aggregates only; None if the solution failed
    cases: int = 0
    interval: tuple[float, float] | None = None


class Opened(_Event, frozen=True):
    format: int
    history: str
    campaign: str


class Baselined(_Event, frozen=True):
    """An epoch begins in this history, with a cycle of one kept trial."""

    epoch: int
    reason: str
    frozen: str  # a digest of the epoch's checksums
    sandbox: str
    image: str
    limits: dict[str, float]
    wall: bool
    minimise: bool
    solution: str
    score: Score
    seconds: float
    noisy: bool = False  # the baseline did not repeat
    runs: int = 1
    probe: Probe | None = None
    complexity: int = 0
    form: str = ""
    model: str | None = None  # the one that sandboxes may call
    passed_stages: bool = True
    seeds: tuple[int, ...] = (0,)  # of the runs whose mean the score is
    public: str = ""  # a digest of the checksums outside the vault
    on: str = "here"

    @property
    def sign(self) -> int:
        """Makes a better score the greater."""
        return -1 if self.minimise else 1


class CycleBegan(_Event, frozen=True):
    proposer: str
    sandboxed: bool  # False where the proposer could have read the vault
    size: int  # proposals; tuning adds more trials
    seed: int
    tree: str  # the working solution at the time
    orders: Orders = Orders()
    strategy: str = "local"
    tuning: bool = False
    most_trials: int | None = None
    confirmed: bool = False  # a person must approve what it keeps
    black_box: bool = False
    lag: int = 0  # if set, a proposal's parent may be one of this cycle's from that many before
    on: str = "here"  # the kind of placement


class ModelReplied(_Event, frozen=True):
    request: str  # a digest, by which a resumed cycle finds what it has already paid for
    model: str
    text: str
    prompt_tokens: int
    reply_tokens: int
    dollars: float | None = None
    estimated: bool = False  # the server reported no usage
    cut_off: bool = False


class Relayed(Struct, frozen=True, omit_defaults=True):
    """Model calls from one kind of sandbox: agent, solution or scorer."""

    role: str
    model: str
    prompt_tokens: int
    reply_tokens: int
    dollars: float | None = None
    calls: int = 1
    estimated: int = 0  # how many of the calls


class Booked(_Event, frozen=True):
    """The relay's meter, read up to `offset`."""

    totals: tuple[Relayed, ...]
    meter: str
    offset: int


class Origin(Struct, frozen=True, omit_defaults=True):
    """How a trial came about."""

    operator: str = "edit"
    mate: int | None = None  # a second parent
    island: int | None = None
    tunes: int | None = None  # the trial whose constants it varies
    fine: bool = False  # so small a change that only a smooth score would notice
    model: str | None = None
    prompt: str | None = None  # its name in the snapshot store
    request: str | None = None  # finds the reply

    @property
    def is_written(self) -> bool:
        """By a person or a model, and not at random."""
        return bool(self.model) or self.operator in ("edit", "agent")


class Proposed(_Event, frozen=True):
    solution: str | None  # None if the proposer gave nothing usable
    parent: int
    hypothesis: str
    next_hypothesis: str | None = None
    origin: Origin = Origin()
    complexity: int = 0
    form: str = ""  # a digest that comments, layout and local names do not change
    criteria: str | None = None  # what would count as success


class Previewed(_Event, frozen=True):
    """An agent has used one of its cycle's dev scores."""

    solution: str


class Declined(_Event, frozen=True):
    """Nothing was proposed, so the open cycle is dropped and counts towards no stall."""

    kind: Literal["blocked", "wait"]
    reason: str
    seconds: float = 0


class Suspended(_Event, frozen=True):
    """A command left the open cycle for a later one to finish."""

    seconds: float  # of active runtime


class Capped(_Event, frozen=True):
    """The open cycle was resumed under a lower cap than it began with."""

    most_trials: int


class Cancelled(_Event, frozen=True):
    """A person ended the open cycle's job. The cycle counts for nothing."""


class Checkpoint(Struct, frozen=True):
    digest: str
    size: int


Curves = dict[str, list[tuple[int, float]]]  # steps and values, by name


class Ran(Struct, frozen=True, omit_defaults=True):
    """What a long job leaves besides its result."""

    job: str
    gpus: tuple[str, ...] = ()  # each with its driver
    curves: Curves = {}
    checkpoint: Checkpoint | None = None  # its out/


class JobEnded(_Event, frozen=True):
    trial: int
    ran: Ran
    composite: float | None  # of this very run
    seconds: float


class Asked(_Event, frozen=True):
    hash: str  # of the text, and of the files that it describes
    about: Literal["eval", "keep", "rewrite"]
    text: str

    def described(self) -> dict[str, str]:
        return {"hash": self.hash, "about": self.about, "text": self.text}


class Answered(_Event, frozen=True):
    hash: str
    approved: bool
    note: str = ""


class Screened(_Event, frozen=True):
    """What the cheap stages made of a trial. These are never scores."""

    trial: int
    values: tuple[float, ...]
    passed: bool


class Scored(_Event, frozen=True):
    trial: int
    score: Score
    seconds: float = 0
    log: str = ""
    seed: int = 0
    residuals: bytes = b""  # for the tuner: some cases' distances from perfect, as doubles


class Failed(_Event, frozen=True):
    trial: int
    reason: str
    seconds: float = 0
    log: str = ""


class Rejected(_Event, frozen=True):
    trial: int
    rule: str
    reason: str


class Confirmed(_Event, frozen=True):
    """A would-be incumbent was run again. This score replaces its first."""

    trial: int
    score: Score
    holds: bool
    runs: int
    reason: str | None = None
    gains: tuple[float, ...] = ()  # over the incumbent, in each pair of noisy runs
    seeds: tuple[int, ...] = (0,)  # of the runs whose mean the score is


class Reflected(_Event, frozen=True):
    lesson: str  # from this cycle
    notes: str = ""  # everything learnt so far, in place of the last notes


class CycleEnded(_Event, frozen=True):
    kept: int | None
    seconds: float  # of active runtime
    probe: Probe | None = None


class CheckoutBegan(_Event, frozen=True):
    """From here until CheckedOut, a half-replaced working tree is goalrun's doing and not an edit."""


class CheckedOut(_Event, frozen=True):
    """The working tree has been dealt with since the last cycle."""

    placed: bool = True  # False if it held an edit, and was left alone


class Voided(_Event, frozen=True):
    """Frozen files changed. The open cycle, if any, counts for nothing."""

    reason: str


class Judged(_Event, frozen=True):
    """The incumbent's holdout result, held against the bar."""

    trial: int
    result: HoldoutResult
    accepted: bool
    checks: tuple[tuple[str, bool, str], ...]  # each clause, whether it is met, and in words
    caveats: tuple[str, ...]


class Finding(Struct, frozen=True):
    check: Literal["checker", "known_result", "regime", "fresh", "novelty"]
    # Only an exact checker certifies. `supported` is measured, and `conjectured` is not.
    standing: Literal["certified", "supported", "conjectured", "not met"]
    text: str


class Certified(_Event, frozen=True):
    trial: int
    findings: tuple[Finding, ...]


class Stopped(_Event, frozen=True):
    reason: StopReason
    detail: str
    awaits_holdout: bool = False  # the incumbent clears the bar on dev, and has not been judged


class InterimDue(_Event, frozen=True):
    hours: float


Event = (
    Opened
    | Baselined
    | CycleBegan
    | ModelReplied
    | Booked
    | Proposed
    | Previewed
    | Declined
    | Suspended
    | Capped
    | Cancelled
    | JobEnded
    | Asked
    | Answered
    | Screened
    | Scored
    | Failed
    | Rejected
    | Confirmed
    | Reflected
    | CycleEnded
    | CheckoutBegan
    | CheckedOut
    | Voided
    | Judged
    | Certified
    | Stopped
    | InterimDue
)
