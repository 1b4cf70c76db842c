"""The check that a gain repeats: once if scores are exact, in pairs on fresh seeds if they are noisy."""

import logging
import math

from goalrun.controller import Controller
from goalrun.jobs import checkpoints
from goalrun.records import events
from goalrun.records.describe import number
from goalrun.records.history import Trial
from goalrun.rules.noise import is_real_gain, mean_score
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.measurement import Failure, Measurement, Screening, Task
from goalrun.scoring.score_line import Score
from goalrun.scoring.validity import flaw_in

log = logging.getLogger(__name__)

Result = events.Scored | events.Failed | events.Rejected


def take_in_job(controller: Controller, trial: int, run: Measurement) -> list[events.JobEnded]:
    """Keeps its output. Returns what is then to be recorded, if anything."""
    if not run.ran or (trial, run.ran.job) in controller.history.jobs:
        return []
    ended = events.JobEnded(trial, run.ran, run.score.composite if run.score else None, run.seconds)
    if not controller.campaign.is_aside:
        checkpoints.take_in(controller.campaign, ended)
    return [ended]


def as_event(controller: Controller, trial: Trial, run: Measurement) -> Result:
    if trial.status != "kept":  # or the incumbent is only being run as a yardstick
        for ended in take_in_job(controller, trial.number, run):
            controller.record(ended)
    result = run.result
    if not isinstance(result, Failure):
        if not (
            missing := flaw_in(result, controller.history.epoch.score, controller.campaign.goal)
        ):
            return events.Scored(trial.number, result, run.seconds, run.log, run.seed)
        result = Failure(missing)
    if result.scorer_log:
        controller.campaign.vault.keep_scorer_log(f"trial {trial.number}", result.scorer_log)
    if result.rule:
        return events.Rejected(trial.number, result.rule, result.reason)
    return events.Failed(trial.number, result.reason, run.seconds, run.log)


class _SecondRunFailedError(Exception):
    pass


def confirm(controller: Controller, trial: Trial, floor: float) -> events.Event:
    """A trial holds if it gains or reaches `floor`. Either way, its score must be as sure as any."""
    goal, history = controller.campaign.goal, controller.history
    must_gain = floor > -math.inf
    try:
        if history.is_noisy and goal.pairs:
            return _in_pairs(controller, trial, must_gain, runs=0)
        _announce(controller, trial, f"Running trial {trial.number} again, to see if it repeats", 1)
        seed = controller.fresh_seed(f"again {trial.number}")
        (second,) = _scores(controller, trial, [seed])
        both = f"{number(trial.line.composite)}, then {number(second.composite)}"
        if not second.repeats(trial.line):
            if goal.deterministic:
                reason = f"goal.md demands determinism, and two runs differ ({both})"
                return events.Rejected(trial.number, "determinism", reason)
            if goal.pairs and (history.is_gain(second) or not must_gain):
                return _in_pairs(controller, trial, must_gain, runs=1)
    except _SecondRunFailedError as error:
        return events.Failed(trial.number, f"when it was run again, {error}")
    holds = history.is_gain(second) or history.merit(second) >= floor
    reason_if_not = None if holds else f"its gain did not repeat ({both})"
    return events.Confirmed(
        trial.number, second, holds, runs=1, reason=reason_if_not, seeds=(seed,)
    )


def _in_pairs(controller: Controller, trial: Trial, must_gain: bool, runs: int) -> events.Confirmed:
    history, pairs = controller.history, controller.campaign.goal.pairs
    doing = (
        f"Scores are noisy: running trial {trial.number} and the incumbent on {pairs} fresh seeds"
    )
    _announce(controller, trial, doing, 2 * pairs)
    seeds = [controller.fresh_seed(f"pair {trial.number} {index}") for index in range(pairs)]
    ours = _scores(controller, trial, seeds)
    score = mean_score(ours)
    try:
        theirs = _scores(controller, history.incumbent, seeds)
    except _SecondRunFailedError:
        theirs = [history.incumbent.line] * pairs  # its failure is no credit to the challenger
    gains = [history.merit(a) - history.merit(b) for a, b in zip(ours, theirs, strict=True)]
    holds = not must_gain or is_real_gain(gains, history.comparisons)
    gained = number(sum(gains) / pairs)
    reason = None if holds else f"its gain of {gained} over {pairs} paired runs is within the noise"
    return events.Confirmed(
        trial.number, score, holds, runs + 2 * pairs, reason, tuple(gains), tuple(seeds)
    )


def _scores(controller: Controller, trial: Trial, seeds: list[int]) -> list[Score]:
    pool, solution = controller.lab.pool(controller.frozen), controller.campaign.solution_of(trial)
    title, rival = f"trial {trial.number} again", rival_for(controller.campaign)
    # Tuning skips the stages, and one of them may be the harness's only check of correctness.
    is_unscreened = (
        trial.origin.tunes is not None
        and controller.campaign.goal.stages
        and trial.status != "kept"
    )
    screening: Screening = (
        "screen" if is_unscreened and controller.history.stages_screen else "none"
    )
    runs = [pool.submit(Task(solution, title, seed, screening, rival)) for seed in seeds]
    scores = []
    for event in [as_event(controller, trial, run.result()) for run in runs]:
        if not isinstance(event, events.Scored):
            raise _SecondRunFailedError(event.reason)
        scores.append(event.score)
    return scores


def _announce(controller: Controller, trial: Trial, doing: str, runs: int) -> None:
    costly = runs > 1 or controller.campaign.goal.is_long
    cost = f"{runs} more run{'s' * (runs > 1)}, about {runs * trial.seconds:.0f} s"
    log.log(logging.INFO if costly else logging.DEBUG, "%s (%s)", doing, cost)
