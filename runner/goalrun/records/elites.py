"""Every solution that was kept, saved under a label with its evaluation, reflection and lineage."""

import os
from collections.abc import Iterator
from itertools import islice

import msgspec

from goalrun.campaign import Campaign
from goalrun.records.history import Cycle, History, Trial
from goalrun.storage.vault import drafting

_MOST_ANCESTORS = 50
_LABEL = "cycle-"


def label_of(cycle: Cycle) -> str:
    return f"{_LABEL}{cycle.number}"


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
        history, folder = self._campaign.history, self._campaign.state / "elites"
        for number in history.kept_cycles[self._saved :]:
            if not os.path.exists(f"{folder}/{_LABEL}{number}"):
                self._save(history.cycles[number])
            self._saved += 1

    def _save(self, cycle: Cycle) -> None:
        campaign, history, elite = self._campaign, self._campaign.history, cycle.after
        baseline = history.baseline_of(elite.epoch)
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
        "composite": trial.score.composite if trial.score else None,
        "operator": trial.origin.operator,
        "mate": trial.origin.mate,
        "hypothesis": trial.hypothesis,
    }
