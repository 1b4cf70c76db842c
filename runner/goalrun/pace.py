"""The line that says how a command is getting on. It is worked out only when it is shown."""

import time
from dataclasses import dataclass

from goalrun.campaign import Campaign
from goalrun.records.describe import number
from goalrun.text import duration, one_line


@dataclass(frozen=True)
class _Start:
    time: float
    cycles: int
    trials: int


def _rate(per_second: float) -> str:
    if per_second < 0.1:
        return f"{duration(1 / per_second)} a trial"
    return f"{per_second:.{0 if per_second >= 10 else 1}f} trials/s"


class Pace:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._history = campaign, campaign.history
        self._start: _Start | None = None
        self._cycles: int | None = None
        self._trials: int | None = None

    def begin(self, cycles: int | None, trials: int | None) -> None:
        """With the run's caps."""
        history, budget = self._history, self._campaign.goal.budget
        self._start = _Start(time.monotonic(), history.cycle_count, history.trial_count)
        self._cycles = min(filter(None, (cycles, budget.cycles)), default=None)
        self._trials = min(filter(None, (trials, budget.trials)), default=None)

    def __str__(self) -> str:
        history = self._history
        parts = [
            f"best {number(history.incumbent.line.composite)}"
            + " (no wall)" * (not history.epoch.wall)
        ]
        if start := self._start:
            seconds = max(1e-3, time.monotonic() - start.time)
            if (done := history.trial_count - start.trials) > 0:
                parts.append(_rate(done / seconds))
            parts += self._time_left(start, seconds)
        if history.tokens:
            parts.append(
                f"{history.tokens:,} tokens" + f" ${history.dollars:.2f}" * bool(history.dollars)
            )
        return " · ".join([*parts, *self._rule()])

    def _time_left(self, start: _Start, seconds: float) -> list[str]:
        """Until the nearest cap. A stop rule may come sooner."""
        history, hours = self._history, self._campaign.goal.budget.hours
        counts = (
            (self._cycles, start.cycles, history.cycle_count),
            (self._trials, start.trials, history.trial_count),
        )
        left = [
            seconds * (cap - now) / (now - first)
            for cap, first, now in counts
            if cap and now > first
        ]
        left += [hours * 3600 - history.seconds] if hours else []
        return [f"≤ {duration(max(0, min(left)))} left"] if left else []

    def _rule(self) -> list[str]:
        if not (cycle := self._history.open_cycle):
            return []
        orders = cycle.began.orders
        rules = {
            "directive": orders.directive,
            "clean-up": orders.clean_up,
            "simplifying": orders.simplify,
            "rewrite": orders.rewrite,
            f"focus on {one_line(orders.focus or '', 20)}": orders.focus,
            "stall rule": orders.structural,
        }
        return [name for name, is_active in rules.items() if is_active]
