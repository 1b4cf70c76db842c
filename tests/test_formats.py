"""A campaign of every stored format opens, and one of a later format is refused."""

import json
import shutil
from pathlib import Path

import pytest
from goalrun.records import events
from goalrun.reproducing import bundle
from goalrun.storage import vault
from support.forging import rechained
from support.project import calls_solution

LATEST = max(events.FORMAT, vault.FORMAT, bundle.FORMAT)


def unpacked(new_project, number):
    project = new_project()
    shutil.unpack_archive(Path(__file__).parent / f"stored/format-{number}.zip", project.base)
    project.solution = "solution/law.py"
    return project


@pytest.mark.parametrize("number", range(1, LATEST + 1))
def test_a_stored_campaign_opens_whole_and_goes_on(new_project, number):
    project = unpacked(new_project, number)
    for query, rows in json.loads((project.base / "answers.json").read_text()).items():
        assert rows and project.ok("sql", f"{query} ORDER BY ALL") == rows
    found = project.ok("verify", "--no-scoring")
    assert found["passed"][:1] == project.ok("verify", project.base / "bundle.zip")["passed"][:1]
    assert "Hypothesis: try" in project.ok("show", 5)["reply"]
    assert "+    return x * x" in project.ok("diff", 4)["diff"]
    stored = project.ok("status")
    assert stored["holdout_calls_left"] == 4
    # An epoch names its Python, so only a new one can go on under another.
    again = project.ok("epoch", "--reason", "Another machine")
    assert again["best"]["composite"] == pytest.approx(stored["best"]["composite"], abs=1e-12)
    reply = project.attempt(calls_solution("3.7 * x**2.5"))
    assert (reply["status"], project.ok("status")["cycles"]) == ("kept", stored["cycles"] + 1)
    assert project.goalrun("accept", "--json").json["holdout_calls_left"] == 3


def test_a_later_vault_or_journal_is_refused_and_left_alone(new_project):
    project = unpacked(new_project, LATEST)
    (project.vault / "format").write_text(str(vault.FORMAT + 1))
    assert "Upgrade goalrun" in project.error(2, "cycle")
    (project.vault / "format").write_text(str(vault.FORMAT))
    project.ok("status")
    (opened,) = project.events("Opened")
    entry = json.dumps({"time": 0, "event": opened | {"format": events.FORMAT + 1}})
    line = rechained(f'{{"entry":{entry}}}')[0]
    project.journal.write_text(line)
    assert "Upgrade goalrun" in project.error(2, "cycle") and project.journal.read_text() == line
