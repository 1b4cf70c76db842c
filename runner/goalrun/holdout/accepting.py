"""One budgeted holdout run of the incumbent, and the verdict."""

import hashlib
import logging

import msgspec

from goalrun.campaign import Campaign
from goalrun.controller import Controller
from goalrun.errors import UsageError
from goalrun.holdout.caveats import caveats
from goalrun.holdout.ledger import Ledger
from goalrun.jobs.folder import HOLDOUT
from goalrun.placement.places import runs_as_jobs
from goalrun.records import events
from goalrun.rules.bar import all_checks, clears, miss
from goalrun.rules.noise import interval
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.hidden import keep_in_vault, public_part
from goalrun.scoring.measurement import Task
from goalrun.scoring.validity import is_failure_score
from goalrun.storage import datasets
from goalrun.storage.trees import is_within, subtree

log = logging.getLogger(__name__)

_MADE_UP = 0.75


def awaits_holdout(campaign: Campaign) -> bool:
    """Whether the incumbent has earned a holdout call that it has not had."""
    history, best = campaign.history, campaign.history.incumbent
    return (
        clears(campaign.goal, best.line, best.probe)
        and (campaign.vault.splits / "holdout").is_dir()
        and all(verdict.trial != best.number for verdict in history.verdicts)
    )


def is_worth_a_call(campaign: Campaign) -> bool:
    """After a miss, dev must make up most of it. Otherwise a few tiny gains would spend every call."""
    goal, history = campaign.goal, campaign.history
    last = history.verdicts[-1] if history.verdicts else None
    if not last or not last.result.score or last.trial < history.baseline.number:
        return True
    dev, held = history.trials[last.trial].line, last.result.score
    # An error that is three times dev's on the holdout also falls three times as fast there.
    scale = min(1, abs(dev.composite) / (abs(held.composite) or 1)) if goal.minimise else 1
    gain = history.merit(history.incumbent.line) - history.merit(dev)
    return gain >= _MADE_UP * scale * miss(goal, held)


def accept(controller: Controller) -> tuple[events.Judged, bool]:
    """The verdict, and whether it cost a call."""
    campaign, history, goal = controller.campaign, controller.history, controller.campaign.goal
    if not controller.frozen.has_split("holdout"):
        raise UsageError(
            "There is no holdout, and a win on dev is not a win. Add one with `goalrun seal holdout "
            "--inputs DIR --answers DIR`, then `goalrun epoch --reason TEXT`."
        )
    if goal.bar.probe_gap is not None and not controller.frozen.has_split("probe"):
        raise UsageError(
            "The bar has a probe gap and there is no probe, so no call was spent. Add one with "
            "`goalrun seal probe` or `probe:` in goal.md, then `goalrun epoch --reason TEXT`."
        )
    ledger, measured, best = (
        Ledger(campaign.vault, controller.frozen),
        _identity(controller),
        history.incumbent,
    )
    recorded = ledger.recorded(measured)
    result = recorded or _measure(controller, ledger, measured)
    checks = all_checks(goal, result.score, best.probe) if result.score else []
    verdict = events.Judged(
        trial=best.number,
        result=result,
        accepted=bool(checks) and all(check.met for check in checks),
        checks=tuple((check.clause, check.met, check.text) for check in checks),
        caveats=tuple(caveats(campaign, ledger, result)),
    )
    if not history.verdicts or history.verdicts[-1] != verdict:
        controller.record(verdict)
    if verdict.accepted and (not history.stopped or history.stopped.reason != "bar"):
        controller.record(events.Stopped("bar", "the incumbent cleared the bar on the holdout"))
    controller.commit()
    if recorded and all(ledger.recorded(it.measured) for it in ledger.charges() if not it.result):
        campaign.jobs.retire_all(HOLDOUT)  # a kill may have come just after its result was entered
    return verdict, recorded is None


def _identity(controller: Controller) -> str:
    """The solution and all that decides its holdout score. The bar and the budget do not."""
    goal, epoch, history = controller.campaign.goal, controller.frozen, controller.history
    files = (subtree(epoch.files, "harness"), epoch.files_of_split("holdout"))
    contract = (
        goal.run,
        goal.dry_run,
        goal.serve,
        goal.port,
        goal.score,
        goal.scorer_only,
        goal.wall,
    )
    parts = (history.incumbent.solution, files, contract, goal.limits, history.epoch.image)
    data = [
        {path: it for path, it in epoch.files.items() if is_within(path, dataset)}
        for dataset in (*datasets.frozen_paths(goal.datasets), *epoch.mounted)
    ]
    rival = goal.pairwise and (history.epoch.solution, history.epoch.score)
    fittings = (data, epoch.packages, epoch.model, goal.model, rival, goal.stand_in, goal.metric)
    return hashlib.sha256(msgspec.json.encode([parts, fittings], order="sorted")).hexdigest()


def _measure(controller: Controller, ledger: Ledger, measured: str) -> events.HoldoutResult:
    campaign, best = controller.campaign, controller.history.incumbent
    solution = campaign.solution_of(best)
    rival = rival_for(campaign, on_dev=False)

    def task(charge: str) -> Task:
        return Task(solution, HOLDOUT, controller.fresh_seed(f"holdout {charge}"), earlier=rival)

    # Only a job can still be there. Collecting it is the same look, and not another.
    paid = ledger.unsettled(measured) if runs_as_jobs(campaign) else []
    if not paid:
        ledger.refuse_if_spent()
    with controller.lab.new_pool(controller.lab.views(controller.frozen, "holdout")) as pool:
        if not (charge := next((it for it in paid[-1:] if pool.is_under_way(task(it))), None)):
            pool.warm_up(solution)  # so that an engine that is down costs no call
            charge = ledger.charge(measured, campaign.goal.bar)
        log.info("Scoring trial %d on the holdout", best.number)
        run = pool.measure(task(charge))
    keep_in_vault(campaign.vault, f"holdout of {solution.hash[:12]}", run)
    controller.verify_frozen()
    result = events.HoldoutResult(None)
    is_valid = run.score and not is_failure_score(
        run.score, controller.history.epoch.score, campaign.goal
    )
    if run.score and is_valid and (public := public_part(run.score, best.line)):
        cases = list((run.score.cases or {}).values())
        result = events.HoldoutResult(public, len(cases), interval(cases))
    ledger.settle(charge, result)
    return result
