"""Deciding whether there is a next cycle, and who proposes in it."""

import logging
import math
from functools import cached_property, partial

from msgspec.structs import replace

from goalrun import asking, directives, inbox
from goalrun.checkout import check_out
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, RefusedError, UsageError
from goalrun.holdout.accepting import awaits_holdout
from goalrun.jobs import checkpoints
from goalrun.loop import Loop
from goalrun.proposers.base import Proposer
from goalrun.proposers.choose import automatic_proposer
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.working_tree import Said, WorkingTreeProposer
from goalrun.records import events
from goalrun.records.history import BY_HAND, HANDED_IN, Cycle
from goalrun.rules import stops
from goalrun.rules.entropy import orders_for
from goalrun.starting import ensure_started

log = logging.getLogger(__name__)

NOBODY_PROPOSES = (
    "The solution is unchanged and nothing else can propose. Edit it, name a --model or an --agent, or "
    "put a Python `def` between # EVOLVE-BLOCK-START and # EVOLVE-BLOCK-END."
)


class Cycler:
    def __init__(
        self, controller: Controller, early_stop: bool = True, is_run: bool = False
    ) -> None:
        ensure_started(controller)
        self._controller = controller
        self._history = controller.history
        self._campaign = controller.campaign
        self._early_stop, self._is_run = early_stop, is_run
        self._has_cycled = self._has_begun = False
        self._loop = Loop(controller, partial(asking.may_keep, controller))
        check_out(controller)

    @cached_property
    def _automatic(self) -> Proposer | None:
        return automatic_proposer(self._controller)

    def resume(self, most_trials: int | None = None) -> Cycle | None:
        """Finishes a cycle that was interrupted after it had proposed something.

        `most_trials` is the cap on the campaign's total.
        """
        cycle = self._history.open_cycle
        if not cycle or not cycle.trials:
            return None
        first = cycle.trials[0]
        is_unscored_edit = first.status is None and first.solution == cycle.began.tree
        # A long job is hours of work, and may well be running still.
        if (
            is_unscored_edit
            and not self._campaign.goal.is_long
            and self._campaign.tree.read().hash != first.solution
        ):
            log.info(
                "Trial %d was interrupted and its edit has been replaced, so it is void.",
                first.number,
            )
            return None
        log.info("Resuming cycle %d", cycle.number)
        if most_trials is not None:
            room = len(cycle.trials) + max(0, most_trials - self._history.trial_count)
            if room < (cycle.began.most_trials or math.inf):
                self._controller.record(events.Capped(room))
        self._has_cycled = self._is_run and not self.is_edited()
        proposer = self._automatic if cycle.began.strategy not in (BY_HAND, HANDED_IN) else None
        same = proposer and proposer.name == cycle.began.proposer
        return self._finish(proposer if same else None)

    def is_edited(self) -> bool:
        return self._campaign.tree.read().hash != self._history.incumbent.solution

    def has_stopped(self) -> bool:
        """Applies the stop rules, and records a new stop."""
        controller, stop = self._controller, self._history.stopped
        if stop and (self._early_stop or stop.reason == "budget"):
            return True
        if stop := self.due_stop():
            self.stop(stop)
        controller.derived.update()
        return bool(stop)

    def due_stop(self) -> events.Stopped | None:
        rules = [*(stops.EARLY if self._early_stop else ()), *stops.ALWAYS]
        return next(filter(None, (rule(self._campaign) for rule in rules)), None)

    def stop(self, stop: events.Stopped) -> None:
        self._controller.record(replace(stop, awaits_holdout=awaits_holdout(self._campaign)))
        self._controller.commit()

    def refuse_if_stopped(self) -> None:
        if self.has_stopped() and (stop := self._history.stopped):
            raise RefusedError(
                f"The campaign has stopped ({stop.reason}): {stop.detail}. LOG.md has the closing "
                "report. To go on, revise what stopped it and run `goalrun epoch --reason TEXT`."
            )

    def next(self, most_trials: int | None, said: Said) -> Cycle | None:
        campaign, history = self._campaign, self._history
        tree, strategy = campaign.tree.read(), BY_HAND
        proposer: Proposer | None = WorkingTreeProposer(tree, said)
        special = [path for path, file in tree.files.items() if file.kind == "special"]
        if special and history.with_solution(tree.hash):
            raise UsageError(f"{special[0]} is a pipe, socket or device. Remove it.")
        is_edited = tree.hash != history.incumbent.solution
        if self._is_run and (edit := inbox.take(campaign)):
            tree, strategy = campaign.snapshot(edit.solution), HANDED_IN
            proposer = WorkingTreeProposer(tree, edit.said)
        elif not is_edited or (self._has_cycled and self._automatic):
            # Whatever is being typed during a run is not a trial, and must not be put back.
            untouched = history.in_tree if is_edited and history.in_tree else history.incumbent
            tree, proposer = campaign.solution_of(untouched), self._automatic
        self._has_cycled = True
        if proposer is None:
            return None
        if allowed := self._campaign.goal.budget.trials:
            most_trials = min(most_trials or allowed, allowed - self._history.trial_count)
        orders = self._orders()
        is_news = proposer.name != history.cycles[-1].began.proposer or not self._has_begun
        log.log(
            logging.INFO if is_news else logging.DEBUG,
            "Cycle %d: %s proposes · %s",
            len(history.cycles),
            proposer.name,
            self._controller.pace,
        )
        self._has_begun = True
        if orders.directive and isinstance(proposer, GeneticProposer):
            log.warning("Model-free mutation cannot read the directive. It is only archived.")
        self._loop.begin(
            proposer, tree, most_trials, orders, None if proposer.searches else strategy
        )
        return self._finish(proposer)

    def _orders(self) -> events.Orders:
        orders = orders_for(self._campaign.goal, self._history, directives.take(self._campaign))
        if orders.rewrite and asking.may_rewrite(self._controller):
            return replace(orders, focus=None, only_focus=False)
        return replace(orders, rewrite=False)

    def _finish(self, proposer: Proposer | None) -> Cycle:
        try:
            cycle, every = self._loop.finish(proposer), self._campaign.goal.report_hours
        except BudgetSpentError as error:
            if error.is_goals:
                self.stop(events.Stopped("budget", error.detail))
            raise
        check_out(self._controller)
        checkpoints.prune(self._campaign)
        if (
            every
            and (hours := self._history.seconds / 3600 // every * every)
            > self._history.reported_hours
        ):
            self._controller.record(events.InterimDue(hours))
        return cycle


def finish_open_cycle(controller: Controller) -> Cycle | None:
    cycler = Cycler(controller)
    cycle = cycler.resume()
    cycler.has_stopped()
    return cycle


def one_cycle(controller: Controller, said: Said) -> Cycle | None:
    """None if there is nobody to propose. Raises DeclinedError if the proposer will not."""
    cycler = Cycler(controller)
    cycle = cycler.resume()
    # Collecting one long job is no request to launch another.
    goes_on = not controller.campaign.goal.is_long and cycler.is_edited()
    if not cycle or (goes_on and not cycler.has_stopped()):
        cycler.refuse_if_stopped()
        cycle = cycler.next(None, said)
    cycler.has_stopped()
    return cycle
