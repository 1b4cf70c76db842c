"""Which strategy the next cycle uses."""

from goalrun.records.events import Orders
from goalrun.records.history import HANDED_IN, History

_EXPLORERS = ("tree", "islands")
_PATIENCE = 4  # cycles of a stall before another explorer takes over
_SLIGHT = 0.005  # a gain of no more than this share is a stall


def next_strategy(search: str, history: History, orders: Orders, is_pairwise: bool = False) -> str:
    """The default, `adaptive`, refines and explores in turn."""
    if orders.clean_up or orders.simplify or orders.directive or orders.only_focus or is_pairwise:
        return "incumbent"  # which is what the order, or the judge, is about
    if history.cycles[-1].began.strategy == HANDED_IN and history.cycles[-1].trials[0].score:
        return "following"
    if search != "adaptive":
        return search
    if history.cycles[-1].began.strategy not in ("local", "incumbent"):
        return "local"
    recent = [it for it in history.cycles[-_PATIENCE:] if it.epoch == history.epoch.epoch]
    explorers = [it.began.strategy for it in recent if it.began.strategy in _EXPLORERS]
    if not explorers:
        return _EXPLORERS[0]
    gains = sum(map(history.gain_of, recent))
    has_stalled = len(recent) == _PATIENCE and gains <= _SLIGHT * history.scale_of_gains
    is_due = has_stalled and len(set(explorers)) == 1
    return _EXPLORERS[(_EXPLORERS.index(explorers[-1]) + is_due) % len(_EXPLORERS)]
