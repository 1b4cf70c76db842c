"""A person, or their own agent, has edited the solution."""

from dataclasses import dataclass

from goalrun.proposers.base import Plan, Proposal
from goalrun.records.history import Cycle
from goalrun.storage.snapshots import Snapshot


@dataclass(frozen=True)
class WorkingTreeProposer:
    edit: Snapshot
    message: str | None = None
    next_hypothesis: str | None = None

    name = "the working tree"
    sandboxed = False
    searches = False
    batch = at_once = 1

    def propose(self, plan: Plan) -> Proposal:
        return Proposal(self.edit, self.message or "No reason was given.", self.next_hypothesis)

    def reflect(self, cycle: Cycle) -> None:
        return None
