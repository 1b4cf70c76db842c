"""Forced entropy: what the next cycle is ordered to do."""

from goalrun.goal.model import Goal
from goalrun.records.describe import weakest_category
from goalrun.records.events import Orders
from goalrun.records.history import History


def orders_for(goal: Goal, history: History) -> Orders:
    probe = history.incumbent.probe
    clean_up = bool(probe and probe.clean_up)
    return Orders(
        clean_up=clean_up,
        structural=not clean_up and _has_stalled(goal, history),
        focus=None if clean_up else _quota_category(goal, history),
        misread=_categories_at_zero(goal, history),
    )


def _has_stalled(goal: Goal, history: History) -> bool:
    last = history.cycles[-1]
    if not goal.stall_rule or last.is_baseline or last.cleaned_up:
        return False
    return not last.kept or goal.counts_as_no_gain(history.gain_of(last))


def _quota_category(goal: Goal, history: History) -> str | None:
    is_due = goal.explore_every and len(history.cycles) % goal.explore_every == 0
    return weakest_category(history.incumbent.line, goal.minimise) if is_due else None


def _categories_at_zero(goal: Goal, history: History) -> tuple[str, ...]:
    if not goal.reread_after or goal.minimise:
        return ()
    recent = history.cycles[-goal.reread_after :]
    if any(cycle.is_baseline for cycle in recent):
        return ()
    names = history.incumbent.line.categories
    return tuple(
        it for it in names if all(cycle.after.line.categories[it] == 0 for cycle in recent)
    )
