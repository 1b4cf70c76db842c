"""The distribution of each configuration's results, and not its best run."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

from msgspec import Struct

from goalrun.records.history import History
from goalrun.rules.noise import mean_interval


class Outcome(Struct):
    curve: list[float]  # the merit of the best trial that stood, after each trial
    final: float  # the incumbent's composite
    tokens: int
    dollars: float


class Summary(Struct):
    name: str
    finals: list[float]  # by seed
    median: float
    mean: float
    interval: tuple[float, float]  # 95%, for the mean
    lead: float  # over the first configuration; above 0 is better
    lead_interval: tuple[float, float]  # paired by seed
    trials_to_control: list[int | None]  # to reach sampling's median final score; None if never
    median_trials_to_control: float | None
    tokens: int
    dollars: float


def outcome_of(history: History) -> Outcome:
    # One lucky draw of a noisy score, or a gain that did not repeat, is no progress.
    merits = (
        history.merit(it.score)
        if it.score and (it.holds or (it.holds is None and not history.is_noisy))
        else -math.inf
        for it in history.trials
        if it.status != "void"
    )
    curve = list(itertools.accumulate(merits, max))
    return Outcome(curve, history.incumbent.line.composite, history.tokens, history.dollars)


def summarise(
    outcomes: Mapping[str, Sequence[Outcome]], control: str, minimise: bool
) -> list[Summary]:
    sign, first = -1 if minimise else 1, next(iter(outcomes.values()))
    target = sign * statistics.median(it.final for it in outcomes[control])
    summaries = []
    for name, runs in outcomes.items():
        finals = [it.final for it in runs]
        leads = [
            sign * (ours.final - theirs.final) for ours, theirs in zip(runs, first, strict=True)
        ]
        needed = [
            next((at for at, merit in enumerate(it.curve) if merit >= target), None) for it in runs
        ]
        middle = statistics.median(math.inf if it is None else it for it in needed)
        summaries.append(
            Summary(
                name=name,
                finals=finals,
                median=statistics.median(finals),
                mean=statistics.fmean(finals),
                interval=mean_interval(finals),
                lead=statistics.fmean(leads),
                lead_interval=mean_interval(leads),
                trials_to_control=needed,
                median_trials_to_control=None if middle == math.inf else middle,
                tokens=sum(it.tokens for it in runs),
                dollars=sum(it.dollars for it in runs),
            )
        )
    return summaries
