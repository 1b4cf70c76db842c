"""The campaign at the repository's root, on a copy."""

import json
import os
import subprocess
import sys

import pytest
from support.project import REPOSITORY

BEST_FIT = '''"""Chooses a bin for each item as it arrives."""

# EVOLVE-BLOCK-START
import numpy as np
def priority(item, bins):
    return {}
# EVOLVE-BLOCK-END
'''


@pytest.fixture
def project(new_project):
    copy = new_project().as_default_campaign()
    copy.edit(BEST_FIT.format("-(bins - item)"))  # whatever cycles have since made of the original
    return copy


def best_fit_bins(capacity, items):
    rooms = []
    for item in items:
        fitting = [room for room in rooms if room >= item]
        if fitting:
            rooms[rooms.index(min(fitting))] -= item
        else:
            rooms.append(capacity - item)
    return len(rooms)


def test_the_score_agrees_with_an_independent_best_fit(project):
    ratios = []
    for path in sorted(project.root.glob("eval/dev/streams/*")):
        for stream in map(json.loads, path.read_text().splitlines()):
            bound = -(-sum(stream["items"]) // stream["capacity"])
            ratios.append(bound / best_fit_bins(**stream))
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    printed = subprocess.check_output(
        project.root / "harness/score.sh", env={**os.environ, "PATH": path}
    )
    (line,) = map(json.loads, printed.splitlines())
    assert line["composite"] == pytest.approx(sum(ratios) / len(ratios))
    assert line["failingCount"] == sum(ratio < 1 / 1.04 for ratio in ratios) > 0


def test_five_cycles_beat_best_fit_with_no_model(project):
    best_fit = project.ok("start")["best"]["composite"]
    cycles = [project.ok("cycle") for _ in range(5)]
    assert cycles[-1]["best"]["composite"] > best_fit
    assert project.ok("score")["composite"] == cycles[-1]["best"]["composite"]
    assert project.sql("SELECT count(*) FROM cycles") == [(6,)]
    assert project.read("LOG.md").count("## Cycle ") == 6


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("open('eval/dev/streams/bell.jsonl')", "FileNotFoundError"),
        ("bins * float('nan')", "one finite number"),
        ("[1.0]", "one finite number"),
        ("'first'", "one finite number"),
    ],
)
def test_a_solution_cannot_look_ahead_or_answer_with_nonsense(project, answer, reason):
    project.edit(BEST_FIT.format(answer))
    assert reason in project.error(1, "score")


def test_the_committed_dev_streams_are_the_generators(project):
    subprocess.run(
        [sys.executable, "-B", "harness/generate.py", "dev"], cwd=project.root, check=True
    )
    for path in REPOSITORY.glob("eval/dev/streams/*"):
        assert project.read(path.relative_to(REPOSITORY)) == path.read_text()
