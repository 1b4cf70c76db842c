"""What the end of a job means: a score, or whose failure."""

from goalrun.goal.model import Goal
from goalrun.sandbox.base import MAX_STDOUT, Limits, Outcome
from goalrun.sandbox.inside.calls import SOLUTION_AT_FAULT
from goalrun.sandbox.inside.stand_ins import RAISED
from goalrun.scoring.measurement import Failure, Measurement, how_it_ended, readable
from goalrun.scoring.score_line import (
    BadScoreLineError,
    DeclaredFailureError,
    Score,
    parse_score_line,
)
from goalrun.scoring.sides import has_stand_ins, is_linked

_SWALLOWED = (
    "it raised, and the harness gave a score all the same. If the harness is meant to judge "
    "exceptions, its owner can set `expects_errors: true` in goal.md"
)


def verdict_of(scorer: Outcome, goal: Goal) -> Score | Failure:
    stands_in = has_stand_ins(goal)
    is_explained = not stands_in or b"\0" in scorer.stdout  # or it is the harness's own status
    if is_linked(goal) and scorer.status == SOLUTION_AT_FAULT and is_explained:
        return Failure(readable(scorer.stdout.rpartition(b"\0")[2]))
    try:
        if not scorer.ok:
            raise BadScoreLineError(how_it_ended(scorer, goal.limits))
        if len(scorer.stdout) == MAX_STDOUT:
            raise BadScoreLineError(f"printed over {MAX_STDOUT // 2**20} MiB on stdout")
        printed, raised = scorer.stdout, b""
        if stands_in:
            printed, _, raised = printed.rpartition(RAISED)
        score = parse_score_line(printed, goal.metric or goal.bar.metric)
        # A harness that skips the calls that raise would reward raising on the hard ones.
        is_counted = score.cases is not None or score.failing_count is not None
        if raised and not is_counted and not goal.expects_errors:
            return Failure(f"{_SWALLOWED}\n{readable(raised)}")
        return score
    except DeclaredFailureError as error:
        return Failure(str(error))
    except BadScoreLineError as error:
        return Failure(
            f"the scorer {error}",
            in_scorer=True,
            scorer_log=readable(scorer.stdout.removesuffix(RAISED), scorer.stderr),
        )


def failure_of(subject: str, outcome: Outcome, limits: Limits) -> Failure:
    said = "" if outcome.limit == "output" else readable(outcome.stderr)
    return Failure(f"{subject} {how_it_ended(outcome, limits)}\n{said}".strip())


def measured(result: Score | Failure, runs: list[Outcome]) -> Measurement:
    printed = readable(runs[-1].stdout, runs[-1].stderr) if runs else ""
    return Measurement(result, round(sum(run.seconds for run in runs), 4), printed)
