"""One cycle: plan → propose → gate → score → decide → reflect.

Each step records its result and skips what the journal already holds, so resuming an interrupted
cycle is the same code as starting one.
"""

import time
from collections import deque
from concurrent.futures import Future, wait
from functools import partial
from random import Random

from goalrun.background import in_background
from goalrun.brief import brief_for
from goalrun.controller import Controller
from goalrun.deciding import decide
from goalrun.errors import BudgetSpentError
from goalrun.probe.probing import probe
from goalrun.proposers.base import NoProposal, Plan, Proposal, Proposer
from goalrun.records import events
from goalrun.records.history import BY_HAND, HANDED_IN, Cycle
from goalrun.rules.entropy import orders_for
from goalrun.search.base import Pick
from goalrun.search.population import Population
from goalrun.search.schedule import next_strategy
from goalrun.search.strategies import STRATEGIES
from goalrun.storage.snapshots import Snapshot
from goalrun.trialling import Trials

_LONGEST_EDIT = 1800  # seconds; a longer wait between cycles is a break, not active runtime


class Loop:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._campaign = controller.campaign
        self._history = controller.history
        self._record = controller.record

    def begin(
        self,
        proposer: Proposer,
        tree: Snapshot,
        most_trials: int | None,
        strategy: str | None = None,
    ) -> None:
        """`strategy` is given for a cycle that no search plans."""
        campaign, settings = self._campaign, self._campaign.settings
        campaign.store.put(tree, campaign.solution_of(self._history.incumbent))
        orders = orders_for(campaign.goal, self._history)
        self._record(
            events.CycleBegan(
                proposer=proposer.name,
                sandboxed=proposer.sandboxed,
                size=min(proposer.batch, most_trials or proposer.batch),
                seed=settings.seed,
                tree=tree.hash,
                orders=orders,
                strategy=strategy or next_strategy(settings.search, self._history, orders),
                tuning=proposer.searches and settings.tuning and not campaign.goal.is_long,
                most_trials=most_trials,
            )
        )

    def finish(self, proposer: Proposer | None) -> Cycle:
        """Completes the open cycle. Without its proposer, it ends with the trials that it has."""
        controller, campaign, cycle = self._controller, self._campaign, self._history.open_cycle
        assert cycle
        began = time.monotonic() - controller.paused_seconds - self._editing_seconds(cycle)
        controller.lab.pool(controller.frozen)  # no sandbox, no spending
        trials = Trials(controller, cycle)
        if proposer:
            self._propose(cycle, proposer, trials)
        trials.drain()
        is_deciding = any(it.runs > 1 or (it.runs and it.rule) for it in cycle.trials)
        if cycle.began.tuning and len(cycle.trials) >= cycle.began.size and not is_deciding:
            from goalrun.tuning.tuner import tune

            tune(campaign, cycle, trials, Random(f"{cycle.began.seed}.{cycle.number} tuning"))
        kept, probed = decide(controller, cycle), None
        if kept:
            probed = probe(controller, controller.frozen, campaign.solution_of(kept), kept.line)
        if proposer and not cycle.reflection and (reflection := proposer.reflect(cycle)):
            self._record(reflection)
        controller.verify_frozen()
        seconds = round(time.monotonic() - controller.paused_seconds - began, 3)
        self._record(events.CycleEnded(kept.number if kept else None, seconds, probed))
        controller.commit()
        return cycle

    def _editing_seconds(self, cycle: Cycle) -> float:
        """A person or their agent works between the commands."""
        waited = cycle.time - (self._history.cycles[-1].ended or 0)
        return 0 if cycle.began.sandboxed else min(max(0, waited), _LONGEST_EDIT)

    def _propose(self, cycle: Cycle, proposer: Proposer, trials: Trials) -> None:
        """Several proposals may be on their way at once. They become trials in their own order."""
        waiting = deque(list(enumerate(self._picks(cycle)))[len(cycle.trials) :])
        coming: deque[tuple[Pick, Future[Proposal | NoProposal]]] = deque()
        try:
            while waiting or coming:
                busy = [future for _, future in coming if not future.done()]
                if coming and coming[0][1].done():
                    pick, future = coming.popleft()
                    trials.add(future.result(), pick.parent.number)
                elif waiting and len(busy) < proposer.at_once:
                    slot, pick = waiting.popleft()
                    ask = partial(proposer.propose, self._plan(cycle, slot, pick, trials))
                    coming.append((pick, in_background(ask, proposer.at_once > 1)))
                else:
                    wait(busy, return_when="FIRST_COMPLETED")
        except Exception as error:
            wait([future for _, future in coming])  # what has been paid for is recorded
            if not (isinstance(error, BudgetSpentError) and cycle.trials):
                raise

    def _picks(self, cycle: Cycle) -> list[Pick]:
        began = cycle.began
        if began.strategy in (BY_HAND, HANDED_IN):
            return [Pick(self._history.in_tree or cycle.before)]
        random = Random(f"{began.seed}.{cycle.number}")
        return STRATEGIES[began.strategy](Population(self._history), random, began.size)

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
