"""Every solution that was kept, saved under a label with its evaluation, reflection and lineage."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from goalrun.campaign import Campaign
from goalrun.records.history import Cycle, History, Trial
from goalrun.storage.vault import drafting

_MOST_ANCESTORS = 50


def label_of(cycle: Cycle) -> str:
    return f"cycle-{cycle.number}"


def lineage(trial: Trial, history: History) -> Iterator[Trial]:
    """Itself, then each parent back to a baseline."""
    yield trial
    while trial.parent is not None:
        yield (trial := history.trials[trial.parent])


class Elites:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._saved = 0

    def catch_up(self) -> None:
        for cycle in self._campaign.history.cycles[self._saved :]:
            if cycle.kept and not (self._campaign.state / "elites" / label_of(cycle)).exists():
                self._save(cycle)
            self._saved += 1

    def _save(self, cycle: Cycle) -> None:
        campaign, history, elite = self._campaign, self._campaign.history, cycle.after
        baseline = next(it for it in history.baselines if it.epoch == elite.epoch)
        record = {
            "label": label_of(cycle),
            "trial": elite.number,
            "epoch": elite.epoch,
            "solution_hash": elite.solution,
            "evaluation": elite.score,
            "wall": history.epoch_of(cycle).wall,
            "complexity": elite.complexity,
            "reflection": cycle.reflection.lesson if cycle.reflection else None,
            "lineage": list(map(_step, islice(lineage(elite, history), _MOST_ANCESTORS))),
        }
        with drafting(campaign.state / "elites" / label_of(cycle)) as folder:
            (folder / "elite.json").write_bytes(msgspec.json.format(msgspec.json.encode(record)))
            # A large solution's other files are the baseline's, and `restore` gives them all.
            for path, file in (
                campaign.solution_of(elite).without(campaign.solution_of(baseline)).files.items()
            ):
                (folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / "files" / path).write_bytes(file.data)


def _step(trial: Trial) -> dict[str, object]:
    return {
        "trial": trial.number,
        "composite": trial.line.composite,
        "operator": trial.origin.operator,
        "mate": trial.origin.mate,
        "hypothesis": trial.hypothesis,
    }
