"""What is certified of the incumbent, what is only measured, and what is conjectured."""

import logging
import posixpath
from collections.abc import Iterator
from functools import partial

from goalrun.certifying.fresh import on_fresh_data
from goalrun.certifying.novelty import novelty
from goalrun.certifying.runs import Runs, against_baseline
from goalrun.controller import Controller
from goalrun.controls import stand_in
from goalrun.goal.model import Goal
from goalrun.records.describe import NO_WALL, summary_of
from goalrun.records.events import Certified, Finding
from goalrun.records.history import History
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.measurement import Failure, Task
from goalrun.scoring.score_line import Score
from goalrun.storage.freeze import Views

log = logging.getLogger(__name__)


def certify(controller: Controller, fresh: bool) -> Certified:
    campaign, history, goal = controller.campaign, controller.history, controller.campaign.goal
    # First, so that a refusal by the budget comes before any long run.
    on_fresh = on_fresh_data(controller) if fresh else None
    dev = _measured(controller, "dev", controller.lab.views(controller.frozen, "dev"))
    regimes = [
        _measured(
            controller,
            posixpath.basename(it),
            campaign.freezer.views_of_folder(
                controller.frozen, campaign.root / it, goal.hidden_paths
            ),
        )
        for it in goal.certify.regimes
    ]
    checked = _checked(goal, history, dev.incumbent)
    findings = [
        checked,
        *_known_result(goal, dev.incumbent, checked),
        *(
            against_baseline(
                goal,
                "regime",
                f"the {it.name} instances",
                it.incumbent,
                it.baseline,
                checked.standing == "certified",
            )
            for it in regimes
        ),
        *filter(None, [on_fresh]),
        *novelty(campaign, [dev, *regimes]),
        *_limits(goal, regimes, fresh),
    ]
    controller.verify_frozen()
    certificate = Certified(history.incumbent.number, tuple(findings))
    controller.record(certificate)
    controller.commit()
    return certificate


def _measured(controller: Controller, name: str, views: Views) -> Runs:
    campaign, history = controller.campaign, controller.history
    log.info("Checking on %s, in new sandboxes", name)
    known = {it: stand_in(campaign, it) for it in campaign.goal.certify.known_methods}
    with controller.lab.new_pool(views, campaign.goal.by_checker) as pool:
        task = partial(Task, title="the certificate", earlier=rival_for(campaign, on_dev=False))
        incumbent = baseline = pool.submit(task(campaign.solution_of(history.incumbent)))
        if name != "dev":
            baseline = pool.submit(task(campaign.solution_of(history.baseline)))
        others = {path: pool.submit(task(solution)) for path, solution in known.items()}
        runs = Runs(
            name,
            incumbent.result().result,
            baseline.result().result,
            {path: it.result().result for path, it in others.items()},
        )
    if isinstance(runs.incumbent, Failure) and runs.incumbent.scorer_log:
        campaign.vault.keep_scorer_log(f"the certificate on {name}", runs.incumbent.scorer_log)
    return runs


def _checked(goal: Goal, history: History, result: Score | Failure) -> Finding:
    rules, claimed = goal.certify, history.incumbent.line.composite
    who = f"The {'exact ' * rules.exact}checker" if rules.checker else "The scorer, run again,"
    if isinstance(result, Failure):
        return Finding("checker", "not met", f"{who} rejects it: {summary_of(result.reason)}.")
    gives = f"{who} gives {result.composite:.12g} on dev" + f" ({rules.covers})" * bool(
        rules.covers
    )
    if (
        goal.merit(result.composite) < goal.merit(claimed) - rules.tolerance
        and not history.is_noisy
    ):
        return Finding("checker", "not met", f"{gives}, and its score was {claimed:.12g}.")
    if history.is_noisy:
        return Finding("checker", "supported", f"{gives}. Scores are noisy, so that is one draw.")
    if not goal.wall:
        return Finding("checker", "supported", f"{gives}. There was {NO_WALL}.")
    return Finding("checker", "certified" if rules.exact else "supported", f"{gives}.")


def _known_result(goal: Goal, result: Score | Failure, checked: Finding) -> Iterator[Finding]:
    if (known := goal.certify.known_result) is None or isinstance(result, Failure):
        return
    lead = goal.merit(result.composite) - goal.merit(known)
    if lead < -goal.certify.tolerance:
        yield Finding(
            "known_result", "not met", f"It is {-lead:.3g} short of the known result, {known:.12g}."
        )
    elif lead <= goal.certify.tolerance:
        is_exact = checked.standing == "certified"
        yield Finding(
            "known_result",
            "certified" if is_exact else "supported",
            f"It recovers the known result, {known:.12g}.",
        )
    elif checked.standing == "certified":
        yield Finding(
            "known_result", "certified", f"It is {lead:.3g} beyond the known result, {known:.12g}."
        )
    else:
        text = f"It is {lead:.3g} beyond the known result, {known:.12g}. That may be a tolerance."
        yield Finding("known_result", "conjectured", text)


def _limits(goal: Goal, regimes: list[Runs], fresh: bool) -> Iterator[Finding]:
    if not goal.certify.exact:
        yield Finding(
            "checker",
            "conjectured",
            "That it is right: goal.md names no exact checker.",
        )
    ran = ", ".join(["dev", *(it.name for it in regimes), *["fresh data"] * fresh])
    yield Finding(
        "regime",
        "conjectured",
        f"That it holds on anything but the instances that were run: {ran}.",
    )
    if not fresh and goal.generate:
        yield Finding(
            "fresh",
            "conjectured",
            "That it holds on newly generated data: --fresh tests that.",
        )
    listed = len(goal.certify.known_methods)
    yield Finding(
        "novelty",
        "conjectured",
        f"That it is new. Known methods that it was compared with: {listed or 'none'}.",
    )
