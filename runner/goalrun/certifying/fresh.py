"""A run on hidden data that nobody has seen before. It costs a holdout call like any other."""

import logging

from goalrun.certifying.runs import against_baseline
from goalrun.controller import Controller
from goalrun.errors import UsageError
from goalrun.holdout.ledger import Ledger
from goalrun.jobs.folder import FRESH
from goalrun.records.events import Finding, HoldoutResult
from goalrun.rules.bar import score_checks
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.generate import run_generator
from goalrun.scoring.hidden import keep_in_vault, public_part
from goalrun.scoring.measurement import Failure, Measurement, Task
from goalrun.scoring.score_line import Score

log = logging.getLogger(__name__)


def on_fresh_data(controller: Controller) -> Finding:
    campaign, goal = controller.campaign, controller.campaign.goal
    ledger = Ledger(campaign.vault, controller.frozen)
    # The data follows from the count of calls, so that a long job which was paid for is found again.
    charges = ledger.charges()
    paid = ledger.unsettled(f"fresh {len(charges) - 1}") if goal.is_long else []
    measured = _runs(controller, ledger, len(charges) - 1, paid[-1]) if paid else None
    if not measured:
        ledger.refuse_if_spent()
        measured = _runs(controller, ledger, len(charges), None)
    assert measured
    charge, runs = measured
    ours, theirs = (_aggregates(controller, it) for it in runs)
    ledger.settle(charge, HoldoutResult(ours if isinstance(ours, Score) else None))
    finding = against_baseline(
        goal, "fresh", "freshly generated data", ours, theirs, is_exact=False
    )
    # These are drawn as the holdout is, so the bar applies too.
    if isinstance(ours, Score) and (
        missed := [it.text for it in score_checks(goal, ours) if not it.met]
    ):
        return Finding(
            "fresh", "not met", f"{finding.text} That misses the bar: {'; '.join(missed)}."
        )
    return finding


def _runs(
    controller: Controller, ledger: Ledger, count: int, charge: str | None
) -> tuple[str, list[Measurement]] | None:
    """The incumbent's and the baseline's. None if `charge` is given and its job has gone."""
    campaign, history, goal = controller.campaign, controller.history, controller.campaign.goal
    seed = campaign.vault.secret(f"fresh data {count}")
    made = goal.generate and run_generator(campaign, controller.lab, controller.frozen, seed)
    if not made or not (made / "holdout/inputs").is_dir():
        raise UsageError(
            "Fresh data needs a `generate` that writes out/holdout/inputs/. No call was spent."
        )
    views = campaign.freezer.views_of_folder(controller.frozen, made / "holdout", goal.hidden_paths)
    seed, rival = controller.fresh_seed(f"fresh {count}"), rival_for(campaign, on_dev=False)
    solutions = map(campaign.solution_of, (history.incumbent, history.baseline))
    tasks = [Task(it, FRESH, seed, earlier=rival) for it in solutions]
    with controller.lab.new_pool(views) as pool:
        if charge and not pool.is_under_way(tasks[0]):
            return None
        if not charge:
            pool.warm_up(tasks[0].solution)  # so that an engine that is down costs no call
            charge = ledger.charge(f"fresh {count}", goal.bar)
            log.info("Checking on freshly generated data. That costs one holdout call.")
        return charge, list(map(pool.measure, tasks))


def _aggregates(controller: Controller, run: Measurement) -> Score | Failure:
    keep_in_vault(controller.campaign.vault, "fresh data", run)
    public = run.score and public_part(run.score, controller.history.incumbent.line)
    return public or Failure("why is in the vault's hidden.log")
