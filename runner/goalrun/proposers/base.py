"""The proposer seam: a plan and a solution in, an edit out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from goalrun.brief import Brief
from goalrun.records.events import Orders
from goalrun.storage.snapshots import Snapshot


@dataclass(frozen=True)
class Plan:
    name: str  # the same for a resumed trial, and different for any other
    parent: Snapshot
    brief: Callable[[], Brief]
    random: Random
    was_tried: Callable[[Snapshot], bool]
    orders: Orders = field(default_factory=Orders)


@dataclass(frozen=True)
class Proposal:
    solution: Snapshot
    hypothesis: str
    next_hypothesis: str | None = None


@dataclass(frozen=True)
class NoProposal:
    reason: str


class Proposer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def sandboxed(self) -> bool:
        """False if it can read the machine's files, and so the vault."""

    @property
    def batch(self) -> int:
        """Trials in one cycle."""

    def propose(self, plan: Plan) -> Proposal | NoProposal: ...
