"""Stop conditions. The bar is holdout/accepting.py's to declare."""

from collections.abc import Callable

from goalrun.campaign import Campaign
from goalrun.records.events import Stopped

StopRule = Callable[[Campaign], Stopped | None]


def memorisation(campaign: Campaign) -> Stopped | None:
    cycles = campaign.goal.spiral_cycles
    # The trend was read from the tables when the incumbent was probed.
    if cycles and (probe := campaign.history.incumbent.probe) and probe.stop:
        return Stopped("memorisation", "the probe gap went on growing after a clean-up was ordered")
    return None


def saturation(campaign: Campaign) -> Stopped | None:
    goal = campaign.goal
    if not (count := goal.saturation_cycles) or campaign.history.cycle_count < count:
        return None
    numbers = range(len(campaign.history.cycles))[-count:]
    recent = campaign.results.about_cycles(
        numbers, f"SELECT DISTINCT gain, cleaned_up FROM cycles WHERE cycle >= {numbers[0]}"
    )
    # A baseline has no gain, so nothing is counted across an epoch's line.
    if all(
        gain is not None and goal.counts_as_no_gain(gain) and not tidied for gain, tidied in recent
    ):
        return Stopped("saturation", f"the composite has not gained in {count} cycles")
    return None


def budget(campaign: Campaign) -> Stopped | None:
    allowed = campaign.goal.budget
    caps = {
        "cycles": allowed.cycles,
        "trials": allowed.trials,
        "hours": allowed.hours,
        "tokens": allowed.tokens,
        "dollars": allowed.dollars,
    }
    history = campaign.history
    ended = history.cycles[-1].totals
    spent = history.cycle_count, ended.trials, history.seconds / 3600, ended.tokens, ended.dollars
    for (name, cap), used in zip(caps.items(), spent, strict=True):
        if cap and used and used >= cap:
            return Stopped("budget", f"the budget of {cap:,.10g} {name} is spent")
    return None


EARLY: list[StopRule] = [memorisation, saturation]
ALWAYS: list[StopRule] = [budget]
