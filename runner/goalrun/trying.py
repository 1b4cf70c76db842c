"""Scoring the working solution without keeping anything."""

from goalrun.campaign import Campaign
from goalrun.controller import open_lab
from goalrun.errors import UsageError
from goalrun.gates.base import Candidate, first_rejection
from goalrun.gates.choose import gates_for
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.measurement import Failure, Task
from goalrun.scoring.score_line import Score
from goalrun.scoring.validity import flaw_in
from goalrun.starting import check_layout, harness_fault, survey


def try_working_solution(campaign: Campaign, part: str | None = None) -> Score | Failure:
    history, frozen = campaign.history, campaign.freezer.current()
    if part and not history.started:
        raise UsageError("The baseline comes first, on all of dev. Run `goalrun start`.")
    if frozen:
        campaign.freezer.verify(frozen)
    else:
        check_layout(campaign)
    epoch, solution = frozen or survey(campaign), campaign.tree.read()
    candidate, baseline = Candidate(solution), None
    if history.started:
        parent, first = (
            campaign.solution_of(history.incumbent),
            campaign.snapshot(history.epoch.solution),
        )
        candidate, baseline = Candidate(solution, parent, first), history.epoch.score
    if rejection := first_rejection(
        gates_for(campaign, epoch, baseline, on_record=False), candidate
    ):
        return Failure(f"it would be rejected: {rejection.reason}")
    with open_lab(campaign, frozen) as lab:
        task = Task(solution, "a try", screening="lint", earlier=rival_for(campaign), slice=part)
        result = lab.pool(epoch).measure(task).result
        campaign.freezer.verify(epoch)
    campaign.freezer.save_checksums()
    if isinstance(result, Failure):
        if result.in_scorer and not frozen:
            hint = "\nIf `generate` makes dev's answers, run `goalrun start` first."
            raise UsageError(
                f"{harness_fault(campaign.goal, result)}{hint if campaign.goal.generate else ''}"
            )
        if result.scorer_log:
            campaign.vault.keep_scorer_log("the working solution", result.scorer_log)
    elif (
        history.started
        and not part
        and (missing := flaw_in(result, history.epoch.score, campaign.goal))
    ):
        return Failure(missing)
    return result
