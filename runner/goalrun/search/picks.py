"""A cycle's parents. A long cycle of model calls learns from its own earlier trials as it goes."""

from collections.abc import Callable
from random import Random

from goalrun.records.history import BY_HAND, HANDED_IN, Cycle, History
from goalrun.search.base import Pick
from goalrun.search.population import Population
from goalrun.search.strategies import STRATEGIES

_WAVE = 32  # picks that are drawn together
_ROUNDS_BEHIND = 8  # so that only a call that takes eight times the usual holds up the others


def lag_for(at_once: int) -> int:
    return _ROUNDS_BEHIND * at_once if at_once > 1 else 0


class Picks:
    def __init__(self, history: History, cycle: Cycle, settle: Callable[[int], None]) -> None:
        """`settle` waits for the results of that many of the cycle's trials."""
        self._history, self._cycle, self._settle = history, cycle, settle
        self._wave = _WAVE if cycle.began.lag else cycle.began.size
        self._drawn: tuple[int, list[Pick]] | None = None

    def is_ready(self, slot: int) -> bool:
        return len(self._cycle.trials) >= self._known_to(slot)

    def __getitem__(self, slot: int) -> Pick:
        wave, place = divmod(slot, self._wave)
        if not self._drawn or self._drawn[0] != wave:
            self._drawn = wave, self._draw(slot - place)
        return self._drawn[1][place]

    def _known_to(self, slot: int) -> int:
        return max(0, slot - slot % self._wave - self._cycle.began.lag)

    def _draw(self, first: int) -> list[Pick]:
        cycle, began = self._cycle, self._cycle.began
        if began.strategy in (BY_HAND, HANDED_IN):
            return [Pick(self._history.in_tree or cycle.before)]
        self._settle(known := self._known_to(first))
        random = Random(f"{began.seed}.{cycle.number}" + f" from {first}" * bool(first))
        count = min(self._wave, began.size - first)
        return STRATEGIES[began.strategy](Population(self._history, known), random, count)
