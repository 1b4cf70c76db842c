"""This epoch's kept solutions as a folder to hand in: main/, versions/vN/ and experiment_log.md."""

import posixpath
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.records.describe import NO_WALL, number, outcome_in_words
from goalrun.records.history import Trial
from goalrun.storage.trees import create_readable
from goalrun.text import inert

_MOST_COLUMNS = 24


def write_versions(campaign: Campaign, folder: Path) -> int:
    history = campaign.history
    cycles = history.epoch_cycles
    kept = [it.after for it in cycles if it.kept]
    for place, trial in [
        ("main", kept[-1]),
        *((f"versions/v{n}", it) for n, it in enumerate(kept)),
    ]:
        _write(campaign, trial, folder / place)
    first = kept[0].line
    by_case = bool(first.cases) and len(first.cases or ()) <= _MOST_COLUMNS
    names = list((first.cases if by_case else first.categories) or ())[:_MOST_COLUMNS]
    rows = [["Version", "Composite", *map(inert, names), "Change"], ["---"] * (len(names) + 3)]
    for index, trial in enumerate(kept):
        values = (trial.line.cases if by_case else trial.line.categories) or {}
        scores = [trial.line.composite, *(values[name] for name in names)]
        rows.append([f"v{index}", *map(number, scores), inert(trial.hypothesis)])
    lost = [history.best_of(it) for it in cycles if not it.kept]
    lines = [
        "# Experiment log\n",
        f"Each version was scored on all of dev. `main/` is v{len(kept) - 1}."
        + f" There was {NO_WALL}." * (not history.epoch.wall)
        + "\n",
        *(f"| {' | '.join(row)} |" for row in rows),
        *["\n## Reverted\n"] * bool(lost),
        *(
            f"- Cycle {it.cycle}: {inert(it.hypothesis)} → {inert(outcome_in_words(it))}"
            for it in lost
        ),
    ]
    (folder / "experiment_log.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return len(kept)


def _write(campaign: Campaign, trial: Trial, folder: Path) -> None:
    files, top = campaign.solution_of(trial).files, campaign.goal.solution
    top = posixpath.dirname(top) if top in files else top
    for path, file in files.items():
        mode = 0o755 if file.kind == "executable" else 0o644
        with create_readable(folder / posixpath.relpath(path, top or "."), mode) as copy:
            copy.write(file.data)
