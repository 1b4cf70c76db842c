"""`goalrun compare`."""

import logging
from argparse import Namespace

import msgspec

from goalrun.cli.opening import open_to_start
from goalrun.cli.output import Result, table
from goalrun.comparing.configurations import configurations
from goalrun.comparing.runs import aside, run_aside, with_share_of_caps
from goalrun.comparing.summary import Outcome, Summary, outcome_of, summarise
from goalrun.controller import controlling
from goalrun.proposers.genetic.sites import sites_of
from goalrun.records.describe import NO_WALL, number
from goalrun.starting import ensure_started

log = logging.getLogger(__name__)


def compare(arguments: Namespace) -> Result:
    campaign, trials = open_to_start(arguments), arguments.trials
    chosen = configurations(campaign.settings, arguments.configurations)
    seeds = range(campaign.settings.seed, campaign.settings.seed + arguments.seeds)
    outcomes: dict[str, list[Outcome]] = {}
    with controlling(campaign) as controller:
        ensure_started(controller)
        if campaign.settings.models and not sites_of(
            campaign.solution_of(campaign.history.baseline)
        ):
            log.info("There is no model-free control, since no Python is marked.")
            chosen = {name: it for name, it in chosen.items() if it.models}
        paying = max(1, len(seeds) * sum(bool(it.models) for it in chosen.values()))
        log.info("%d configurations, %d seeds, %d trials each", len(chosen), len(seeds), trials)
        for seed in seeds:
            for name, settings in chosen.items():
                settings = with_share_of_caps(
                    msgspec.structs.replace(settings, seed=seed), campaign, paying
                )
                outcome = outcome_of(
                    run_aside(controller, aside(campaign, settings, trials), trials)
                )
                outcomes.setdefault(name, []).append(outcome)
                log.info("%s, seed %d: %s", name, seed, number(outcome.final))
    sampling = msgspec.structs.replace(campaign.settings, search="sampling")
    control = next(name for name, it in chosen.items() if it == sampling)
    summaries = summarise(outcomes, control, campaign.goal.minimise)
    data = {
        "trials": trials,
        "seeds": list(seeds),
        "wall": campaign.goal.wall,
        "configurations": msgspec.to_builtins(summaries),
    }
    notes = (
        "Dev scores. Intervals are 95%. A lead above 0 is better than the default."
        + f" There was {NO_WALL}." * (not campaign.goal.wall)
    )
    return Result(data, f"{table(list(map(_row, summaries)))}\n\n{notes}")


def _row(it: Summary) -> dict[str, object]:
    reach = it.median_trials_to_control
    return {
        "configuration": it.name,
        "median": number(it.median),
        "range": f"{number(min(it.finals))} to {number(max(it.finals))}",
        "mean's interval": " to ".join(map(number, it.interval)),
        "lead": "{:+.3g} ({:+.3g} to {:+.3g})".format(it.lead, *it.lead_interval),
        "trials to match sampling": "never" if reach is None else f"{reach:g}",
        "tokens": it.tokens,
    }
