"""`verify`, `replay` and `export`."""

import hashlib
import json
import sqlite3
import zipfile
import zlib

import pytest
from goalrun.api import Campaign
from support.forging import rechained
from support.graded import graded, solves
from support.model_server import says
from support.project import MARKER, calls_solution, files_solution

OPEN_SCORER = """
    import os, random
    def score(solution):
        return {"composite": solution.square(3) + NOISE}
"""


def forge(project, change):
    """As the vault's owner could: the chain and its anchor are both made to fit."""
    text, anchor = rechained(change(project.journal.read_text()))
    assert text != project.journal.read_text()
    project.journal.write_text(text)
    (path,) = project.vault.glob("campaigns/*/anchors/*.json")
    path.write_text(json.dumps(anchor))


def raised(project, trial, to):
    (score,) = project.sql(f"SELECT composite FROM trials WHERE trial = {trial}")[0]
    return lambda text: text.replace(f'"composite":{score!r}', f'"composite":{to!r}')


def problems(project, *words):
    reply = project.goalrun("verify", *words, "--json")
    assert reply.code == 1 and reply.json["ok"] is False, reply.out
    return " ".join(reply.json["problems"])


def unsealed(project, noise="0"):
    """Its scorer needs nothing from the vault."""
    project.solution = "solution/law.py"
    project.write("harness/grade.py", OPEN_SCORER.replace("NOISE", noise))
    project.edit(calls_solution())
    project.goal(solution=project.solution, score="harness/grade.py:score").ok("start")
    assert project.attempt(calls_solution("x * x * x"))["status"] == "kept"
    return project


@pytest.fixture
def worked(project):
    project.ok("start")
    for solution in (files_solution("x * x if x == 1 else 0.5"), "1 / 0", files_solution("x * x")):
        project.attempt(solution)
    return project


def test_verify_fails_on_an_altered_line_snapshot_frozen_file_or_score(worked):
    honest = worked.journal.read_text()
    assert worked.ok("verify")["rescored"] == 2 and Campaign(worked.root).verify(no_scoring=True)
    assert worked.journal.read_text() == honest

    worked.journal.write_text(honest.replace("0.25", "0.95", 1))
    assert "line 2 has been altered" in problems(worked)
    assert not Campaign(worked.root).verify()
    worked.journal.write_text(rechained(honest.replace("0.25", "0.95", 1))[0])
    assert "rewritten" in problems(worked)
    worked.journal.write_text(honest)

    spec = worked.write("spec.md", "New.")
    assert "spec.md" in problems(worked)
    spec.unlink()

    name = hashlib.sha256(b"1 / 0").digest()[:16]
    store = sqlite3.connect(worked.vault / "snapshots.sqlite", isolation_level=None)
    update = "UPDATE objects SET data = ? WHERE hash = ?"
    store.execute(update, (zlib.compress(b"1 / 1"), name))
    assert name.hex()[:12] in problems(worked)
    store.execute(update, (zlib.compress(b"1 / 0"), name))
    store.close()

    forge(worked, raised(worked, 3, 1.5))
    assert worked.ok("verify", "--no-scoring")["skipped"] == ["Nothing was scored again."]
    assert "Trial 3 is on record at 1.5, and now scores 1." in problems(worked)


def test_verify_fails_on_a_verdict_added_to_the_end_of_the_chain(new_project):
    project = graded(new_project(), "The bar: composite >= 0.9 on the holdout.", ["holdout"])
    project.ok("start")
    assert project.goalrun("accept").code == 1
    assert project.ok("verify", "--no-scoring")["ok"]
    honest = project.journal.read_text()
    verdict = next(it for it in honest.splitlines() if '"Judged"' in it)
    added = verdict.replace('"accepted":false', '"accepted":true')
    project.journal.write_text(rechained(honest + added)[0])
    assert "goalrun did not write" in problems(project, "--no-scoring")


def test_a_noisy_score_is_held_against_its_spread(new_project):
    project = unsealed(new_project(), "random.SystemRandom().gauss(0, 0.01)")
    assert "agree only within the spread" in project.ok("verify")["skipped"][0]
    replayed = project.goalrun("replay")
    assert replayed.code == 1 and "vary from run to run" in replayed.out
    forge(project, raised(project, 1, 28.0))
    assert "Trial 1 is on record at 28" in problems(project)


def test_noise_that_the_seed_decides_repeats_exactly(new_project):
    project = unsealed(new_project(), "random.Random(os.environ['GOALRUN_SEED']).random()")
    assert len(project.sql("SELECT seeds FROM kept WHERE trial = 1")[0][0]) > 1
    assert project.ok("verify")["skipped"] == []
    assert project.ok("replay")["cycles"] == 1


def whole(expression):
    return says(
        f"Hypothesis: {expression}\n\nsolution/law.py\n```\n{calls_solution(expression)}```"
    )


def test_replay_gives_the_same_history_with_no_model(new_project, server):
    project = graded(new_project(), splits=["probe"])
    project.ok("start")
    project.attempt(solves(8))
    project.attempt(calls_solution("1 / 0"))
    project.ok("cycle", "--batch", 3, "--no-tuning")
    server.script = [says("No.")] * 3 + [whole("0"), says("Hm."), whole("x * x")]
    model = ("--model", "scripted", "--batch", 1, "--memory", "recent", "--no-tuning")
    assert [project.ok("cycle", *model)["status"] for _ in range(3)][1:] == ["discarded", "kept"]
    calls, journal, log = len(server.requests), project.journal.read_text(), project.read("LOG.md")

    assert project.ok("replay") == {"ok": True, "cycles": 6, "trials": 8, "difference": None}
    assert len(server.requests) == calls
    assert (project.journal.read_text(), project.read("LOG.md")) == (journal, log)
    assert project.ok("verify", "--no-scoring")["ok"]

    forge(project, lambda text: text.replace("return x * x\\n", "return x ** 2\\n"))
    reply = project.goalrun("replay")
    assert reply.code == 1 and "Trial 8 is another solution" in reply.out


