"""How well the cheap stages agree with the full scorer."""

import bisect
import statistics
from collections.abc import Iterator, Sequence

from goalrun.records.history import Cycle, History

_FEWEST = 5
_LATEST = 1000  # trials


def latest_cycles(history: History) -> list[Cycle]:
    """The end of the epoch, for a command that must be quick however long that is."""
    first = history.trials[max(history.baseline.number, len(history.trials) - _LATEST)]
    return history.cycles[max(first.cycle, history.baseline.cycle) :]


def agreement(cycles: Sequence[Cycle], history: History) -> Iterator[str]:
    """A line for each stage, and one for the audit of what they turned away."""
    screened = [(it, it.screened, cycle) for cycle in cycles for it in cycle.trials if it.screened]
    for stage in range(max((len(it.values) for _, it, _ in screened), default=0)):
        pairs = [
            (it.values[stage], trial.score.composite) for trial, it, _ in screened if trial.score
        ]
        correlation = f"{_spearman(pairs)} over {len(pairs)} trials"
        yield f"Stage {stage + 1}: its rank correlation with the score is {correlation}."
    if short := [(trial, cycle) for trial, it, cycle in screened if not it.passed]:
        audited = [(trial.score, cycle.before.line) for trial, cycle in short if trial.score]
        gains = sum(history.merit(score) > history.merit(best) for score, best in audited)
        yield (
            f"{len(short)} trials fell short of a stage. {len(audited)} of them were scored anyway, "
            f"and {gains} of those beat the incumbent."
        )


def _spearman(pairs: list[tuple[float, float]]) -> str:
    columns = [_ranks(column) for column in zip(*pairs, strict=True)]
    if len(pairs) < _FEWEST or any(len(set(it)) == 1 for it in columns):
        return "unknown"
    return f"{statistics.correlation(*columns):.2f}"


def _ranks(values: Sequence[float]) -> list[int]:
    ordered = sorted(values)
    return [bisect.bisect_left(ordered, it) + bisect.bisect_right(ordered, it) for it in values]
