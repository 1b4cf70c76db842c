"""`run`: cycles until a stop or a cap, and tries the bar on the way."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from goalrun import directives, inbox
from goalrun.controller import Controller
from goalrun.cycling import NOBODY_PROPOSES, Cycler
from goalrun.errors import BudgetSpentError, RefusedError, UsageError
from goalrun.holdout.accepting import accept, is_worth_a_call
from goalrun.holdout.ledger import Ledger
from goalrun.proposers.base import DeclinedError
from goalrun.proposers.working_tree import Said
from goalrun.records import events
from goalrun.records.describe import verdict_lines
from goalrun.records.history import Cycle, History
from goalrun.rules.bar import clears
from goalrun.text import one_line

log = logging.getLogger(__name__)

_MOST_WAITS = 3  # in a row, before a run gives up
_CAPPED = "reached its cap on cycles or trials."


@dataclass(frozen=True)
class Caps:
    """On the campaign's totals."""

    cycles: int | None = None
    trials: int | None = None
    early_stop: bool = True

    def reached(self, history: History) -> bool:
        counts = ((self.cycles, history.cycle_count), (self.trials, history.trial_count))
        return any(cap is not None and count >= cap for cap, count in counts)


def run(controller: Controller, caps: Caps, on_cycle: Callable[[Cycle], None]) -> None:
    def note(ending: str) -> None:
        with contextlib.suppress(OSError):  # a full disk may be why it ended
            path = controller.campaign.run_ending_path
            path.write_text(f"The last run {one_line(ending, 400)}", encoding="utf-8")

    cycler = Cycler(controller, caps.early_stop, is_run=True)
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
    controller: Controller, cycler: Cycler, caps: Caps, on_cycle: Callable[[Cycle], None]
) -> str:
    history, unfinished = controller.history, controller.campaign.state / "unfinished-run"
    controller.pace.begin(caps.cycles, caps.trials)
    if history.open_cycle and replace(caps, trials=None).reached(history):
        return _CAPPED
    if resumed := cycler.resume(caps.trials):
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
    controller: Controller, cycler: Cycler, caps: Caps, on_cycle: Callable[[Cycle], None]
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
            if caps.early_stop and judged is not history.incumbent:
                with contextlib.suppress(RefusedError):
                    _try_the_bar(controller, cycler)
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


def _try_the_bar(controller: Controller, cycler: Cycler) -> None:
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
