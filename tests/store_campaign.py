"""Writes stored/format-N.zip: a small campaign, its vault and its bundle, in today's format.

Run it once for each new format. The file of a format that has been released is never made again.
"""

import contextlib
import json
import os
import sqlite3
import sys
import tempfile
import zipfile
from pathlib import Path

from goalrun.records.events import FORMAT
from support.model_server import ModelServer
from support.ordeal import marked_reply, orbit
from support.project import REPOSITORY, Project, calls_solution

QUERIES = [
    "SELECT trial, cycle, status, solution_hash, parent, tunes, composite, hypothesis FROM trials",
    "SELECT cycle, epoch, incumbent, composite, probe_composite, proposer, tokens FROM cycles",
    "SELECT trial, accepted, composite, cases FROM holdout",
    "SELECT epoch, reason, frozen_hash FROM epochs",
    "SELECT cycle, model, prompt_tokens, reply_tokens FROM model_calls",
]
# The rest is derived, or belongs to one folder on one machine.
KEPT = [
    "campaign/[!.]*",
    "campaign/[!.]*/**/*",
    "campaign/.goalrun-id",
    "campaign/.goalrun/*.json*",
]
KEPT += ["vault/format", "vault/ledger.json", "vault/*.sqlite", "vault/campaigns/**/*"]
KEPT += ["bundle.zip", "answers.json"]


def work_on(project):
    orbit(project).goal(project.prose.replace("500 calls per 24 hours", "5 calls in total"))
    project.ok("start")
    project.attempt(calls_solution("None"), "-m", "It fails")
    project.attempt(calls_solution("x +"), "-m", "It is rejected")
    project.write("spec.md", "The period grows with the radius.")
    project.ok("epoch", "--reason", "Add a spec")
    project.attempt(calls_solution("x * x"), "-m", "It is kept")
    with ModelServer() as server:
        server.script, os.environ["OPENAI_BASE_URL"] = [marked_reply], server.url
        project.ok(
            "run", "--cycles", 4, "--trials", 20, "--model", "m", "--batch", 2, "--no-early-stop"
        )
    assert project.goalrun("accept").code == 1
    project.ok("export", "--out", project.base / "bundle.zip")
    answers = {it: project.ok("sql", f"{it} ORDER BY ALL") for it in QUERIES}
    (project.base / "answers.json").write_text(json.dumps(answers))


def main():
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        os.environ.update(
            GOALRUN_VAULT=str(base / "vault"), GOALRUN_SANDBOX="bubblewrap", GOALRUN_MLFLOW="false"
        )
        work_on(Project(base))
        with contextlib.closing(sqlite3.connect(base / "vault/snapshots.sqlite")) as store:
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # so that the one file has it all
        files = {it: it.read_bytes() for at in KEPT for it in sorted(base.glob(at)) if it.is_file()}
    for place in (base, REPOSITORY, sys.prefix, sys.base_prefix):
        assert not [it for it, data in files.items() if os.fsencode(place) in data], place
    path = Path(__file__).parent / f"stored/format-{FORMAT}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file, data in files.items():
            archive.writestr(str(file.relative_to(base)), data)


if __name__ == "__main__":
    main()
