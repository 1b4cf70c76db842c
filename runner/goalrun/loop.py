"""One cycle: plan → propose → gate → score → decide → reflect.

Each step records its result and skips what the journal already holds, so resuming an interrupted
cycle is the same code as starting one.
"""

import contextlib
import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from random import Random

from goalrun.background import Crew
from goalrun.brief import brief_for
from goalrun.controller import Controller
from goalrun.deciding import decide
from goalrun.errors import BudgetSpentError, GoalrunError
from goalrun.placement.places import runs_as_jobs
from goalrun.probe.probing import probe
from goalrun.proposers.base import (
    NO_HYPOTHESIS,
    DeclinedError,
    NoProposal,
    Plan,
    Proposal,
    Proposer,
)
from goalrun.records import events
from goalrun.records.history import Cycle, Trial
from goalrun.rules.repetition import REPEATS, is_repeated
from goalrun.search.base import Pick
from goalrun.search.picks import Picks, lag_for
from goalrun.search.schedule import next_strategy
from goalrun.storage.snapshots import Snapshot
from goalrun.trialling import Trials

_LONGEST_EDIT = 1800  # seconds; a longer wait between cycles is a break, not active runtime


def _proposal(proposer: Proposer, plan: Plan, slot: int) -> Proposal | NoProposal:
    """Only a cycle's first reply can decline it. The others have been paid for by then."""
    try:
        return proposer.propose(plan)
    except DeclinedError as error:
        if not slot:
            raise
        return NoProposal(
            f"it declined ({error.kind}): {error.reason}", plan.origin(plan.pick.move)
        )


