"""Scoring a new incumbent on the probe. It has been chosen by then: the probe never selects."""

from collections.abc import Mapping

from goalrun.controller import Controller
from goalrun.errors import UsageError
from goalrun.records.events import WORST_GAP, Probe
from goalrun.rules.noise import gap_error
from goalrun.rules.spiral import Point, assess
from goalrun.scoring.hidden import keep_in_vault, public_part
from goalrun.scoring.measurement import Failure, Task
from goalrun.scoring.score_line import Score
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.sealing import RENAMED
from goalrun.storage.snapshots import Snapshot


def probe(
    controller: Controller, epoch: Epoch, solution: Snapshot, dev: Score, is_baseline: bool = False
) -> Probe | None:
    if not epoch.has_split("probe"):
        return None
    campaign, goal = controller.campaign, controller.campaign.goal
    run = controller.lab.pool(epoch, "probe").measure(Task(solution, "the probe"))
    keep_in_vault(campaign.vault, f"probe of {solution.hash[:12]}", run)
    score = run.score if run.score and public_part(run.score, dev) else None
    if (
        is_baseline
        and not score
        and (run.score or (isinstance(run.result, Failure) and run.result.in_scorer))
    ):
        raise UsageError(
            "The scorer fails on the probe, or gives it fewer categories than dev. The probe must "
            f"have dev's layout. Its output is in {campaign.vault.part / 'hidden.log'}."
        )
    cases = len(score.cases or ()) if score else 0
    first = None if is_baseline else controller.history.epoch.probe
    if first and cases < first.cases:
        score = None  # it dropped cases
    point = Point(goal.merit(dev.composite), WORST_GAP)
    if score:
        renamed = vaults.load(campaign.vault.part / RENAMED, dict[str, str]) or {}
        point = point_of(dev, score, goal.minimise, renamed)
    earlier = [] if is_baseline else _earlier_points(controller)
    trend = assess([*earlier, point], goal.spiral_cycles, goal.bar.probe_gap)
    composite = score.composite if score else None
    return Probe(composite, point.gap, point.error, cases, trend.flag, trend.clean_up, trend.stop)


def point_of(dev: Score, restated: Score, minimise: bool, renamed: Mapping[str, str]) -> Point:
    sign = -1 if minimise else 1
    ours = {name.lower(): value for name, value in (dev.cases or {}).items()}
    theirs = {name.lower(): value for name, value in (restated.cases or {}).items()}
    partners = [renamed[name] if renamed.get(name) in theirs else name for name in ours]
    paired = all(name in theirs for name in partners)
    others = [theirs[name] for name in partners] if paired else list(theirs.values())
    error = gap_error(list(ours.values()), others, paired)
    return Point(sign * dev.composite, sign * (dev.composite - restated.composite), error)


def _earlier_points(controller: Controller) -> list[Point]:
    history = controller.history
    rows = controller.campaign.results.about_cycles(
        history.kept_cycles,
        "SELECT composite, probe_gap, probe_error FROM cycles "
        f"WHERE epoch = {history.epoch.epoch} AND status = 'kept' ORDER BY cycle",
    )
    return [Point(controller.campaign.goal.merit(dev), gap, error) for dev, gap, error in rows]
