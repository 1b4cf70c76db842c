"""The proposer seam: a plan and a solution in, an edit out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Literal, Protocol

from goalrun.brief import Brief
from goalrun.records.events import Orders, Origin, Reflected
from goalrun.records.history import Cycle
from goalrun.search.base import Pick
from goalrun.storage.snapshots import Snapshot

NO_HYPOTHESIS = "No hypothesis was given."


@dataclass(frozen=True)
class Plan:
    name: str  # the same for a resumed trial, and different for any other
    pick: Pick
    parent: Snapshot
    mate: Snapshot | None
    brief: Callable[[], Brief]
    random: Random
    was_tried: Callable[[Snapshot], bool]  # for a proposer that works on one plan at a time
    orders: Orders = field(default_factory=Orders)

    def origin(self, operator: str) -> Origin:
        pick = self.pick
        return Origin(operator, pick.mate.number if pick.mate else None, pick.island)


@dataclass(frozen=True)
class Proposal:
    solution: Snapshot
    hypothesis: str
    next_hypothesis: str | None = None
    origin: Origin = field(default_factory=Origin)
    prompt: Snapshot | None = None  # in parts, so that the store keeps a repeated part once
    criteria: str | None = None


@dataclass(frozen=True)
class NoProposal:
    reason: str
    origin: Origin = field(default_factory=Origin)


class DeclinedError(Exception):
    """An honest way out: the proposer cannot go on without a person, or not yet."""

    def __init__(self, kind: Literal["blocked", "wait"], reason: str) -> None:
        self.kind, self.reason = kind, reason


class Proposer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def sandboxed(self) -> bool:
        """False if it can read the machine's files, and so the vault."""

    @property
    def searches(self) -> bool:
        """Whether a search may choose its parents, and a tuner its constants."""

    @property
    def batch(self) -> int:
        """Proposals in one cycle."""

    @property
    def at_once(self) -> int:
        """How many of them it may be asked for side by side."""

    def propose(self, plan: Plan) -> Proposal | NoProposal: ...

    def reflect(self, cycle: Cycle) -> Reflected | None:
        """What it has learnt from a cycle that has been decided."""
