"""What `verify` checks, for a campaign or a bundle."""

import logging
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from goalrun.errors import GoalrunError
from goalrun.goal.model import Goal
from goalrun.records.describe import number, summary_of
from goalrun.records.history import Cycle, History
from goalrun.records.journal import Anchor
from goalrun.rules.noise import mean_score
from goalrun.scoring.earlier import earlier
from goalrun.scoring.measurement import Failure, Task
from goalrun.scoring.pool import Pool
from goalrun.scoring.score_line import Score
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

Load = Callable[[str], Snapshot]
_NOISY_RUNS = 8
_FALSE_ALARM = 1e-4  # for each noisy solution


@dataclass
class Findings:
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    rescored: int = 0


def unbroken(anchor: Anchor) -> str:
    return f"The journal's {anchor.lines:,} lines are unbroken. Its last hash is {anchor.hash}"


def stored_names(history: History) -> list[str]:
    """Every snapshot that the journal names."""
    names = (name for it in history.trials for name in (it.solution, it.origin.prompt))
    return list(dict.fromkeys(filter(None, [*names, *(it.began.tree for it in history.cycles)])))


def check_snapshots(history: History, load: Load, found: Findings) -> None:
    names, damaged = stored_names(history), []
    for name in names:
        try:
            if load(name).hash != name:
                damaged.append(f"The stored solution {name[:12]} has been altered.")
        except GoalrunError as error:
            damaged.append(str(error))
    found.problems += list(dict.fromkeys(damaged))[:5]
    found.passed += [f"All {len(names):,} snapshots match their hashes."] * (not damaged)


def rescore(history: History, goal: Goal, load: Load, pool: Pool, found: Findings) -> None:
    """Each kept solution of the latest epoch, on dev, with the seeds on record."""
    kept = [it for it in history.epoch_cycles if it.kept]
    before, inexact = len(found.problems), 0
    for cycle in kept:
        log.debug("Scoring trial %d again", cycle.after.number)
        inexact += not _repeats(cycle, history, goal, load, pool, found.problems)
    found.rescored = len(kept)
    if len(found.problems) == before:
        found.passed.append(f"Every kept solution ({len(kept)}) scores as the journal says.")
        if inexact:
            found.skipped.append(
                f"Scores are noisy: {inexact} of them agree only within the spread of "
                f"{_NOISY_RUNS} or more runs."
            )
    if history.epochs[1:]:
        found.skipped.append(
            "Earlier epochs were not scored again, since their frozen files have been replaced."
        )


def _repeats(
    cycle: Cycle, history: History, goal: Goal, load: Load, pool: Pool, problems: list[str]
) -> bool:
    """Whether it does so exactly. A difference that noise does not explain joins `problems`."""
    trial, rival = cycle.after, None
    if goal.pairwise and not cycle.is_baseline:
        rival = earlier(
            load(str(cycle.before.solution)), cycle.before.line, load(history.epoch.solution)
        )
    solution = load(str(trial.solution))

    def results(seeds: Sequence[int]) -> list[Score | Failure]:
        runs = [
            pool.submit(Task(solution, f"a check of trial {trial.number}", it, earlier=rival))
            for it in seeds
        ]
        return [it.result().result for it in runs]

    again = results(trial.seeds)
    if not _failure_in(again) and _is_same(_mean(again), trial.line):
        return True
    is_noisy = history.epoch.noisy or any(it.gains for it in cycle.trials)
    if is_noisy:  # its seeds do not decide it, so it is held against its own spread
        again += results(range(1, 1 + _NOISY_RUNS - len(again)))
    if failure := _failure_in(again):
        problems.append(
            f"Trial {trial.number} scored {number(trial.line.composite)}, and now fails: "
            + summary_of(failure.reason)
        )
    elif not (is_noisy and _is_within_noise(again, trial.line.composite, len(trial.seeds))):
        now = _mean(again).composite
        how = (
            "has other categories or counts"
            if now == trial.line.composite
            else f"scores {now:.10g}"
        )
        doubt = " Its noise was never measured, and may be the cause." * (not goal.pairs)
        problems.append(
            f"Trial {trial.number} is on record at {trial.line.composite:.10g}, and now {how}.{doubt}"
        )
    return False


def _failure_in(results: Sequence[Score | Failure]) -> Failure | None:
    failure = next((it for it in results if isinstance(it, Failure)), None)
    shapes = {frozenset(it.categories) for it in results if isinstance(it, Score)}
    return failure or (Failure("its categories vary") if len(shapes) > 1 else None)


def _mean(results: Sequence[Score | Failure]) -> Score:
    return mean_score([it.aggregate() for it in results if isinstance(it, Score)])


def _is_same(ours: Score, theirs: Score) -> bool:
    """Up to the last digits, which another machine's arithmetic may change."""
    if (
        ours.categories.keys() != theirs.categories.keys()
        or ours.failing_count != theirs.failing_count
    ):
        return False
    pairs = [
        (ours.composite, theirs.composite),
        *((it, theirs.categories[name]) for name, it in ours.categories.items()),
    ]
    return all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) for a, b in pairs)


def _is_within_noise(results: Sequence[Score | Failure], recorded: float, runs: int) -> bool:
    from scipy.special import stdtrit

    values = [it.composite for it in results if isinstance(it, Score)]
    error = statistics.stdev(values) * math.sqrt(1 / len(values) + 1 / runs)
    return (
        abs(statistics.fmean(values) - recorded)
        <= float(stdtrit(len(values) - 1, 1 - _FALSE_ALARM / 2)) * error
    )
