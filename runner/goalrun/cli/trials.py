"""The commands that look at one trial: `show`, `diff` and `log`."""

import re
from argparse import Namespace

from goalrun.campaign import Campaign
from goalrun.cli.opening import open_started
from goalrun.cli.output import Result
from goalrun.cli.queries import score_data
from goalrun.errors import UsageError
from goalrun.records.describe import against_parent, score_in_words
from goalrun.records.history import Trial
from goalrun.records.provenance import provenance, reply_for
from goalrun.shelf import find_trial


def _named(campaign: Campaign, name: str) -> Trial:
    if not (trial := find_trial(campaign.history, name)):
        raise UsageError(
            f"{name!r} is not a trial. Give a number from 0 to {len(campaign.history.trials) - 1}, "
            "`best`, `last`, `baseline`, an elite's label, or 8 or more characters of a hash."
        )
    return trial


def show(arguments: Namespace) -> Result:
    campaign = open_started(arguments)
    history, trial = campaign.history, _named(campaign, arguments.trial)
    wall = history.epoch_of(trial).wall
    parent = history.trials[trial.parent] if trial.parent is not None else None
    source, reply = provenance(trial, history), reply_for(trial, campaign)
    rows = {
        "Trial": f"{trial.number}, in cycle {trial.cycle}: {trial.status or 'not yet scored'}",
        "Score": trial.score and score_in_words(trial.score, wall),
        "Change": trial.score and parent and parent.score and against_parent(trial.score, parent),
        "Why not": trial.reason,
        "Hypothesis": trial.hypothesis,
        "Success": trial.criteria,
        "Next": trial.next_hypothesis,
        "Feedback": trial.score and trial.score.feedback,
        **{
            name.replace("_", " ").capitalize(): it
            for name, it in source.items()
            if name != "trial"
        },
        "Reply": reply,
    }
    data = {
        **source,
        "cycle": trial.cycle,
        "status": trial.status,
        "score": score_data(trial.score, wall),
        "reason": trial.reason,
        "hypothesis": trial.hypothesis,
        "seeds": trial.seeds,
        "reply": reply,
    }
    lines = (
        f"{name:14}" + re.sub("\n", "\n" + " " * 14, str(it))
        for name, it in rows.items()
        if it or it == 0
    )
    return Result(data, "\n".join(lines))


def diff(arguments: Namespace) -> Result:
    campaign = open_started(arguments)
    trial = _named(campaign, arguments.trial)
    base = _named(
        campaign,
        arguments.against or str(trial.parent if trial.parent is not None else trial.number),
    )
    for it in (trial, base):
        if not it.solution:
            raise UsageError(
                f"Trial {it.number} has no solution. `goalrun show {it.number}` says why."
            )
    text = campaign.solution_of(trial).diff_from(campaign.solution_of(base))
    same = (
        "It is a baseline. Name a second trial to compare it with."
        if trial is base
        else "They are the same."
    )
    return Result({"trial": trial.number, "against": base.number, "diff": text}, text or same)


def log(arguments: Namespace) -> Result:
    trial = _named(open_started(arguments), arguments.trial)
    # A failure's reason ends with the stderr that the log also has.
    parts = [
        trial.log,
        trial.reason and (trial.reason.partition("\n")[0] if trial.log else trial.reason),
    ]
    text = "\n".join(filter(None, parts)) or f"Trial {trial.number} printed nothing."
    return Result({"trial": trial.number, "log": trial.log, "reason": trial.reason}, text)
