"""The trials that a search may start from. A strategy sees only their order.

Only ended cycles and the first `settled` trials of the open one are read, so that the choices depend
neither on timing nor on a resume.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from goalrun.records.history import History, Trial
from goalrun.search.parsimony import length_of

_RECENT_TRIALS = 2000
_RECENT_CYCLES = 200
_MARGIN = 0.05  # of the error
_COST_OF_A_NODE = 0.001  # of the gain since the baseline


class Population:
    def __init__(self, history: History, settled: int = 0) -> None:
        self.baseline, self.incumbent = history.baseline, history.incumbent
        self.latest = history.cycles[-1].trials[-1]
        last = (
            history.open_cycle.trials[settled - 1].number
            if history.open_cycle and settled
            else self.latest.number
        )
        recent = history.trials[max(self.baseline.number, last - _RECENT_TRIALS) : last + 1]
        cycles = history.cycles[-_RECENT_CYCLES:]
        kept = [it.after for it in cycles if it.epoch == self.baseline.epoch]
        # Before a clean-up, higher scores were memorised. Searching from them would undo it.
        since, sign = history.last_clean_up, -history.epoch.sign
        usable = sorted(
            (sign * it.score.composite, it.complexity, it.number, it)
            for it in dict.fromkeys([self.baseline, *kept, *recent])
            if it.score
            and it.holds is not False
            and (it.cycle, it.status == "kept") > (since, False)
        )
        best = (sign * self.incumbent.line.composite, 0, 0, self.incumbent)
        losses = _distinct([best, *usable])
        # Random edits bloat. What a person or a model wrote is not charged for its size.
        if history.is_known_smooth and self.incumbent.residuals and not history.model_calls:
            earning = (it for it in losses if _earns_its_parts(it, history))
            self.members = sorted(earning, key=length_of) or list(losses)  # best first
        else:
            gained = history.merit(self.incumbent.line) - history.merit(self.baseline.line)
            cost = _COST_OF_A_NODE * max(0, gained)
            self.members = sorted(losses, key=lambda it: cost * it.grown + losses[it])
        self._recent = recent

    @cached_property
    def offspring(self) -> Counter[int | None]:
        return Counter(it.parent for it in self._recent if it.origin.tunes is None)

    def rank(self, place: int) -> float:
        """From 1 for the best down to 0, on any scale of scores."""
        return 1 - place / max(1, len(self.members) - 1)


def _distinct(best_first: Iterable[tuple[float, int, int, Trial]]) -> dict[Trial, float]:
    """One for each score and skeleton, or edits that change nothing would crowd the others out."""
    members, losses, skeletons = {}, set[float](), set[int]()
    for loss, _, _, trial in best_first:
        origin = trial.origin
        skeleton = origin.tunes or trial.number
        is_untuned_probe = origin.fine and origin.tunes is None and not trial.holds
        if not (loss in losses or skeleton in skeletons or is_untuned_probe):
            members[trial] = loss
        losses.add(loss)
        skeletons.add(skeleton)
    return members


def _earns_its_parts(trial: Trial, history: History) -> bool:
    return (
        trial.origin.is_written
        or length_of(trial) < length_of(history.trials[trial.parent or 0]) - _MARGIN
    )


def front(best_first: Sequence[Trial]) -> list[Trial]:
    """Those that are simpler than every better one."""
    found: list[Trial] = []
    for trial in best_first:
        if not found or trial.complexity < found[-1].complexity:
            found.append(trial)
    return found