class Loop:
    def __init__(
        self, controller: Controller, may_keep: Callable[[Trial], bool] = lambda _: True
    ) -> None:
        self._may_keep = may_keep
        self._controller = controller
        self._campaign = controller.campaign
        self._history = controller.history
        self._record = controller.record

    def begin(
        self,
        proposer: Proposer,
        tree: Snapshot,
        most_trials: int | None,
        orders: events.Orders,
        strategy: str | None = None,
    ) -> None:
        """`strategy` is given for a cycle that no search plans."""
        campaign, settings = self._campaign, self._campaign.settings
        campaign.store.put(tree, campaign.solution_of(self._history.incumbent))
        self._record(
            events.CycleBegan(
                proposer=proposer.name,
                sandboxed=proposer.sandboxed,
                size=min(proposer.batch, most_trials or proposer.batch),
                seed=settings.seed,
                tree=tree.hash,
                orders=orders,
                strategy=strategy
                or next_strategy(settings.search, self._history, orders, campaign.goal.pairwise),
                tuning=proposer.searches and settings.tuning and not campaign.goal.is_costly,
                most_trials=most_trials,
                black_box=settings.black_box,
                on=settings.target.kind,
                lag=lag_for(proposer.at_once),
                confirmed=settings.confirm or "keep" in campaign.goal.confirm,
            )
        )

    def finish(self, proposer: Proposer | None) -> Cycle:
        """Completes the open cycle. Without its proposer, it ends with the trials that it has."""
        controller, cycle = self._controller, self._history.open_cycle
        assert cycle
        resumed = time.monotonic() - controller.paused_seconds
        began = resumed - self._editing_seconds(cycle)
        try:
            self._complete(cycle, proposer, began)
        except DeclinedError as error:
            controller.book_relayed_calls()
            self._record(events.Declined(error.kind, error.reason, self._seconds_since(began)))
            controller.commit()
            raise
        except (GoalrunError, KeyboardInterrupt):
            # A long job's time is booked whole when its cycle ends.
            if self._history.open_cycle and cycle.trials and not self._campaign.goal.is_long:
                with contextlib.suppress(OSError, GoalrunError):
                    self._record(events.Suspended(self._seconds_since(resumed)))
            raise
        return cycle

    def _complete(self, cycle: Cycle, proposer: Proposer | None, began: float) -> None:
        controller, campaign = self._controller, self._campaign
        controller.lab.pool(controller.frozen)  # no sandbox, no spending
        trials = Trials(controller, cycle)
        is_deciding = any(it.runs > 1 or (it.runs and it.rule) for it in cycle.trials)
        if proposer and not is_deciding:
            self._propose(cycle, proposer, trials)
        trials.drain()
        if cycle.began.tuning and len(cycle.trials) >= cycle.began.size and not is_deciding:
            from goalrun.tuning.tuner import tune

            tune(campaign, cycle, trials, Random(f"{cycle.began.seed}.{cycle.number} tuning"))
        kept, probed = decide(controller, cycle), None
        if kept and not self._may_keep(kept):
            kept = None
        if kept:
            probed = probe(controller, controller.frozen, campaign.solution_of(kept), kept.line)
        if proposer and not cycle.reflection and (reflection := proposer.reflect(cycle)):
            self._record(reflection)
        controller.verify_frozen()
        seconds = self._seconds_since(began)
        if campaign.goal.is_long:  # its jobs may have run while no controller did
            seconds = max(seconds, *(it.seconds * it.runs for it in cycle.trials))
        controller.book_relayed_calls()
        self._record(events.CycleEnded(kept.number if kept else None, seconds, probed))
        controller.commit()
        campaign.jobs.retire()
        if runs_as_jobs(campaign):
            campaign.jobs.sweep(before=cycle.time)

    def _seconds_since(self, began: float) -> float:
        return round(time.monotonic() - self._controller.paused_seconds - began, 3)

    def _editing_seconds(self, cycle: Cycle) -> float:
        """A person or their agent works between the commands."""
        waited = cycle.time - (self._history.cycles[-1].ended or 0)
        return 0 if cycle.began.sandboxed else min(max(0, waited), _LONGEST_EDIT)

    def _propose(self, cycle: Cycle, proposer: Proposer, trials: Trials) -> None:
        """Several proposals may be on their way at once. They become trials in their own order."""
        slot, picks = len(cycle.trials), Picks(self._history, cycle, trials.settle)
        size = min(cycle.began.size, cycle.began.most_trials or cycle.began.size)
        coming: deque[tuple[Pick, Future[Proposal | NoProposal]]] = deque()
        arrivals, busy = queue.SimpleQueue[Future[Proposal | NoProposal]](), 0
        with Crew(proposer.at_once) as crew:
            try:
                while slot < size or coming:
                    may_ask = slot < size and busy < proposer.at_once and picks.is_ready(slot)
                    has_come = coming and coming[0][1].done()
                    # One at a time, a proposer may rely on its last proposal being on record.
                    if may_ask and (proposer.at_once > 1 or not coming):
                        pick = picks[slot]
                        plan = self._plan(cycle, slot, pick, trials)
                        future = crew.submit(partial(_proposal, proposer, plan, slot))
                        future.add_done_callback(arrivals.put)
                        coming.append((pick, future))
                        slot, busy = slot + 1, busy + 1
                    elif has_come and arrivals.empty():
                        pick, future = coming.popleft()
                        self._refuse_if_repeated(cycle, proposal := future.result())
                        trials.add(proposal, pick.parent.number)
                    else:
                        busy -= 1
                        if arrivals.get().exception():
                            slot = size  # nothing after it could become a trial
            except Exception as error:
                wait([future for _, future in coming])  # what has been paid for is recorded
                if not (isinstance(error, BudgetSpentError | DeclinedError) and cycle.trials):
                    raise

    def _refuse_if_repeated(self, cycle: Cycle, proposal: Proposal | NoProposal) -> None:
        is_checked = self._campaign.goal.is_long and cycle.began.sandboxed
        if is_checked and isinstance(proposal, Proposal) and not cycle.began.orders.directive:
            words = "" if proposal.hypothesis == NO_HYPOTHESIS else proposal.hypothesis
            if is_repeated(self._history, words, proposal.solution.hash):
                raise DeclinedError(
                    "wait",
                    f"the same plan has made no progress in {REPEATS} cycles: {proposal.hypothesis}",
                )

    def _plan(self, cycle: Cycle, slot: int, pick: Pick, trials: Trials) -> Plan:
        campaign, name = self._campaign, f"{cycle.began.seed}.{cycle.number}.{slot}"
        return Plan(
            name=name,
            pick=pick,
            parent=campaign.solution_of(pick.parent),
            mate=campaign.solution_of(pick.mate) if pick.mate else None,
            brief=partial(brief_for, campaign, pick, cycle.began.orders),
            random=Random(name),
            was_tried=partial(trials.was_tried, parent=pick.parent.number),
            orders=cycle.began.orders,
        )
