"""The commands that only read. They take no lock, so they work during a run."""

from argparse import Namespace

import msgspec

from goalrun.campaign import Campaign
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result, table
from goalrun.holdout.ledger import Ledger
from goalrun.records.describe import PROBE_FLAGS, score_in_words, verdict_lines
from goalrun.rules.agreement import agreement
from goalrun.scoring.score_line import Score


def score_data(score: Score | None, wall: bool) -> dict[str, object] | None:
    if score is None:
        return None
    line: dict[str, object] = msgspec.to_builtins(score)
    return line if wall else line | {"wall": False}


def status(arguments: Namespace) -> Result:
    return standing(open_campaign(arguments))


def standing(campaign: Campaign) -> Result:
    history = campaign.history
    data: dict[str, object] = {
        "started": history.started,
        "cycles": history.cycle_count,
        "trials": history.trial_count,
        "best": None,
        "stopped": None,
        "holdout_calls_left": None,
        "tokens": history.tokens,
        "dollars": history.dollars,
        "voids": len(history.voids),
    }
    if not history.started:
        return Result(data, "The campaign has not started. `goalrun cycle` starts it.")
    best, epoch = history.incumbent, history.epoch
    data |= {"best": score_data(best.line.aggregate(), epoch.wall), "best_trial": best.number}
    data["complexity"] = best.complexity
    data |= {"epoch": epoch.epoch, "sandbox": epoch.sandbox, "image": epoch.image}
    rows = {
        "Best": f"{score_in_words(best.line, epoch.wall)}, from trial {best.number}",
        "Done": f"{history.cycle_count} cycles, {history.trial_count} trials, {history.seconds:.0f} s",
        "Epoch": f"{epoch.epoch}, on {epoch.sandbox}",
    }
    if best.probe:
        rows["Probe"], data["probe"] = PROBE_FLAGS[best.probe.flag], best.probe.flag
    if (frozen := campaign.freezer.current()) and frozen.has_split("holdout"):
        left = Ledger(campaign.vault, frozen).calls_left()
        judged = [it for it in history.verdicts if it.trial == best.number]
        verdict = (
            verdict_lines(judged[-1], epoch.wall)[0]
            if judged
            else "Not measured for this solution."
        )
        rows["Holdout"], data["holdout_calls_left"] = f"{verdict} {left} calls left.", left
        data["accepted"] = bool(judged) and judged[-1].accepted
    if stages := list(agreement([it for it in history.cycles if it.epoch == epoch.epoch], history)):
        rows["Stages"], data["stages"] = " ".join(stages), stages
    if history.stopped:
        rows["Stopped"] = f"{history.stopped.reason}: {history.stopped.detail}"
        data["stopped"] = history.stopped.reason
    if history.open_cycle and history.open_cycle.trials:
        rows["Open"] = f"cycle {history.open_cycle.number} is running, or was interrupted"
    if history.model_calls:
        priced = all(call.dollars is not None for _, call in history.model_calls)
        cost = f"${history.dollars:.4f}" if priced else "cost unknown (no prices are set)"
        rows["Spent"] = f"{history.tokens:,} tokens, {cost}"
        data["dollars"] = history.dollars if priced else None
    if history.voids:
        rows["Voids"] = str(len(history.voids))
    return Result(data, "\n".join(f"{name:9}{value}" for name, value in rows.items()))


def sql(arguments: Namespace) -> Result:
    rows = open_campaign(arguments).results.query(arguments.query)
    return Result(rows, table(rows))


def brief(arguments: Namespace) -> Result:
    from goalrun.brief import next_brief, opening_brief

    campaign = open_campaign(arguments)
    if epoch := campaign.freezer.current():
        campaign.freezer.verify(epoch)
    text = next_brief(campaign) if campaign.history.started else opening_brief(campaign)
    return Result({"brief": text}, text)
