"""What a pairwise scorer finds under earlier/."""

import msgspec

from goalrun.campaign import Campaign
from goalrun.scoring.score_line import Score
from goalrun.storage.snapshots import File, Snapshot


def earlier(rival: Snapshot, score: Score, baseline: Snapshot) -> Snapshot:
    files = {"earlier/score.json": File(msgspec.json.encode(score.aggregate()))}
    for name, solution in (("incumbent", rival), ("baseline", baseline)):
        files |= {f"earlier/{name}/{path}": file for path, file in solution.files.items()}
    return Snapshot(files)


def rival_for(campaign: Campaign, on_dev: bool = True) -> Snapshot | None:
    """Off dev it is the incumbent that is measured, so the baseline is its rival."""
    history = campaign.history
    if not campaign.goal.pairwise or not history.started:
        return None
    rival = history.incumbent if on_dev else history.baseline
    return earlier(campaign.solution_of(rival), rival.line, campaign.solution_of(history.baseline))
