"""Freezing a campaign and scoring its baseline."""

import logging
import time
from pathlib import PurePosixPath

import msgspec

from goalrun.asking import confirm_eval
from goalrun.campaign import Campaign
from goalrun.confirming import take_in_job
from goalrun.controller import Controller
from goalrun.controls import check_controls, check_stand_ins
from goalrun.errors import UsageError, VoidError
from goalrun.gates.base import Candidate, Gate, first_rejection
from goalrun.gates.choose import gates_for
from goalrun.genome import genome_of
from goalrun.goal.load import WAYS_TO_MEET, layout_problems, unmet_needs
from goalrun.goal.model import Goal
from goalrun.jobs.folder import BASELINE
from goalrun.probe.probing import probe
from goalrun.records import events
from goalrun.records.describe import number, score_in_words
from goalrun.records.journal import Anchor
from goalrun.rules.noise import mean_score
from goalrun.scoring.generate import generate_splits
from goalrun.scoring.measurement import Failure, Measurement, Task
from goalrun.scoring.score_line import Score, shortfall
from goalrun.scoring.stand_ins import modules_of
from goalrun.storage import datasets
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.sealing import undone_unless
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import digest_of, is_within
from goalrun.text import some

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
    if history.started and vaults.load(campaign.anchor_path, Anchor) != campaign.journal.anchor:
        controller.commit()  # a kill may have come between a result and its anchor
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
    with undone_unless(campaign.vault, lambda: controller.epoch is not None):
        generate_splits(campaign, controller.lab, survey(campaign, number, reason))
        _baseline(controller, survey(campaign, number, reason), solution)


def survey(campaign: Campaign, number: int = 0, reason: str = "") -> Epoch:
    goal = campaign.goal
    for source in datasets.mounts_of(campaign.root, goal.datasets).values():
        datasets.check_readable(source)
    extra = [
        *(it for it in (goal.dockerfile, goal.requirements) if isinstance(it, str)),
        *datasets.frozen_paths(goal.datasets),
    ]
    epoch = campaign.freezer.survey(number, reason, extra, (*goal.scorers_own, *goal.shared))
    if goal.datasets:
        campaign.vault.prepare()
        campaign.freezer.save_checksums()  # a kill must not cost all that hashing again
    return epoch


def check_layout(campaign: Campaign) -> None:
    goal = campaign.goal
    if problems := layout_problems(campaign.root, goal) + unmet_needs(goal):
        raise UsageError("\n".join(problems))
    datasets.check(campaign.root, goal.datasets, goal.solution, campaign.vault.path)


def harness_fault(goal: Goal, failure: Failure) -> UsageError:
    said = f" It printed:\n{failure.scorer_log}" if failure.scorer_log else ""
    names = (goal.solution, f"No module named '{PurePosixPath(goal.solution).stem}")
    if goal.wall and not goal.stand_in and any(it in failure.scorer_log for it in names):
        said += f"\nIt seems to look for the solution, which is in another sandbox. {WAYS_TO_MEET}"
    return UsageError(
        f"The harness does not work: {failure.reason}. Mend it and run this again. It sees only "
        f"harness/, eval/dev/, out/, `scorer_only`, `shared` and, as answers/, "
        f"what `goalrun seal dev` has stored.{said}"
    )


def _starting_solution(campaign: Campaign, from_tree: bool) -> Snapshot:
    if not campaign.history.started and (launched := _baseline_under_way(campaign)):
        return launched  # an edit made since then is the first trial
    if from_tree or not campaign.history.started:
        return campaign.tree.read()
    incumbent = campaign.solution_of(campaign.history.incumbent)
    if not all(is_within(path, campaign.goal.solution) for path in incumbent.files):
        raise UsageError(
            f"The incumbent does not lie at {campaign.goal.solution}. Begin from the working "
            "solution with `goalrun epoch --from-working --reason TEXT`."
        )
    return incumbent


def _baseline_under_way(campaign: Campaign) -> Snapshot | None:
    for job in campaign.jobs.all():
        if job.state != "lost" and (progress := job.progress) and progress.title == BASELINE:
            from goalrun.jobs.order import Order, read

            order = read(job.order, Order)
            return order.task.solution if order.site.rig.goal == campaign.goal else None
    return None


