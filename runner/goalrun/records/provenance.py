"""Everything that decided one trial's score."""

from goalrun.campaign import Campaign
from goalrun.records.history import History, Trial
from goalrun.text import show_size


def provenance(trial: Trial, history: History) -> dict[str, object]:
    epoch = history.epoch_of(trial)
    cycle = history.cycles[trial.cycle] if trial.cycle < len(history.cycles) else history.open_cycle
    found = {
        "trial": trial.number,
        "parent": trial.parent,
        "epoch": trial.epoch,
        "solution": trial.solution,
        "frozen_files": epoch.frozen,
        "sandbox": epoch.sandbox,
        "on": cycle.began.on if cycle and trial.status != "void" else None,
        "image": epoch.image,
        "limits": ", ".join(f"{name} {_amount(name, it)}" for name, it in epoch.limits.items()),
        "seeds": ", ".join(map(str, trial.seeds)),
        "operator": trial.origin.operator,
        "model": trial.origin.model,
        "scoring_model": epoch.model,
    }
    return {name: it for name, it in found.items() if it not in (None, "")}


def _amount(name: str, value: float) -> str:
    return show_size(int(value)) if name in ("memory", "disk", "output") else f"{value:.15g}"


def reply_for(trial: Trial, campaign: Campaign) -> str | None:
    """The model's reply that made it, or the skeleton that it tunes."""
    history = campaign.history
    request = history.trials[trial.origin.tunes or trial.number].origin.request
    calls = (it for it in reversed(history.calls_in(trial.cycle)[0]) if it.request == request)
    return next((campaign.reply_to(it).text for it in calls), None)