def test_replay_finds_a_forged_score_that_was_not_kept(new_project):
    project = unsealed(new_project())
    project.attempt(calls_solution("x + 0.5"))
    assert project.ok("replay")["trials"] == 2
    forge(project, raised(project, 2, 4.5))
    assert project.ok("verify")["ok"]
    assert "Trial 2 was discarded at 4.5, and this time discarded at 3.5" in (
        project.goalrun("replay").out
    )


def test_replay_and_verify_take_the_latest_epoch_and_a_persons_refusal(new_project):
    project = unsealed(new_project())
    project.write("spec.md", "Be large.")
    project.ok("epoch", "--reason", "a spec")
    project.edit(calls_solution("x ** 4"))
    assert project.goalrun("cycle", "--confirm").code == 4
    project.ok("reject", project.ok("status")["awaiting"]["hash"])
    project.attempt(calls_solution("x ** 5"))
    reply = project.goalrun("replay")
    assert reply.code == 0 and "cycles: 2" in reply.out and "Earlier epochs" in reply.out
    found = project.ok("verify")
    assert found["rescored"] == 2 and "Earlier epochs" in found["skipped"][0]


def test_replay_leaves_an_unfinished_long_job_alone(project):
    project.goal(dry_run="true").ok("start")
    project.edit(files_solution("x * x"))
    assert project.goalrun("cycle", "--confirm").code == 4
    assert "Cycle 1 is unfinished" in project.error(4, "replay")
    project.ok("approve", project.ok("status")["awaiting"]["hash"])
    assert project.ok("replay")["cycles"] == 1


def exported(project, new_project, monkeypatch):
    """The bundle's members, and a reader in an empty folder with another vault."""
    made = project.ok("export")
    monkeypatch.setenv("GOALRUN_VAULT", str(project.base / "another vault"))
    with zipfile.ZipFile(made["path"]) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    return made, members, new_project("elsewhere")


def packed(reader, members):
    with zipfile.ZipFile(path := reader.root / "other.zip", "w") as bundle:
        for name, data in members.items():
            if data is not None:
                bundle.writestr(name, data)
    return path


def test_a_bundle_holds_nothing_sealed_and_says_what_it_could_not_score(
    new_project, server, monkeypatch
):
    project = graded(new_project())
    project.write("goalrun.yaml", "memory: recent\ntuning: false\nbatch: 1")
    server.script = [whole("x * x")]
    assert project.ok("cycle", "--model", "scripted")["status"] == "kept"
    project.goalrun("accept")
    (part,) = project.vault.glob("campaigns/*")
    made, members, reader = exported(project, new_project, monkeypatch)

    everything = b"\n".join([*members.values(), *map(str.encode, members)])
    assert b"return x * x" in everything and b'"Judged"' in everything
    seed = (part / "seed").read_bytes().strip()
    for secret in (MARKER.encode(), b"held-203", b"test-key-1234", seed, seed.hex().encode()):
        assert secret not in everything
    found = reader.ok("verify", made["path"])
    assert made["hash"] in found["passed"][0] and found["rescored"] == 0
    assert found["skipped"] == [
        "Nothing was scored again, because dev's answers are in its owner's vault."
    ]


def test_a_bundle_is_scored_again_elsewhere_and_an_altered_one_fails(new_project, monkeypatch):
    project = unsealed(new_project())
    higher = raised(project, 1, 99.0)
    made, members, reader = exported(project, new_project, monkeypatch)
    assert reader.ok("verify", packed(reader, members))["rescored"] == 2

    journal, contents = members["journal.jsonl"].decode(), json.loads(members["bundle.json"])

    def with_journal(text):
        text, anchor = rechained(text)
        return {"journal.jsonl": text, "bundle.json": json.dumps(contents | {"anchor": anchor})}

    source = next(name for name, data in members.items() if data.startswith(b"# EVOLVE"))
    lines = journal.splitlines(True)
    for change, expected in [
        ({"journal.jsonl": higher(journal)}, "has been altered"),
        ({"journal.jsonl": "".join(lines[:3])}, "cut short"),
        (with_journal(higher(journal)), "Trial 1 is on record at 99"),
        (with_journal("".join(lines[:1] + lines[2:])), "out of place"),
        ({source: b"pass"}, "has been altered"),
        ({source: None}, "damaged or incomplete"),
        ({"campaign/harness/grade.py": b"pass"}, "harness/grade.py has been altered"),
        ({"campaign/harness/grade.py": None}, "is missing"),
        ({"campaign/goal.md": None}, "is missing"),
        ({"bundle.json": json.dumps(contents | {"frozen": {}})}, "list of frozen files"),
        ({"bundle.json": "["}, "damaged or incomplete"),
    ]:
        assert expected in problems(reader, packed(reader, members | change))

    newer = {"bundle.json": json.dumps({"format": 2})}
    assert "Upgrade goalrun" in reader.error(2, "verify", packed(reader, newer))
    assert "not a bundle" in reader.error(2, "verify", packed(reader, {"notes.txt": "x"}))
    assert "not a bundle" in reader.error(2, "verify", project.root / "goal.md")
    assert "no file" in reader.error(2, "verify", "absent.zip")
    monkeypatch.setenv("GOALRUN_VAULT", str(project.vault))
    assert f"{made['path']} exists" in project.error(2, "export")


@pytest.mark.parametrize("command", ["verify", "replay", "export"])
def test_a_campaign_with_no_history_is_told_to_start(project, command):
    assert "goalrun cycle" in project.error(2, command)
