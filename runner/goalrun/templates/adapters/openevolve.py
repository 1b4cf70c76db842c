"""Scores with an OpenEvolve evaluator.

evaluate_task.py PROGRAM FUNCTION[,FUNCTION…] [METRIC…]

The last function gives the score. Those before it are earlier stages, and are run here only if it
gives no combined_score. The score is then the mean of all their metrics, less any that are named.
"""

import importlib
import math
import sys

from task_support import enter, fail, in_words, is_number, succeed

FAILURE_MARKS = ("error", "exception", "traceback", "timeout")
VALIDITY_MARKS = ("validity", "valid", "runs_successfully")


def result_of(function, program):
    try:
        result = function(program)
    except Exception as error:
        fail(f"the evaluator raised {type(error).__name__}: {error}")
    if hasattr(result, "metrics"):
        return dict(result.metrics), dict(result.artifacts)
    metrics = dict(result)
    artifacts = metrics.pop("artifacts") if isinstance(metrics.get("artifacts"), dict) else {}
    return metrics.pop("metrics") if isinstance(
        metrics.get("metrics"), dict
    ) else metrics, artifacts


def check(metrics, artifacts):
    """A failure is never a number. A numeric `error` is taken to be a measurement."""
    is_marked = any(metrics.get(it) and not is_number(metrics[it]) for it in FAILURE_MARKS)
    is_invalid = any(it in metrics and not metrics[it] for it in VALIDITY_MARKS)
    is_excused = not metrics.get("combined_score") and any(
        mark in name.lower() for name in artifacts for mark in (*FAILURE_MARKS, "fail")
    )
    if (
        is_marked
        or is_invalid
        or is_excused
        or metrics.get("correct") is False
        or metrics == {"error": 0}
    ):
        fail(f"the evaluator reports a failure\n{in_words(metrics | artifacts)}")


def main():
    program, names, left_out = enter(), sys.argv[2].split(","), sys.argv[3:]
    evaluator = importlib.import_module("evaluator")
    metrics, artifacts = {}, {}
    for name in reversed(names):
        earlier, more = result_of(getattr(evaluator, name), program)
        check(earlier, more)
        metrics, artifacts = earlier | metrics, more | artifacts
        if "combined_score" in metrics and name == names[-1]:
            break
        if "combined_score" in earlier:
            fail("only an early stage gave a combined_score, and that is no score")
    values = [
        it
        for name, it in metrics.items()
        if is_number(it) and not math.isnan(it) and name not in left_out
    ]
    mean = sum(values) / len(values) if values else None
    succeed(metrics.get("combined_score", mean), in_words(metrics | artifacts))


if __name__ == "__main__":
    main()
