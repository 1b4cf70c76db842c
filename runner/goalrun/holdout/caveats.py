"""Anything that should weaken trust in a result."""

import math
from collections.abc import Iterator

from goalrun.campaign import Campaign
from goalrun.goal.model import Goal, HoldoutBudget
from goalrun.holdout.ledger import Ledger
from goalrun.records.describe import NO_WALL, number
from goalrun.records.events import HoldoutResult
from goalrun.records.history import History


def caveats(campaign: Campaign, ledger: Ledger, result: HoldoutResult) -> Iterator[str]:
    yield from about_the_holdout(campaign.goal, ledger, result)
    yield from about_the_history(campaign.history)


def about_the_holdout(goal: Goal, ledger: Ledger, result: HoldoutResult) -> Iterator[str]:
    charges = ledger.charges()
    if result.score and result.interval and goal.bar.composite is not None:
        low, high = result.interval
        if low < goal.bar.composite < high and low <= result.score.composite <= high:
            yield (
                f"{result.cases} cases are too few to decide a bar of {number(goal.bar.composite)}: "
                "it lies inside the interval."
            )
    if any(_is_looser(ledger.budget, it.budget) for it in charges):
        yield "The holdout budget was raised after calls had been made."
    if any(it.holdout != ledger.holdout for it in charges):
        yield "The holdout was replaced after calls had been made."
    if any(it.bar != goal.bar for it in charges):
        yield "The bar was changed after calls had been made."
    if len(charges) > 1:
        yield f"The holdout has been called {len(charges)} times, and the best of many flatters."


def about_the_history(history: History) -> Iterator[str]:
    if not history.epoch.wall:
        yield f"There was {NO_WALL}."
    if not history.incumbent.probe:
        yield "There is no probe."
    if outside := history.unsandboxed_cycles:
        yield f"{outside} of the cycles came from outside a sandbox, where the vault can be read."
    if history.epoch.epoch > 1:
        yield f"The frozen files have been revised: this is epoch {history.epoch.epoch}."
    if history.voids:
        yield f"Frozen files were found changed {len(history.voids)} times."


def _is_looser(budget: HoldoutBudget, earlier: HoldoutBudget) -> bool:
    return (
        (budget.calls or math.inf) > (earlier.calls or math.inf)
        or (budget.hours or 0) < (earlier.hours or 0)
        or (budget.total or math.inf) > (earlier.total or math.inf)
    )
