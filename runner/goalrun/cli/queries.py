"""The commands that only read. They take no lock, so they work during a run."""

from argparse import Namespace

import msgspec

from goalrun.campaign import Campaign
from goalrun.cli.activity import Rows, activity
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result, as_csv, table
from goalrun.holdout.ledger import Ledger
from goalrun.records.describe import PROBE_FLAGS, score_in_words, verdict_lines
from goalrun.rules.agreement import agreement, latest_cycles
from goalrun.scoring.score_line import Score


def score_data(score: Score | None, wall: bool) -> dict[str, object] | None:
    if score is None:
        return None
    line: dict[str, object] = msgspec.to_builtins(score)
    return line if wall else line | {"wall": False}


def status(arguments: Namespace) -> Result:
    return standing(Campaign(arguments.root))  # which spares it the settings


def standing(campaign: Campaign) -> Result:
    history = campaign.history
    tokens, dollars = campaign.meter.total(campaign.reading())
    going_on, news = activity(campaign)
    data: dict[str, object] = {
        "started": history.started,
        "cycles": history.cycle_count,
        "trials": history.trial_count,
        "best": None,
        "stopped": None,
        "holdout_calls_left": None,
        "tokens": tokens,
        "dollars": dollars,
        "voids": len(history.voids),
        **going_on,
    }
    if not history.started:
        return Result(
            data, _listed(news) or "The campaign has not started. `goalrun cycle` starts it."
        )
    best, epoch = history.incumbent, history.epoch
    data |= {"best": score_data(best.line.aggregate(), epoch.wall), "best_trial": best.number}
    data["complexity"] = best.complexity
    data |= {"epoch": epoch.epoch, "sandbox": epoch.sandbox, "image": epoch.image}
    rows = {
        "Best": f"{score_in_words(best.line, epoch.wall)}, from trial {best.number}",
        "Done": f"{history.cycle_count} cycles, {history.trial_count} trials, {history.seconds:.0f} s",
        "Epoch": f"{epoch.epoch}, on {epoch.sandbox}" + f", with {epoch.model}" * bool(epoch.model),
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
    if stages := list(agreement(latest_cycles(history), history)):
        rows["Stages"], data["stages"] = " ".join(stages), stages
    if history.stopped:
        rows["Stopped"] = f"{history.stopped.reason}: {history.stopped.detail}"
        data["stopped"] = history.stopped.reason
    if tokens:
        unbooked, _ = campaign.meter.unbooked(campaign.reading().offset)
        is_priced = history.is_priced and all(it.dollars is not None for it in unbooked)
        cost = f"${dollars:.4f}" if is_priced else "cost unknown (no prices are set)"
        rows["Spent"] = f"{tokens:,} tokens, {cost}"
        data["dollars"] = dollars if is_priced else None
    if history.voids:
        rows["Voids"] = str(len(history.voids))
    return Result(data, _listed([*rows.items(), *news]))


def _listed(rows: Rows) -> str:
    return "\n".join(f"{name:9}{value}" for name, value in rows)


def sql(arguments: Namespace) -> Result:
    rows = open_campaign(arguments).results.query(arguments.query)
    return Result(rows, (as_csv if arguments.csv else table)(rows))


def brief(arguments: Namespace) -> Result:
    from goalrun.brief import next_brief, opening_brief

    campaign = open_campaign(arguments)
    if epoch := campaign.freezer.current():
        campaign.freezer.verify(epoch)
    text = next_brief(campaign) if campaign.history.started else opening_brief(campaign)
    return Result({"brief": text}, text)
