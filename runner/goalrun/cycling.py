"""Deciding whether there is a next cycle, and who proposes in it."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from goalrun import asking, directives, inbox
from goalrun.checkout import check_out
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, RefusedError, UsageError
from goalrun.holdout.accepting import accept, awaits_holdout, is_worth_a_call
from goalrun.holdout.ledger import Ledger
from goalrun.jobs import checkpoints
from goalrun.loop import Loop
from goalrun.proposers.base import DeclinedError, Proposer
from goalrun.proposers.choose import automatic_proposer
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.working_tree import Said, WorkingTreeProposer
from goalrun.records import events
from goalrun.records.describe import verdict_lines
from goalrun.records.history import BY_HAND, HANDED_IN, Cycle, History
from goalrun.rules import stops
from goalrun.rules.bar import clears
from goalrun.rules.entropy import orders_for
from goalrun.starting import ensure_started
from goalrun.text import one_line

log = logging.getLogger(__name__)

_MOST_WAITS = 3  # in a row, before a run gives up
_CAPPED = "reached its cap on cycles or trials."

NOBODY_PROPOSES = (
    "The solution is unchanged and nothing else can propose. Edit it, name a --model or an --agent, or "
    "mark Python functions with # EVOLVE-BLOCK-START and # EVOLVE-BLOCK-END."
)


@dataclass(frozen=True)
class Caps:
    """On the campaign's totals."""

    cycles: int | None = None
    trials: int | None = None
    early_stop: bool = True

    def reached(self, history: History) -> bool:
        counts = ((self.cycles, history.cycle_count), (self.trials, history.trial_count))
        return any(cap is not None and count >= cap for cap, count in counts)


class _Cycler:
    def __init__(self, controller: Controller, early_stop: bool = True) -> None:
        ensure_started(controller)
        self._controller = controller
        self._history = controller.history
        self._campaign = controller.campaign
        self._early_stop = early_stop
        self._has_cycled = self._has_begun = False
        self._loop = Loop(controller, partial(asking.may_keep, controller))
        check_out(controller)

    @cached_property
    def _automatic(self) -> Proposer | None:
        return automatic_proposer(self._controller)

    def resume(self) -> Cycle | None:
        """Finishes a cycle that was interrupted after it had proposed something."""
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
        if self._has_cycled and (edit := inbox.take(campaign)):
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
    cycler = _Cycler(controller)
    cycle = cycler.resume()
    cycler.has_stopped()
    return cycle


def one_cycle(controller: Controller, said: Said) -> Cycle | None:
    """None if there is nobody to propose. Raises DeclinedError if the proposer will not."""
    cycler = _Cycler(controller)
    cycle = cycler.resume()
    # Collecting one long job is no request to launch another.
    goes_on = not controller.campaign.goal.is_long and cycler.is_edited()
    if not cycle or (goes_on and not cycler.has_stopped()):
        cycler.refuse_if_stopped()
        cycle = cycler.next(None, said)
    cycler.has_stopped()
    return cycle


def run(controller: Controller, caps: Caps, on_cycle: Callable[[Cycle], None]) -> None:
    def note(ending: str) -> None:
        with contextlib.suppress(OSError):  # a full disk may be why it ended
            path = controller.campaign.run_ending_path
            path.write_text(f"The last run {one_line(ending, 400)}", encoding="utf-8")

    cycler = _Cycler(controller, caps.early_stop)
    _check_it_can_end(controller, caps)
    note("is still going, or was killed.")
    try:
        note(_cycle_until_it_ends(controller, cycler, caps, on_cycle))
    except Exception as error:
        # What follows the first line may be the scorer's words, which can quote answers.
        note("ended in an error: " + str(error).partition("\n")[0])
        raise
    except BaseException:
        note("was interrupted.")
        raise


