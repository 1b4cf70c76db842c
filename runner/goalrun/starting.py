"""Freezing a campaign and scoring its baseline."""

import logging
import time

import msgspec

from goalrun.campaign import Campaign
from goalrun.controller import Controller
from goalrun.errors import UsageError, VoidError
from goalrun.gates.base import Candidate, first_rejection
from goalrun.gates.structure import ALWAYS
from goalrun.goal.load import NEVER_MEETS, layout_problems
from goalrun.records import events
from goalrun.records.describe import score_in_words
from goalrun.scoring.generate import generate_splits
from goalrun.scoring.measurement import Failure
from goalrun.scoring.score_line import Score
from goalrun.storage.freeze import Epoch
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import digest_of, is_within

log = logging.getLogger(__name__)


def ensure_started(controller: Controller) -> None:
    """Afterwards the history is in the vault's current epoch, and nothing frozen has changed."""
    campaign, history = controller.campaign, controller.history
    if controller.epoch is None:
        if history.started:
            raise VoidError(
                "The score is void: the vault has lost this campaign's checksums. "
                "Freeze it again with `goalrun epoch --reason TEXT`."
            )
        begin_epoch(controller, "The campaign started.")
        return
    controller.verify_frozen()
    if not history.started or history.epoch.epoch != controller.epoch.number:
        # A new history, or another clone has declared an epoch.
        _baseline(controller, controller.epoch, _starting_solution(campaign, from_tree=False))


def begin_epoch(controller: Controller, reason: str, from_tree: bool = False) -> None:
    """Nothing is frozen unless the baseline scores, so a broken harness can simply be mended."""
    campaign, history = controller.campaign, controller.history
    check_layout(campaign)
    earlier = [epoch.epoch for epoch in history.epochs]
    number = 1 + max([*earlier, controller.epoch.number if controller.epoch else 0])
    controller.epoch = None  # so the image is chosen afresh
    solution = _starting_solution(campaign, from_tree)
    generate_splits(campaign, controller.lab, survey(campaign, number, reason))
    _baseline(controller, survey(campaign, number, reason), solution)


def survey(campaign: Campaign, number: int = 0, reason: str = "") -> Epoch:
    return campaign.freezer.survey(number, reason, filter(None, [campaign.goal.dockerfile]))


def check_layout(campaign: Campaign) -> None:
    goal = campaign.goal
    problems = layout_problems(campaign.root, goal)
    if not goal.meets_solution:
        problems.append(NEVER_MEETS)
    if problems:
        raise UsageError("\n".join(problems))


def harness_fault(failure: Failure) -> UsageError:
    said = f" It printed:\n{failure.scorer_log}" if failure.scorer_log else ""
    return UsageError(
        f"The harness does not work: {failure.reason}. Mend it and run this again. It sees only "
        f"harness/, eval/dev/, answers/ and out/.{said}"
    )


def _starting_solution(campaign: Campaign, from_tree: bool) -> Snapshot:
    if from_tree or not campaign.history.started:
        return campaign.tree.read()
    incumbent = campaign.solution_of(campaign.history.incumbent)
    if not all(is_within(path, campaign.goal.solution) for path in incumbent.files):
        raise UsageError(
            f"The incumbent does not lie at {campaign.goal.solution}. Begin from the working "
            "solution with `goalrun epoch --from-working --reason TEXT`."
        )
    return incumbent


def _baseline(controller: Controller, epoch: Epoch, solution: Snapshot) -> None:
    campaign, goal, began = controller.campaign, controller.campaign.goal, time.monotonic()
    if rejection := first_rejection(ALWAYS, Candidate(solution)):
        raise UsageError(f"The baseline was rejected: {rejection.reason}.")
    lab = controller.lab
    log.info("Scoring the baseline")
    score = _required(lab.pool(epoch).measure(solution).result)
    if goal.bar.in_percent and score.composite > 1 and not goal.minimise:
        raise UsageError(
            f"goal.md gives its bar in percent, which means a composite from 0 to 1, but the "
            f"baseline scores {score.composite:g}. Write the bar on the scorer's own scale."
        )
    campaign.freezer.verify(epoch)
    epoch.images[lab.engine.name] = lab.engine.image
    campaign.store.put(solution)
    campaign.freezer.commit(epoch)
    controller.epoch = epoch
    controller.record(
        events.Baselined(
            epoch=epoch.number,
            reason=epoch.reason,
            frozen=digest_of(epoch.files),
            sandbox=lab.engine.name,
            image=lab.engine.image,
            limits=msgspec.structs.asdict(goal.limits),
            wall=goal.wall,
            minimise=goal.minimise,
            solution=solution.hash,
            score=score,
            seconds=round(time.monotonic() - began, 3),
        )
    )
    controller.commit()
    controller.derived.update()
    log.info("Baseline: %s", score_in_words(score, goal.wall))


def _required(result: Score | Failure) -> Score:
    if isinstance(result, Score):
        return result
    if result.in_scorer:
        raise harness_fault(result)
    raise UsageError(f"A campaign needs a baseline that scores. This one failed: {result.reason}")
