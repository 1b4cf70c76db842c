"""The commands that score."""

import logging
from argparse import Namespace

from goalrun import cycling, inbox, running, starting
from goalrun.brief import next_brief, next_orders, orders_in_words
from goalrun.campaign import Campaign
from goalrun.cli.opening import open_campaign, open_to_start, warn_of_an_edit
from goalrun.cli.output import Result, as_json
from goalrun.cli.queries import score_data, standing
from goalrun.controller import controlling
from goalrun.errors import RefusedError, UsageError
from goalrun.holdout import accepting
from goalrun.holdout.ledger import Ledger
from goalrun.proposers.base import DeclinedError
from goalrun.proposers.working_tree import Said
from goalrun.records.describe import (
    against_parent,
    cycle_in_words,
    notes_on,
    score_in_words,
    verdict_lines,
)
from goalrun.records.history import Cycle, History
from goalrun.scoring.measurement import Failure
from goalrun.text import one_line
from goalrun.trying import try_working_solution

log = logging.getLogger(__name__)


def score(arguments: Namespace) -> Result:
    campaign = open_campaign(arguments)
    result = try_working_solution(campaign, arguments.slice)
    if isinstance(result, Failure):
        log.error("The solution failed: %s", result.reason)
        return Result({"error": result.reason, "status": "failed"}, "", exit_code=1)
    line = score_data(result, campaign.goal.wall) or {}
    line |= {"slice": arguments.slice} if arguments.slice else {}
    return Result(line, as_json(line))


def start(arguments: Namespace) -> Result:
    campaign = open_to_start(arguments)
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
    campaign = open_to_start(arguments)
    said = Said(arguments.message, arguments.next, arguments.expect)
    try:
        if not (ended := inbox.hand_in(campaign, said)):
            with controlling(campaign) as controller:
                ended = cycling.one_cycle(controller, said)
    except DeclinedError as error:
        text = f"No trial ({error.kind}): {error.reason}\n`goalrun steer TEXT` leads the next try."
        return Result(_idle(campaign) | {"status": error.kind, "reason": error.reason}, text)
    if ended is None:
        log.info("%s", cycling.NOBODY_PROPOSES)
        return Result(_idle(campaign) | {"brief": (text := next_brief(campaign))}, text)
    return cycle_result(campaign, ended)


def _idle(campaign: Campaign) -> dict[str, object]:
    best = score_data(campaign.history.incumbent.line.aggregate(), campaign.goal.wall)
    return {"cycle": campaign.history.cycle_count, "status": None, "score": None, "best": best}


def cycle_result(campaign: Campaign, ended: Cycle) -> Result:
    history, wall = campaign.history, campaign.goal.wall
    best = score_data(history.incumbent.line.aggregate(), wall)
    trial = history.best_of(ended)
    parent = history.trials[trial.parent or 0]
    data = {
        "cycle": ended.number,
        "trial": trial.number,
        "status": trial.status,
        "score": score_data(trial.score, wall),
        "reason": trial.reason,
        "parent": {
            "trial": parent.number,
            "score": score_data(parent.score and parent.score.aggregate(), wall),
        },
        "best": best,
        "notes": list(notes_on(ended, history)),
        "stopped": history.stopped and history.stopped.reason,
    }
    lines = [_headline(ended, history), f"  Change: {one_line(trial.hypothesis)}"]
    if trial.reason and "\n" in trial.reason:
        lines += [f"    {line}" for line in trial.reason.splitlines()[1:]]
    if trial.score and parent.score:
        lines.append(f"  Parent: {against_parent(trial.score, parent)}")
    lines.append(f"  Best:   {score_in_words(history.incumbent.line, wall)}")
    lines += [f"  {note}" for note in notes_on(ended, history)]
    return Result(data, "\n".join([*lines, *_what_now(campaign)]))


def run(arguments: Namespace) -> Result:
    campaign = open_to_start(arguments)
    caps = running.Caps(arguments.cycles, arguments.trials, not arguments.no_early_stop)
    with controlling(campaign) as controller, inbox.open_inbox(campaign):
        running.run(controller, caps, lambda it: log.info("%s", _headline(it, campaign.history)))
    return standing(campaign)


def accept(arguments: Namespace) -> Result:
    campaign = open_to_start(arguments)
    with controlling(campaign) as controller:
        starting.ensure_started(controller)
        if (
            (open_ := campaign.history.open_cycle)
            and open_.trials
            and (campaign.goal.is_long or campaign.history.question)
        ):
            raise RefusedError(
                f"Cycle {open_.number} is unfinished, and an acceptance would void it. No call was "
                "spent. Finish it with `goalrun cycle` first."
            )
        warn_of_an_edit(campaign)
        verdict, charged = accepting.accept(controller)
        left = Ledger(campaign.vault, controller.frozen).calls_left()
    result, wall = verdict.result, campaign.goal.wall
    data = {
        "accepted": verdict.accepted,
        "score": score_data(result.score, wall),
        "trial": verdict.trial,
        "interval": result.interval,
        "clauses": {clause: met for clause, met, _ in verdict.checks},
        "caveats": verdict.caveats,
        "charged": charged,
        "holdout_calls_left": left,
    }
    cost = "That cost one call" if charged else "It was measured before, so that cost nothing"
    lines = [*verdict_lines(verdict, wall), f"{cost}; {left} left."]
    return Result(data, "\n  ".join(lines), exit_code=0 if verdict.accepted else 1)


def _headline(ended: Cycle, history: History) -> str:
    label = "" if history.epoch.wall else " [no wall]"
    return f"Cycle {ended.number}: {cycle_in_words(ended, history.best_of(ended))}{label}"


def _what_now(campaign: Campaign) -> list[str]:
    history, lines = campaign.history, []
    if accepting.awaits_holdout(campaign):
        lines.append(
            "It clears the bar on dev. Only `goalrun accept` can show that it does on unseen cases."
        )
    if history.stopped:
        return [
            *lines,
            f"The campaign has stopped: {history.stopped.detail}. LOG.md has the closing report.",
        ]
    return lines + [f"Next: {order}" for order in orders_in_words(next_orders(campaign))]
