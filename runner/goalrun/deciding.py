"""Which of a cycle's trials is kept. It reads dev scores alone."""

from goalrun.confirming import confirm
from goalrun.controller import Controller
from goalrun.gates.shape import bulk
from goalrun.records.history import Cycle, Trial


def decide(controller: Controller, cycle: Cycle) -> Trial | None:
    """The best trial whose score holds up."""
    history = controller.history
    tidier = _tidier_trials(controller, cycle) if cycle.began.orders.clean_up else set()
    focus = cycle.began.orders.focus

    def rank(trial: Trial) -> tuple[bool, float, float]:
        sign = -1 if history.epoch.minimise else 1
        on_focus = sign * trial.line.categories[focus] if focus else 0
        return trial.number in tidier, on_focus, history.merit(trial.line)

    while True:
        if kept := next((trial for trial in cycle.trials if trial.holds), None):
            return kept
        # Each noisy comparison is another chance to keep luck, so a cycle gets one.
        if any(trial.gains for trial in cycle.trials):
            return None
        contenders = [
            trial
            for trial in cycle.trials
            if trial.score
            and trial.holds is None
            and (trial.number in tidier or history.is_gain(trial.score))
        ]
        if not contenders:
            return None
        best = max(contenders, key=rank)
        controller.record(confirm(controller, best, must_gain=best.number not in tidier))


def _tidier_trials(controller: Controller, cycle: Cycle) -> set[int]:
    """Those that remove literals or code, and so may be kept at a lower score."""
    campaign = controller.campaign
    old = campaign.solution_of(cycle.before)
    scored = {it.number: campaign.solution_of(it) for it in cycle.trials if it.score}
    return {at for at, new in scored.items() if bulk(new.without(old)) < bulk(old.without(new))}