def _baseline(controller: Controller, epoch: Epoch, solution: Snapshot) -> None:
    campaign, goal, began = (
        controller.campaign,
        controller.campaign.goal,
        time.monotonic() - controller.paused_seconds,
    )
    _check_splits(goal, epoch)
    _pass_gates(gates_for(campaign, epoch, None), solution)
    lab = controller.lab
    confirm_eval(controller, epoch)
    if goal.stand_in and epoch.modules is None:
        epoch.modules = modules_of(solution)
    log.info("Scoring the baseline")
    runs = _baseline_runs(controller, epoch, solution)
    score, noisy = _settled_score(goal, [_required(goal, it.result) for it in runs])
    if goal.stand_in and goal.wall and goal.pairs and not noisy:
        check_stand_ins(controller, epoch, solution, score)
    if goal.anti_goals.identifiers and score.cases:  # only now are the cases' names known
        _pass_gates(
            [it for it in gates_for(campaign, epoch, score) if it[0] == "identifiers"], solution
        )
    _check_scale(goal, score)
    check_controls(controller, epoch, solution, score)
    probed = probe(controller, epoch, solution, score, is_baseline=True)
    if probed and probed.flag != "steady":
        log.warning(
            "The baseline's probe gap is already too wide. If it is honest, the probe is wrong."
        )
    campaign.freezer.verify(epoch)
    epoch.holdout_budget, epoch.scorer_only = goal.holdout, tuple(goal.hidden_paths)
    epoch.images[lab.engine.name] = lab.engine.image
    epoch.packages, epoch.model = lab.package_versions, lab.model
    campaign.store.put(solution)
    genome = genome_of(solution)
    # Before the baseline is on record, since after that no command comes back for their output.
    jobs = [
        it for run in runs for it in take_in_job(controller, len(controller.history.trials), run)
    ]
    campaign.freezer.commit(epoch)
    controller.epoch = epoch
    controller.book_relayed_calls()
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
            seconds=round(
                max(time.monotonic() - controller.paused_seconds - began, runs[0].seconds), 3
            ),
            noisy=noisy,
            runs=len(runs),
            probe=probed,
            complexity=genome.complexity,
            form=genome.form,
            model=lab.model,
            passed_stages=runs[0].passed_stages,
            seeds=tuple(it.seed for it in (runs if noisy else runs[:1])),
            on=campaign.settings.target.kind,
            public=digest_of(epoch.public_files),
        )
    )
    for ended in {it.ran.job: it for it in jobs}.values():  # both runs may be the one job
        controller.record(ended)
    controller.commit()
    campaign.jobs.retire()
    controller.derived.update()
    log.info("Baseline: %s", score_in_words(score, goal.wall))


def _check_scale(goal: Goal, score: Score) -> None:
    """Catches a bar that cannot mean what the scorer gives."""
    # An error rate may start above 100%, but not far above.
    if goal.in_percent and score.composite > (2 if goal.minimise else 1):
        raise UsageError(
            f"goal.md gives a rule in percent, which means a composite from 0 to 1, but the "
            f"baseline scores {score.composite:g}. Write it on the scorer's own scale."
        )
    named = {name.lower(): value for name, value in score.categories.items()}
    if goal.bar.metric in named and (len(named) > 1 or named[goal.bar.metric] != score.composite):
        raise UsageError(
            f"The bar is on {goal.bar.metric}, which the scorer gives as one category and not as "
            "its composite. Write `Composite >= …` and `No category < …`, or change the composite."
        )
    if unknown := [it for it in goal.priorities if it not in score.categories]:
        raise UsageError(
            f"`priorities` names {some(unknown)}, and the scorer's categories are "
            f"{some(score.categories, 12) or 'none'}. Use those."
        )
    if (goal.bar.composite or 0) >= 10 and 0 < score.composite <= 1:
        log.warning(
            "The bar is %g and the baseline scores %g. Is the bar missing a %%?",
            goal.bar.composite,
            score.composite,
        )


def _check_splits(goal: Goal, epoch: Epoch) -> None:
    if goal.pairwise and epoch.has_split("probe"):
        raise UsageError("A `pairwise` score is relative, so a probe could show no gap. Use none.")
    for split in filter(epoch.has_split, ("probe", "holdout")):
        for part in ("inputs", "answers")[: 1 + epoch.has_split("dev/answers")]:
            if not epoch.has_split(f"{split}/{part}"):
                raise UsageError(
                    f"The {split} has no {part}. Add them: `goalrun seal {split} --{part} DIR`."
                )


def _pass_gates(gates: list[tuple[str, Gate]], solution: Snapshot) -> None:
    if rejection := first_rejection(gates, Candidate(solution)):
        raise UsageError(f"The baseline was rejected: {rejection.reason}.")


def _baseline_runs(controller: Controller, epoch: Epoch, solution: Snapshot) -> list[Measurement]:
    goal, pool = controller.campaign.goal, controller.lab.pool(epoch)
    runs = [pool.measure(Task(solution, BASELINE, screening="audit"))]
    if goal.pairs and runs[0].score:
        if goal.is_long:
            log.info("Running the baseline again, to see whether it repeats")
        runs.append(
            pool.measure(Task(solution, "the baseline again", controller.fresh_seed("baseline")))
        )
    return runs


def _settled_score(goal: Goal, scores: list[Score]) -> tuple[Score, bool]:
    """The baseline's score, and whether it is noisy."""
    if scores[0].repeats(scores[-1]):
        return scores[0], False
    both = " and ".join(number(score.composite) for score in scores)
    if goal.deterministic or shortfall(scores[1], scores[0]):
        raise UsageError(
            f"Two runs of the baseline differ ({both}), and "
            f"{'goal.md demands determinism' if goal.deterministic else 'not in their numbers alone'}. "
            "Remove the clock, unseeded randomness and file order from solution and scorer."
        )
    log.info(
        "The baseline does not repeat (%s). Each gain will cost %d more runs.", both, 2 * goal.pairs
    )
    return mean_score(scores), True


def _required(goal: Goal, result: Score | Failure) -> Score:
    if isinstance(result, Score):
        return result
    if result.in_scorer:
        raise harness_fault(goal, result)
    raise UsageError(f"A campaign needs a baseline that scores. This one failed: {result.reason}")
