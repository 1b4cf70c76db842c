"""One cycle: plan → propose → gate → score → decide → reflect.

Each step records its result and skips what the journal already holds, so resuming an interrupted
cycle is the same code as starting one.
"""

import logging
import time
from collections import deque
from concurrent.futures import Future
from functools import partial
from random import Random

import msgspec

from goalrun import shelf
from goalrun.brief import brief_for
from goalrun.confirming import as_event, confirm
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError
from goalrun.gates.base import Candidate, first_rejection
from goalrun.gates.structure import ALWAYS
from goalrun.proposers.base import NoProposal, Plan, Proposer
from goalrun.records import events
from goalrun.records.describe import number, outcome_in_words
from goalrun.records.history import Cycle, Trial
from goalrun.scoring.measurement import Measurement
from goalrun.search.base import Search
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, controller: Controller, search: Search) -> None:
        self._controller = controller
        self._campaign = controller.campaign
        self._history = controller.history
        self._search = search
        self._record = controller.record
        self._in_flight: deque[tuple[Trial, Future[Measurement]]] = deque()

    def begin(self, proposer: Proposer, tree: Snapshot, most_trials: int | None) -> None:
        self._campaign.store.put(tree, self._campaign.solution_of(self._history.incumbent))
        size = min(proposer.batch, most_trials or proposer.batch)
        seed = self._campaign.settings.seed
        self._record(events.CycleBegan(proposer.name, proposer.sandboxed, size, seed, tree.hash))

    def finish(self, proposer: Proposer | None) -> Cycle:
        """Completes the open cycle. Without its proposer, it ends with the trials that it has."""
        cycle, began = self._history.open_cycle, time.monotonic()
        assert cycle
        self._controller.lab.pool(self._controller.frozen)  # no sandbox, no spending
        for trial in cycle.trials:
            if trial.status is None:
                self._gate_and_submit(trial)
        if proposer:
            self._propose(cycle, proposer)
        while self._in_flight:
            self._collect(cycle)
        kept = self._decide(cycle)
        self._controller.verify_frozen()
        self._record(
            events.CycleEnded(kept.number if kept else None, round(time.monotonic() - began, 3))
        )
        self._controller.commit()
        self.check_out()
        self._controller.derived.update()
        return cycle

    def check_out(self) -> None:
        """Brings the working tree to the incumbent, unless it has been edited since the cycle began."""
        if not self._history.checkout_due:
            return
        cycle, campaign = self._history.cycles[-1], self._campaign
        if cycle.began.tree != cycle.after.solution:
            lost = cycle.began.tree != cycle.before.solution
            present, wanted = campaign.snapshot(cycle.began.tree), campaign.solution_of(cycle.after)
            if not shelf.swap(
                campaign, present, wanted, cycle.trials[0].hypothesis if lost else None
            ):
                log.info("The solution was edited during the cycle, and is left for the next one.")
            elif lost:
                log.info(
                    "The incumbent is back. `goalrun restore %s` returns your edit.",
                    present.hash[:12],
                )
        self._record(events.CheckedOut())

    def _propose(self, cycle: Cycle, proposer: Proposer) -> None:
        campaign, stem = self._campaign, f"{cycle.began.seed}.{cycle.number}"
        parents = self._search(self._history, Random(stem), cycle.began.size)
        proposed = {trial.solution for trial in cycle.trials}

        def was_tried(solution: Snapshot) -> bool:
            return solution.hash in proposed or solution.hash in self._history.tried

        for slot in range(len(cycle.trials), cycle.began.size):
            parent, name = parents[slot], f"{stem}.{slot}"
            base, brief = campaign.solution_of(parent), partial(brief_for, campaign, parent)
            try:
                proposal = proposer.propose(Plan(name, base, brief, Random(name), was_tried))
            except BudgetSpentError:
                if cycle.trials:
                    return
                raise
            if isinstance(proposal, NoProposal):
                self._record(events.Proposed(None, parent.number, proposal.reason))
            else:
                stored = campaign.store.put(proposal.solution, base)
                proposed.add(stored)
                self._record(
                    events.Proposed(
                        stored, parent.number, proposal.hypothesis, proposal.next_hypothesis
                    )
                )
            self._gate_and_submit(cycle.trials[-1])
            while self._in_flight and self._in_flight[0][1].done():
                self._collect(cycle)

    def _gate_and_submit(self, trial: Trial) -> None:
        campaign = self._campaign
        if trial.solution is None or trial.parent is None:
            self._record(events.Failed(trial.number, trial.hypothesis))
            return
        solution = campaign.solution_of(trial)
        candidate = Candidate(solution, campaign.solution_of(self._history.trials[trial.parent]))
        earlier = self._history.tried.get(trial.solution)
        if rejection := first_rejection(ALWAYS, candidate):
            self._record(events.Rejected(trial.number, rejection.rule, rejection.reason))
        elif earlier and earlier.score:
            # Scores belong to content: sending the same files again buys no new draw.
            self._record(events.Scored(trial.number, earlier.score))
            if earlier.holds is False:
                self._record(
                    events.Confirmed(trial.number, earlier.score, False, 0, earlier.reason)
                )
        else:
            pool = self._controller.lab.pool(self._controller.frozen)
            self._in_flight.append((trial, pool.submit(solution)))

    def _collect(self, cycle: Cycle) -> None:
        """In the order of proposal, so that the history does not depend on the workers."""
        trial, future = self._in_flight.popleft()
        event = as_event(self._controller, trial, future.result())
        if isinstance(event, events.Scored) and not self._history.is_gain(event.score):
            event = msgspec.structs.replace(
                event, score=msgspec.structs.replace(event.score, cases=None)
            )
        self._record(event)
        place = f"{trial.number - cycle.trials[0].number + 1}/{cycle.began.size}"
        result = (
            f"scores {number(trial.score.composite)}" if trial.score else outcome_in_words(trial)
        )
        log.debug("Cycle %d, trial %s %s", cycle.number, place, result)

    def _decide(self, cycle: Cycle) -> Trial | None:
        """The best trial whose gain repeats."""
        while True:
            contenders = [
                trial
                for trial in cycle.trials
                if trial.score and trial.holds is not False and self._history.is_gain(trial.score)
            ]
            best = max(contenders, key=lambda it: self._history.merit(it.line), default=None)
            if best is None or best.holds:
                return best
            self._record(confirm(self._controller, best))
