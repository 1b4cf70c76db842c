"""Deciding whether there is a next cycle, and who proposes in it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, UsageError
from goalrun.loop import Loop
from goalrun.proposers.base import Proposer
from goalrun.proposers.choose import automatic_proposer
from goalrun.proposers.working_tree import WorkingTreeProposer
from goalrun.records.history import Cycle
from goalrun.search.local import local
from goalrun.starting import ensure_started

log = logging.getLogger(__name__)

# How long a model's outage is waited out: briefly for a person, and longer for a night's run.
_CYCLE_PATIENCE, _RUN_PATIENCE = 20, 900

NOBODY_PROPOSES = (
    "The solution is unchanged and nothing else can propose. Edit it, name a model with --model, or "
    "mark Python functions with # EVOLVE-BLOCK-START and # EVOLVE-BLOCK-END."
)


@dataclass(frozen=True)
class Caps:
    """On the campaign's totals."""

    cycles: int | None = None
    trials: int | None = None


class _Cycler:
    def __init__(self, controller: Controller, patience: float) -> None:
        ensure_started(controller)
        self._controller = controller
        self._history = controller.history
        self._patience = patience
        self._loop = Loop(controller, local)
        self._loop.check_out()

    @cached_property
    def _automatic(self) -> Proposer | None:
        return automatic_proposer(self._controller, self._patience)

    def resume(self) -> Cycle | None:
        """Finishes a cycle that was interrupted after it had proposed something."""
        cycle = self._history.open_cycle
        if not cycle or not cycle.trials:
            return None
        log.info("Resuming cycle %d", cycle.number)
        proposer = self._automatic if len(cycle.trials) < cycle.began.size else None
        same = proposer and proposer.name == cycle.began.proposer
        return self._loop.finish(proposer if same else None)

    def is_edited(self) -> bool:
        return self._controller.campaign.tree.read().hash != self._history.incumbent.solution

    def next(
        self, most_trials: int | None, message: str | None = None, next_idea: str | None = None
    ) -> Cycle | None:
        tree = self._controller.campaign.tree.read()
        proposer: Proposer | None = WorkingTreeProposer(tree, message, next_idea)
        special = [path for path, file in tree.files.items() if file.kind == "special"]
        if special and tree.hash in self._history.tried:
            raise UsageError(f"{special[0]} is a pipe, socket or device. Remove it.")
        if tree.hash == self._history.incumbent.solution:
            proposer = self._automatic
        if proposer is None:
            return None
        log.info("Cycle %d: %s proposes", len(self._history.cycles), proposer.name)
        self._loop.begin(proposer, tree, most_trials)
        return self._loop.finish(proposer)


def one_cycle(controller: Controller, message: str | None, next_idea: str | None) -> Cycle | None:
    """None if there is nobody to propose."""
    cycler = _Cycler(controller, _CYCLE_PATIENCE)
    resumed = cycler.resume()
    if resumed and not cycler.is_edited():
        return resumed
    return cycler.next(None, message, next_idea)


def run(controller: Controller, caps: Caps, on_cycle: Callable[[Cycle], None]) -> None:
    settings, history = controller.campaign.settings, controller.history
    spend_is_capped = settings.model and (settings.max_tokens or settings.max_cost)
    if caps == Caps() and not spend_is_capped:
        raise UsageError("Nothing would stop this run. Give it a cap: --cycles N or --trials N.")
    cycler = _Cycler(controller, _RUN_PATIENCE)
    if resumed := cycler.resume():
        on_cycle(resumed)
    while caps.cycles is None or history.cycle_count < caps.cycles:
        trials_left = None if caps.trials is None else caps.trials - history.trial_count
        if trials_left is not None and trials_left <= 0:
            return
        try:
            cycle = cycler.next(trials_left)
        except BudgetSpentError as error:
            log.info("%s", error)
            return
        if cycle is None:
            raise UsageError(NOBODY_PROPOSES)
        on_cycle(cycle)
