"""Bringing the working tree to the incumbent after a cycle."""

import logging

from goalrun import shelf
from goalrun.controller import Controller
from goalrun.records import events
from goalrun.records.history import Cycle

log = logging.getLogger(__name__)


def check_out(controller: Controller) -> None:
    """Unless it was edited after the cycle began."""
    history = controller.history
    if not history.checkout_due:
        return
    cycle = history.cycles[-1]
    if cycle.kept and not controller.campaign.is_aside:
        shelf.note_incumbent(controller.campaign)
    is_same = cycle.began.tree == cycle.after.solution
    placed = is_same or _put_in_place(controller, cycle)
    if not placed and (cycle.kept or not cycle.began.sandboxed):
        log.info(
            "The solution has been edited, and is left as it is. `goalrun cycle` scores the edit."
        )
    controller.record(events.CheckedOut(placed))


def _put_in_place(controller: Controller, cycle: Cycle) -> bool:
    campaign = controller.campaign
    present = campaign.snapshot(cycle.began.tree)
    if not controller.history.checkout_began:
        if campaign.tree.read().hash != present.hash:
            return False
        controller.record(events.CheckoutBegan())
    lost = None if cycle.began.sandboxed else cycle.trials[0].hypothesis
    done = shelf.swap(campaign, present, campaign.solution_of(cycle.after), lost)
    if done and lost:
        log.info(
            "The incumbent is back. `goalrun restore %s` returns your edit.", present.hash[:12]
        )
    return done
