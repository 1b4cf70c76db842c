"""Local search: mostly from the incumbent, sometimes from a near miss."""

import heapq
from random import Random

from goalrun.records.history import History, Trial

_RECENT = 2000
_RUNNERS_UP = 6


def local(history: History, random: Random, count: int) -> list[Trial]:
    incumbent = history.incumbent
    # One for each score, or the many edits that change nothing would crowd the others out.
    by_score = {
        history.merit(trial.score): trial
        for cycle in history.cycles[-_RECENT:]
        if cycle.epoch == incumbent.epoch
        for trial in cycle.trials
        if trial.score and trial.holds is not False
    }
    standing = history.merit(incumbent.line)
    near = heapq.nlargest(_RUNNERS_UP, (merit for merit in by_score if merit < standing))
    parents = [incumbent, *(by_score[merit] for merit in near)]
    weights = [1 / rank**2 for rank in range(1, len(parents) + 1)]
    return [incumbent, *random.choices(parents, weights, k=count - 1)]
