"""Forced entropy: what the next cycle is ordered to do."""

from goalrun.goal.model import Goal
from goalrun.records.describe import weakest_category
from goalrun.records.events import Orders
from goalrun.records.history import History, Trial

_CREEP, _FEWEST_NODES = 1.2, 10
_CREEP_CYCLES = 20
_FLAT = 0.02


def orders_for(goal: Goal, history: History, directive: str = "") -> Orders:
    """`rewrite` only says that one is due. A person has yet to allow it."""
    probe = history.incumbent.probe
    clean_up = bool(probe and probe.clean_up)
    rewrite = not clean_up and not directive and _is_rewrite_due(goal, history)
    focus = None
    if not clean_up and not directive:
        focus = _priority(goal, history) or _quota_category(goal, history)
    simplify = not (clean_up or focus or directive or goal.pairwise) and _has_crept(goal, history)
    return Orders(
        clean_up=clean_up,
        simplify=simplify,
        structural=not clean_up and _has_stalled(goal, history),
        focus=focus,
        misread=_categories_at_zero(goal, history),
        only_focus=bool(focus and goal.priorities),
        rewrite=rewrite,
        directive=directive,
    )


def _priority(goal: Goal, history: History) -> str | None:
    """It stays with a category for as long as that gains."""
    for cycle in reversed(history.cycles if goal.priorities else ()):
        if cycle.is_baseline:
            return goal.priorities[0]
        if focus := cycle.began.orders.focus:
            return goal.priorities[
                (goal.priorities.index(focus) + (not cycle.kept)) % len(goal.priorities)
            ]
    return None


def _is_rewrite_due(goal: Goal, history: History) -> bool:
    idle = history.cycles_since_kept
    return bool(goal.rewrite_after and idle and idle % goal.rewrite_after == 0)


def _has_stalled(goal: Goal, history: History) -> bool:
    last = history.cycles[-1]
    if not goal.stall_rule or last.is_baseline or last.cleaned_up:
        return False
    return not last.kept or goal.counts_as_no_gain(history.gain_of(last))


def _has_crept(goal: Goal, history: History) -> bool:
    """Whether complexity has risen under a flat score, since the last simplifying cycle."""
    if history.cycles[-1].began.strategy == "sampling":
        return False  # samples are independent, so nothing creeps
    best = history.incumbent
    for cycle in reversed(history.cycles[-_CREEP_CYCLES:]):
        is_flat = _is_flat(cycle.before, best, history, goal.min_gain)
        if cycle.is_baseline or cycle.began.orders.simplify or not is_flat:
            break
        if has_grown_idly(cycle.before, best, history, goal.min_gain):
            return not history.is_noisy  # a tie could not be shown
    return False


def _is_flat(earlier: Trial, later: Trial, history: History, min_gain: float) -> bool:
    gain = history.merit(later.line) - history.merit(earlier.line)
    return gain <= max(min_gain, _FLAT * history.scale_of_gains)


def has_grown_idly(earlier: Trial, later: Trial, history: History, min_gain: float = 0) -> bool:
    has_grown = later.complexity >= max(
        earlier.complexity * _CREEP, earlier.complexity + _FEWEST_NODES
    )
    return has_grown and _is_flat(earlier, later, history, min_gain)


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
