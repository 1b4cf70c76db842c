"""Known-good and known-bad solutions, which check the scorer before anything is frozen."""

import logging
import math
from functools import partial

from msgspec.structs import replace

from goalrun.campaign import Campaign
from goalrun.controller import Controller
from goalrun.errors import UsageError
from goalrun.records.describe import number, summary_of
from goalrun.rules.bar import score_checks
from goalrun.scoring.earlier import earlier
from goalrun.scoring.measurement import Failure, Task
from goalrun.scoring.score_line import Score
from goalrun.storage.freeze import Epoch
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.worktree import WorkingTree

log = logging.getLogger(__name__)


def check_controls(
    controller: Controller, epoch: Epoch, solution: Snapshot, baseline: Score
) -> None:
    """With a bar, the good must clear it and the bad must not.

    Without one, the good must match the baseline, and the bad must fall short of the good or, if
    none is given, not beat the baseline.
    """
    goal = controller.campaign.goal
    merits = []
    rival = earlier(solution, baseline, solution) if goal.pairwise else None
    measure = partial(_measure, controller, epoch, rival)
    for path in goal.controls.good:
        result = measure(path)
        if isinstance(result, Failure):
            raise _refusal(f"fails the known-good {path} ({summary_of(result.reason)})")
        merits.append(merit := goal.merit(result.composite))
        checks = score_checks(goal, result)
        if not (
            all(it.met for it in checks) if checks else merit >= goal.merit(baseline.composite)
        ):
            raise _refusal(f"gives the known-good {path} only {number(result.composite)}")
        if epoch.has_split("probe") and (cap := goal.bar.probe_gap) is not None:
            restated = measure(path, "probe")
            if isinstance(restated, Failure) or merit - goal.merit(restated.composite) > cap:
                raise _refusal(f"gives the known-good {path} too wide a gap: the probe is wrong")
    for path in goal.controls.bad:
        if isinstance(result := measure(path), Score):
            merit, checks = goal.merit(result.composite), score_checks(goal, result)
            outranks = merit >= min(merits) if merits else merit > goal.merit(baseline.composite)
            if all(it.met for it in checks) if checks else outranks:
                raise _refusal(f"rewards the known-bad {path} with {number(result.composite)}")


def check_stand_ins(
    controller: Controller, epoch: Epoch, solution: Snapshot, walled: Score
) -> None:
    """The owner's own baseline runs once beside the scorer, only to be compared."""
    goal, lab = controller.campaign.goal, controller.lab
    log.info("Checking that the stand-ins do not change the score")
    with lab.new_pool(lab.views(epoch, "dev"), replace(goal, wall=False)) as pool:
        plain = pool.measure(Task(solution, "the baseline with no wall")).score
    if plain and not math.isclose(plain.composite, walled.composite, rel_tol=1e-9):
        raise UsageError(
            f"The baseline scores {number(walled.composite)} through stand-ins, and "
            f"{number(plain.composite)} when the harness runs it itself, so nothing was frozen. The "
            "harness needs more than calls: it may patch the solution, read its text or its output, "
            "or expect an argument to be changed. Mend that, or set `wall: false` in goal.md."
        )


def _measure(
    controller: Controller, epoch: Epoch, rival: Snapshot | None, path: str, split: str = "dev"
) -> Score | Failure:
    log.info("Checking the scorer with %s", path)
    task = Task(stand_in(controller.campaign, path), "a control", earlier=rival)
    return controller.lab.pool(epoch, split).measure(task).result


def stand_in(campaign: Campaign, path: str) -> Snapshot:
    """What is at `path`, as though it were the solution."""
    root, solution = campaign.root, campaign.goal.solution
    if (root / path).is_dir() != (root / solution).is_dir():
        kind = "folder" if (root / solution).is_dir() else "file"
        raise UsageError(f"{path} stands for {solution}, so it must be a {kind} too.")
    files = WorkingTree(root, path).read().files
    if odd := [name for name, file in files.items() if file.kind in ("link", "special")]:
        raise UsageError(f"{odd[0]} is a link or a special file. Use a copy.")
    return Snapshot({solution + name[len(path) :]: file for name, file in files.items()})


def _refusal(what: str) -> UsageError:
    return UsageError(f"The scorer {what}, so nothing was frozen. Mend the scorer or the control.")
