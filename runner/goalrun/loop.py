"""One cycle: plan → propose → gate → score → decide → reflect.

Each step records its result and skips what the journal already holds, so resuming an interrupted
cycle is the same code as starting one.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from random import Random

from msgspec.structs import replace

from goalrun import shelf
from goalrun.brief import brief_for
from goalrun.confirming import as_event
from goalrun.controller import Controller
from goalrun.deciding import decide
from goalrun.errors import BudgetSpentError
from goalrun.gates.base import Candidate, first_rejection
from goalrun.gates.shape import structural_change
from goalrun.probe.probing import probe
from goalrun.proposers.base import NoProposal, Plan, Proposer
from goalrun.records import events
from goalrun.records.describe import number, outcome_in_words
from goalrun.records.history import Cycle, Trial
from goalrun.rules.entropy import orders_for
from goalrun.scoring.measurement import PASSED_LIMIT, Measurement
from goalrun.search.base import Search
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

_LONGEST_EDIT = 1800  # seconds; a longer wait between cycles is a break, not active runtime


class Loop:
    def __init__(self, controller: Controller, search: Search) -> None:
        self._controller = controller
        self._campaign = controller.campaign
        self._history = controller.history
        self._search = search
        self._record = controller.record
        self._in_flight: deque[tuple[Trial, Future[Measurement]]] = deque()

    def begin(self, proposer: Proposer, tree: Snapshot, most_trials: int | None) -> None:
        campaign = self._campaign
        campaign.store.put(tree, campaign.solution_of(self._history.incumbent))
        size, orders = (
            min(proposer.batch, most_trials or proposer.batch),
            orders_for(campaign.goal, self._history),
        )
        self._record(
            events.CycleBegan(
                proposer.name, proposer.sandboxed, size, campaign.settings.seed, tree.hash, orders
            )
        )

    def finish(self, proposer: Proposer | None) -> Cycle:
        """Completes the open cycle. Without its proposer, it ends with the trials that it has."""
        controller, cycle = self._controller, self._history.open_cycle
        assert cycle
        began = time.monotonic() - controller.paused_seconds - self._editing_seconds(cycle)
        controller.lab.pool(controller.frozen)  # no sandbox, no spending
        for trial in cycle.trials:
            if trial.status is None:
                self._gate_and_submit(trial, cycle)
        if proposer:
            self._propose(cycle, proposer)
        while self._in_flight:
            self._collect(cycle)
        kept, probed = decide(controller, cycle), None
        if kept:
            probed = probe(
                controller, controller.frozen, self._campaign.solution_of(kept), kept.line
            )
        controller.verify_frozen()
        seconds = round(time.monotonic() - controller.paused_seconds - began, 3)
        self._record(events.CycleEnded(kept.number if kept else None, seconds, probed))
        controller.commit()
        self.check_out()
        return cycle

    def _editing_seconds(self, cycle: Cycle) -> float:
        """A person or their agent works between the commands."""
        waited = cycle.time - (self._history.cycles[-1].ended or 0)
        return 0 if cycle.began.sandboxed else min(max(0, waited), _LONGEST_EDIT)

    def check_out(self) -> None:
        """Brings the working tree to the incumbent, unless it was edited after the cycle began."""
        if not self._history.checkout_due:
            return
        cycle = self._history.cycles[-1]
        if cycle.began.tree != cycle.after.solution and not self._put_in_place(cycle):
            log.info("The solution was edited meanwhile, and is left for the next `goalrun cycle`.")
        self._record(events.CheckedOut())

    def _put_in_place(self, cycle: Cycle) -> bool:
        campaign, present = self._campaign, self._campaign.snapshot(cycle.began.tree)
        if not self._history.checkout_began:
            if campaign.tree.read().hash != present.hash:
                return False
            self._record(events.CheckoutBegan())
        lost = cycle.trials[0].hypothesis if present.hash != cycle.before.solution else None
        done = shelf.swap(campaign, present, campaign.solution_of(cycle.after), lost)
        if done and lost:
            log.info(
                "The incumbent is back. `goalrun restore %s` returns your edit.", present.hash[:12]
            )
        return done

    def _propose(self, cycle: Cycle, proposer: Proposer) -> None:
        campaign, stem = self._campaign, f"{cycle.began.seed}.{cycle.number}"
        parents = self._search(self._history, Random(stem), cycle.began.size)
        proposed = {trial.solution for trial in cycle.trials}

        def was_tried(solution: Snapshot) -> bool:
            return solution.hash in proposed or solution.hash in self._history.tried

        for slot in range(len(cycle.trials), cycle.began.size):
            parent, name = parents[slot], f"{stem}.{slot}"
            base, brief = (
                campaign.solution_of(parent),
                partial(brief_for, campaign, parent, cycle.began.orders),
            )
            try:
                proposal = proposer.propose(
                    Plan(name, base, brief, Random(name), was_tried, cycle.began.orders)
                )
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
            self._gate_and_submit(cycle.trials[-1], cycle)
            while self._in_flight and self._in_flight[0][1].done():
                self._collect(cycle)

    def _gate_and_submit(self, trial: Trial, cycle: Cycle) -> None:
        controller, campaign, history = self._controller, self._campaign, self._history
        if trial.solution is None or trial.parent is None:
            self._record(events.Failed(trial.number, trial.hypothesis))
            return
        solution, parent = (
            campaign.solution_of(trial),
            campaign.solution_of(history.trials[trial.parent]),
        )
        candidate = Candidate(solution, parent, campaign.snapshot(history.epoch.solution))
        stall_gate = [("stall", structural_change)] if cycle.began.orders.structural else []
        earlier = history.tried.get(trial.solution)
        if rejection := first_rejection([*controller.gates, *stall_gate], candidate):
            self._record(events.Rejected(trial.number, rejection.rule, rejection.reason))
        elif earlier and (known := list(self._known_result(trial, earlier, cycle))):
            for event in known:
                self._record(event)
        else:
            seed = controller.fresh_seed(f"trial {trial.number}") if history.is_noisy else 0
            self._in_flight.append(
                (trial, controller.lab.pool(controller.frozen).submit(solution, seed, lint=True))
            )

    def _known_result(self, trial: Trial, earlier: Trial, cycle: Cycle) -> Iterator[events.Event]:
        """Results belong to content: sending the same files again buys no new draw."""
        if earlier.score:
            yield events.Scored(trial.number, earlier.score)
            if earlier.holds is False and not cycle.began.orders.clean_up:
                yield events.Confirmed(trial.number, earlier.score, False, 0, earlier.reason)
        elif earlier.rule == "determinism":
            yield events.Rejected(trial.number, earlier.rule, str(earlier.reason))
        elif earlier.status == "failed" and self._campaign.goal.deterministic:
            how = str(earlier.reason).partition("\n")[0]
            if PASSED_LIMIT not in how:  # a busy machine may have been to blame for that
                yield events.Failed(trial.number, str(earlier.reason))

    def _collect(self, cycle: Cycle) -> None:
        """In the order of proposal, so that the history does not depend on the workers."""
        trial, future = self._in_flight.popleft()
        event = as_event(self._controller, trial, future.result())
        if isinstance(event, events.Scored):
            # Per-case scores are bulky, and only an incumbent's are needed.
            event = replace(event, score=replace(event.score, cases=None))
        self._record(event)
        place = f"{trial.number - cycle.trials[0].number + 1}/{cycle.began.size}"
        result = (
            f"scores {number(trial.score.composite)}" if trial.score else outcome_in_words(trial)
        )
        log.debug("Cycle %d, trial %s %s", cycle.number, place, result)
