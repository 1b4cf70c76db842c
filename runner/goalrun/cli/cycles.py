"""The commands that score."""

import logging
from argparse import Namespace

from goalrun import cycling, starting
from goalrun.brief import brief_for
from goalrun.campaign import Campaign
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result, as_json
from goalrun.cli.queries import score_data, standing
from goalrun.controller import controlling
from goalrun.errors import UsageError
from goalrun.records.describe import outcome_in_words, score_in_words, tally
from goalrun.records.history import Cycle, History
from goalrun.scoring.measurement import Failure
from goalrun.text import one_line
from goalrun.trying import try_working_solution

log = logging.getLogger(__name__)


def score(arguments: Namespace) -> Result:
    campaign = open_campaign(arguments)
    result = try_working_solution(campaign)
    if isinstance(result, Failure):
        log.error("The solution failed: %s", result.reason)
        return Result({"error": result.reason, "status": "failed"}, "", exit_code=1)
    line = score_data(result, campaign.goal.wall)
    return Result(line, as_json(line))


def start(arguments: Namespace) -> Result:
    campaign = _validated(arguments)
    with controlling(campaign) as controller:
        starting.ensure_started(controller)
    return standing(campaign)


def epoch(arguments: Namespace) -> Result:
    if not arguments.reason:
        raise UsageError("An epoch needs a reason: say what was changed and why.")
    campaign = open_campaign(arguments)
    starting.check_layout(campaign)
    with controlling(campaign) as controller:
        starting.begin_epoch(controller, arguments.reason, arguments.from_working)
    return standing(campaign)


def cycle(arguments: Namespace) -> Result:
    campaign = _validated(arguments)
    with controlling(campaign) as controller:
        ended = cycling.one_cycle(controller, arguments.message, arguments.next)
    history, wall = campaign.history, campaign.goal.wall
    best = score_data(history.incumbent.line.aggregate(), wall)
    if ended is None:
        log.info("%s", cycling.NOBODY_PROPOSES)
        text = str(brief_for(campaign, history.incumbent))
        idle = {"cycle": history.cycle_count, "status": None, "score": None}
        return Result({**idle, "best": best, "brief": text}, text)
    trial = history.best_of(ended)
    data = {
        "cycle": ended.number,
        "trial": trial.number,
        "status": trial.status,
        "score": score_data(trial.score, wall),
        "reason": trial.reason,
        "best": best,
    }
    lines = [_headline(ended, history), f"  Change: {one_line(trial.hypothesis)}"]
    if trial.reason and "\n" in trial.reason:
        lines += [f"    {line}" for line in trial.reason.splitlines()[1:]]
    lines.append(f"  Best:   {score_in_words(history.incumbent.line, wall)}")
    return Result(data, "\n".join(lines))


def run(arguments: Namespace) -> Result:
    campaign = _validated(arguments)
    caps = cycling.Caps(arguments.cycles, arguments.trials)
    with controlling(campaign) as controller:
        cycling.run(controller, caps, lambda it: log.info("%s", _headline(it, campaign.history)))
    return standing(campaign)


def _validated(arguments: Namespace) -> Campaign:
    """A campaign that cannot start is refused before anything is created for it."""
    campaign = open_campaign(arguments)
    if not campaign.freezer.current():
        starting.check_layout(campaign)
    return campaign


def _headline(ended: Cycle, history: History) -> str:
    trial = history.best_of(ended)
    batch = f" (of {len(ended.trials)}: {tally(ended)})" if len(ended.trials) > 1 else ""
    label = "" if history.epoch.wall else " [no wall]"
    return f"Cycle {ended.number}: trial {trial.number}{batch} was {outcome_in_words(trial)}{label}"
