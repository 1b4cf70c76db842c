"""Which of a cycle's trials is kept. It reads dev scores alone."""

import math

from goalrun.confirming import confirm
from goalrun.controller import Controller
from goalrun.goal.model import Goal
from goalrun.records.history import A_PERSON, Cycle, History, Trial


def decide(controller: Controller, cycle: Cycle) -> Trial | None:
    """The best trial whose score holds up. Ties go to the simpler."""
    history, goal, orders = controller.history, controller.campaign.goal, cycle.began.orders
    floor = _floor_for_simpler(goal, history, cycle)

    def is_simpler(trial: Trial) -> bool:
        return trial.complexity < cycle.before.complexity and history.merit(trial.line) >= floor

    def rank(trial: Trial) -> tuple[bool, float, float, int]:
        on_focus = goal.merit(trial.line.categories[orders.focus]) if orders.focus else 0
        is_ordered = orders.clean_up and is_simpler(trial)
        return is_ordered, on_focus, history.merit(trial.line), -trial.complexity

    while True:
        if kept := next((trial for trial in cycle.trials if trial.holds), None):
            return kept
        # Each noisy comparison is another chance to keep luck, so a cycle gets one.
        # A person who has said no is not asked about the runner-up.
        if any(trial.gains or trial.rule == A_PERSON for trial in cycle.trials):
            return None
        contenders = [
            trial
            for trial in cycle.trials
            if trial.score
            and trial.holds is None
            and (is_simpler(trial) or history.is_gain(trial.score))
        ]
        if not contenders:
            return None
        # With a category in focus, a tie must not win over a gain.
        gains = [it for it in contenders if orders.clean_up or history.is_gain(it.line)]
        best = max(gains or contenders, key=rank)
        controller.record(confirm(controller, best, floor if is_simpler(best) else math.inf))


def _floor_for_simpler(goal: Goal, history: History, cycle: Cycle) -> float:
    """The lowest merit at which a simpler trial replaces the incumbent."""
    if cycle.began.orders.clean_up:
        return -math.inf
    if history.is_noisy or goal.pairwise or cycle.began.orders.only_focus:
        return math.inf  # a tie cannot be shown, or only a gain in one category counts
    return history.merit(cycle.before.line) - goal.min_gain * cycle.began.orders.simplify
