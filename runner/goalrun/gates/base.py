"""A gate is a plain function: a candidate in, a reason to reject it or None out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from goalrun.storage.snapshots import Snapshot


@dataclass(frozen=True)
class Candidate:
    solution: Snapshot
    parent: Snapshot | None = None  # None for a baseline
    baseline: Snapshot | None = None
    complexity: int | None = None  # if it is known already

    @cached_property
    def changed(self) -> Snapshot:
        """The files that a gate need look at: the parent's have passed already."""
        return self.solution.without(self.parent) if self.parent else self.solution


Gate = Callable[[Candidate], str | None]


@dataclass(frozen=True)
class Rejection:
    rule: str
    reason: str


def first_rejection(gates: Iterable[tuple[str, Gate]], candidate: Candidate) -> Rejection | None:
    for rule, gate in gates:
        if reason := gate(candidate):
            return Rejection(rule, reason)
    return None
