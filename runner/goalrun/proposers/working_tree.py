"""A person, or their own agent, has edited the solution."""

from dataclasses import dataclass

from goalrun.proposers.base import NO_HYPOTHESIS, Plan, Proposal
from goalrun.records.history import Cycle
from goalrun.storage.snapshots import Snapshot


@dataclass(frozen=True)
class Said:
    message: str | None = None
    next_hypothesis: str | None = None
    criteria: str | None = None


@dataclass(frozen=True)
class WorkingTreeProposer:
    edit: Snapshot
    said: Said

    name = "the working tree"
    sandboxed = False
    searches = False
    batch = at_once = 1

    def propose(self, plan: Plan) -> Proposal:
        said = self.said
        return Proposal(
            self.edit, said.message or NO_HYPOTHESIS, said.next_hypothesis, criteria=said.criteria
        )

    def reflect(self, cycle: Cycle) -> None:
        return None