def _cycle_until_it_ends(
    controller: Controller, cycler: _Cycler, caps: Caps, on_cycle: Callable[[Cycle], None]
) -> str:
    history, unfinished = controller.history, controller.campaign.state / "unfinished-run"
    controller.pace.begin(caps.cycles, caps.trials)
    if resumed := cycler.resume():
        on_cycle(resumed)
    elif caps.reached(history):
        if not unfinished.exists():  # one that died after its last cycle has yet to try the bar
            return _CAPPED
    elif history.stopped:
        cycler.refuse_if_stopped()
    unfinished.touch()
    ending = _go_on(controller, cycler, caps, on_cycle)
    unfinished.unlink(missing_ok=True)
    return ending


def _go_on(
    controller: Controller, cycler: _Cycler, caps: Caps, on_cycle: Callable[[Cycle], None]
) -> str:
    history = controller.history
    judged = waiting = None
    waits = 0
    while True:
        # The bar comes first: the cycle that spends the budget may be the one that wins.
        is_due = is_worth_a_call(controller.campaign) or caps.reached(history) or cycler.due_stop()
        if caps.early_stop and not history.stopped and judged is not history.incumbent and is_due:
            try:
                _try_the_bar(controller, cycler)
                judged = history.incumbent
            except RefusedError as error:
                if waiting is not history.incumbent:
                    log.info("The incumbent clears the bar on dev. %s", error)
                waiting = history.incumbent
        if cycler.has_stopped() or caps.reached(history):
            return "met a stop condition." if history.stopped else _CAPPED
        try:
            cycle = cycler.next(caps.trials and caps.trials - history.trial_count, Said())
        except BudgetSpentError as error:
            log.info("%s", error)
            return f"ended because {error.detail}."
        except DeclinedError as error:
            if error.kind == "blocked" or (waits := waits + 1) == _MOST_WAITS:
                return f"ended because its proposer would not go on: {error.reason}"
            _rest(controller, error.reason)
            continue
        if cycle is None:
            raise UsageError(NOBODY_PROPOSES)
        on_cycle(cycle)
        waits = 0


def _rest(controller: Controller, reason: str) -> None:
    """A person's directive or edit ends it early."""
    campaign = controller.campaign
    log.info("Waiting for %g s: %s", campaign.settings.wait_seconds, one_line(reason))
    controller.derived.update()
    until = time.monotonic() + campaign.settings.wait_seconds
    while time.monotonic() < until and not (
        directives.is_pending(campaign) or inbox.has_edit(campaign)
    ):
        time.sleep(0.2)


def _try_the_bar(controller: Controller, cycler: _Cycler) -> None:
    """Spends a holdout call only if dev and probe clear it. Raises RefusedError if none is free."""
    goal, best = controller.campaign.goal, controller.history.incumbent
    if not clears(goal, best.line, best.probe) or (best.probe and best.probe.composite is None):
        return
    if controller.frozen.has_split("holdout"):
        try:
            log.info("%s", verdict_lines(accept(controller)[0], goal.wall)[0])
        except RefusedError:
            if not Ledger(controller.campaign.vault, controller.frozen).is_exhausted():
                raise
            cycler.stop(
                events.Stopped(
                    "budget", "every holdout call is spent, so nothing more can be accepted"
                )
            )
    elif not goal.wants_holdout:
        cycler.stop(
            events.Stopped("bar", "dev cleared the bar, and there is no holdout to accept it on")
        )


def _check_it_can_end(controller: Controller, caps: Caps) -> None:
    goal, settings = controller.campaign.goal, controller.campaign.settings
    budget = goal.budget
    ends = [
        caps.cycles is not None,
        caps.trials is not None,
        budget.cycles,
        budget.trials,
        budget.hours,
    ]
    if settings.models or goal.model.roles:
        ends += [settings.max_tokens, settings.max_cost, budget.tokens, budget.dollars]
    if caps.early_stop:
        needed = {"holdout": goal.wants_holdout, "probe": goal.bar.probe_gap is not None}
        lacking = [
            split
            for split, is_needed in needed.items()
            if is_needed and not controller.frozen.has_split(split)
        ]
        if lacking and goal.bar.stated:
            log.warning("The bar cannot be reached: there is no %s.", " and no ".join(lacking))
        ends += [goal.saturation_cycles, goal.bar.stated and not lacking]
    if not any(ends):
        raise UsageError("Nothing would stop this run. Give it a cap: --cycles N or --trials N.")
