"""The check that a gain repeats."""

import logging

from goalrun.controller import Controller
from goalrun.records import events
from goalrun.records.describe import number
from goalrun.records.history import Trial
from goalrun.scoring.measurement import Failure, Measurement
from goalrun.scoring.score_line import shortfall

log = logging.getLogger(__name__)


def as_event(
    controller: Controller, trial: Trial, run: Measurement
) -> events.Scored | events.Failed:
    result = run.result
    if not isinstance(result, Failure):
        if not (missing := shortfall(result, controller.history.epoch.score)):
            return events.Scored(trial.number, result, run.seconds, run.log)
        result = Failure(missing)
    if result.scorer_log:
        controller.campaign.vault.keep_scorer_log(f"trial {trial.number}", result.scorer_log)
    return events.Failed(trial.number, result.reason, run.seconds, run.log)


def confirm(controller: Controller, trial: Trial) -> events.Event:
    campaign, history = controller.campaign, controller.history
    level = logging.INFO if campaign.goal.is_long else logging.DEBUG
    log.log(level, "Running trial %d again, to see whether its gain repeats", trial.number)
    run = controller.lab.pool(controller.frozen).measure(campaign.solution_of(trial))
    again = as_event(controller, trial, run)
    if isinstance(again, events.Failed):
        return events.Failed(trial.number, f"on a second run, {again.reason}", run.seconds, run.log)
    first, second = trial.line, again.score
    both = f"{number(first.composite)}, then {number(second.composite)}"
    if campaign.goal.deterministic and first.aggregate() != second.aggregate():
        reason = f"goal.md demands determinism, and two runs differ ({both})"
        return events.Rejected(trial.number, "determinism", reason)
    holds = history.is_gain(second)
    reason_if_not = None if holds else f"its gain did not repeat ({both})"
    return events.Confirmed(trial.number, second, holds, runs=1, reason=reason_if_not)
