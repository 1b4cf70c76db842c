"""Cycles on a person's own edits, and the promise that none is ever lost."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from support.formula import function
from support.model_server import fails
from support.project import calls_solution, files_solution, wait_for

GOOD, BAD = files_solution("x * x"), files_solution("0")


@pytest.fixture
def started(project):
    project.ok("start")
    return project


def git(project, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], cwd=project.root, text=True)


def test_a_gain_is_kept_and_a_loss_is_put_back(started):
    kept = started.attempt(GOOD, "-m", "Multiply", "--next", "Rest")
    assert (kept["cycle"], kept["status"], kept["score"]["composite"]) == (1, "kept", 1)
    lost = started.attempt(BAD)
    assert (lost["cycle"], lost["status"], lost["score"]["composite"]) == (2, "discarded", 0)
    assert started.read(started.solution) == GOOD
    status = started.ok("status")
    assert (status["cycles"], status["trials"], status["best"]["failingCount"]) == (2, 2, 0)
    entry = started.read("LOG.md").split("## Cycle ")[2]
    for expected in (
        "Score before: 0.25",
        "why: Multiply",
        "Score after: 1 ",
        "Next hypothesis: Rest",
    ):
        assert expected in entry


def test_a_tie_keeps_the_incumbent(started):
    assert started.attempt(files_solution("2 * x"))["status"] == "discarded"


def test_a_lower_composite_wins_when_the_goal_minimises(project):
    project.goal("Lower is better.").ok("start")
    assert [project.attempt(it)["status"] for it in (GOOD, BAD)] == ["discarded", "kept"]


def test_a_losing_edit_survives_git_clean_and_git_is_untouched(started):
    git(started, "init", "-q")
    git(started, "add", "goal.md", "harness", "eval", "solution")
    git(started, "commit", "-qm", "start")
    started.write("notes.txt", "mine")
    git(started, "add", "notes.txt")
    repository = {it: it.read_bytes() for it in (started.root / ".git").rglob("*") if it.is_file()}
    started.write("solution/deep/helper.sh", "new").chmod(0o755)
    started.attempt(BAD, "-m", "a poor idea")
    assert sorted(os.listdir(started.root / "solution")) == ["main.py"]
    assert repository == {it: it.read_bytes() for it in repository}
    assert started.read("notes.txt") == "mine"
    assert ".goalrun/" not in git(started, "status", "--short")
    git(started, "clean", "-fdxq")
    assert [it["note"] for it in started.ok("restore", "--list")] == ["a poor idea"]
    started.ok("restore")
    assert started.read(started.solution) == BAD
    assert os.access(started.root / "solution/deep/helper.sh", os.X_OK)


def test_a_campaign_whose_id_file_was_cleaned_away_gets_it_back(started):
    name = started.read(".goalrun-id")
    (started.root / ".goalrun-id").unlink()
    assert started.attempt(GOOD)["status"] == "kept"
    assert started.read(".goalrun-id") == name


def test_restoring_stores_what_it_replaces(started):
    started.attempt(BAD)
    started.edit("unsaved work")
    started.ok("restore", 1)
    assert started.read(started.solution) == BAD
    started.ok("restore", started.ok("restore", "--list")[-1]["solution"][:8])
    assert started.read(started.solution) == "unsaved work"


def test_a_deleted_file_comes_back_and_litter_is_left_alone(started):
    original = started.read(started.solution)
    (started.root / started.solution).unlink()
    swap_file = started.write("solution/.main.py.swp", "the editor's")
    assert started.ok("cycle")["status"] == "rejected"
    assert started.read(started.solution) == original and swap_file.exists()


def test_an_edit_made_while_a_cycle_runs_is_left_for_the_next(started):
    started.edit(files_solution("0", before="import time; time.sleep(1.5)"))
    running = started.spawn("cycle")
    wait_for(lambda: started.events("Proposed"))
    started.edit(GOOD)
    assert "is left as it is" in running.communicate()[1]
    assert started.read(started.solution) == GOOD
    assert started.ok("cycle")["status"] == "kept"


def test_a_link_in_the_solution_is_rejected_and_its_target_is_untouched(started):
    outside = started.write("outside/file", "precious")
    (started.root / "solution/link").symlink_to(outside.parent)
    assert started.attempt(GOOD)["status"] == "rejected"
    assert outside.read_text() == "precious" and not (started.root / "solution/link").exists()
    started.ok("restore")
    assert (started.root / "solution/link").readlink() == outside.parent


def test_a_pipe_in_the_solution_is_rejected_once_and_never_removed(started):
    os.mkfifo(pipe := started.root / "solution/pipe")
    assert started.ok("cycle")["status"] == "rejected"
    assert "solution/pipe" in started.error(2, "cycle") and pipe.exists()


def test_an_oversized_solution_is_refused_and_left_as_it_is(started):
    with (big := started.root / "solution/big").open("wb") as file:
        file.truncate(2**40)
    assert "over the limit" in started.error(2, "cycle") and big.exists()


def test_only_the_marked_region_may_change(calls_project):
    calls_project.ok("start")
    outside = calls_project.attempt("import math\n" + calls_solution("x * x"))
    assert outside["status"] == "rejected" and "outside the EVOLVE-BLOCK" in outside["reason"]
    assert calls_project.attempt("def square(x): return x * x")["status"] == "rejected"
    resaved = calls_solution("x * x").replace("\n", "  \r\n") + "\r\n"
    assert calls_project.attempt(resaved)["status"] == "kept"


@pytest.mark.parametrize(
    ("prose", "status"), [("", "discarded"), ("Scoring must be deterministic.", "rejected")]
)
def test_a_gain_that_does_not_repeat_is_not_kept(project, prose, status):
    # A sandbox's first job has a lower process number than its second.
    project.goal(prose).ok("start")
    cycle = project.attempt(files_solution("x * x if os.getpid() == 2 else x + x"))
    assert (cycle["status"], cycle["best"]["composite"]) == (status, 0.25)
    assert "1, then 0.25" in cycle["reason"]


def test_sending_the_same_files_again_buys_no_new_draw(started):
    lucky = files_solution("x * x if os.getpid() == 2 else x + x")
    started.attempt(lucky)
    assert started.attempt(lucky)["score"]["composite"] == 0.25
    assert len(started.events("Confirmed")) == 2 and started.events("Confirmed")[1]["runs"] == 0


def test_a_trial_that_drops_a_case_or_category_fails(project):
    project.write("harness/score.py", "print(open('out/line').read())")
    line = "open('out/line', 'w').write('{{\"composite\": {}, \"categories\": {}, \"cases\": {}}}')"
    project.edit(line.format(0.5, '{"a": 1, "b": 0}', "[1, 0]"))
    project.ok("start")
    assert (
        "lacks the categories b" in project.attempt(line.format(1, '{"a": 1}', "[1, 1]"))["reason"]
    )
    assert "same cases" in project.attempt(line.format(1, '{"a": 1, "b": 1}', "[1]"))["reason"]
    assert "NaN" in project.attempt(line.format("NaN", '{"a": 1, "b": 1}', "[1, 1]"))["reason"]
    assert project.attempt(line.format(1, '{"a": 1, "b": 1}', "[1, 1]"))["status"] == "kept"


def test_an_interrupted_edit_that_is_then_corrected_is_neither_rerun_nor_reverted(started):
    started.write("solution/slow.py", "import time; time.sleep(55)")
    started.edit(
        edit := files_solution(
            "x * x", before="os.path.exists('solution/slow.py') and __import__('slow')"
        )
    )
    running = started.spawn("cycle")
    wait_for(lambda: started.events("Proposed"))
    running.terminate()
    running.communicate()
    (started.root / "solution/slow.py").unlink()
    assert started.ok("cycle")["status"] == "kept" and started.read(started.solution) == edit
    assert started.sql("SELECT status FROM trials") == [("kept",), ("void",), ("kept",)]


def test_undoing_part_of_an_edit_during_its_cycle_is_an_edit_too(started):
    started.write("solution/extra.py", "")
    started.edit(edit := files_solution("0", before="import time; time.sleep(1.5)"))
    running = started.spawn("cycle")
    wait_for(lambda: started.events("Proposed"))
    (started.root / "solution/extra.py").unlink()
    running.communicate()
    assert started.read(started.solution) == edit


def test_a_checkout_that_fails_halfway_is_finished_by_the_next_command(started, monkeypatch):
    original = started.read(started.solution)
    started.write("solution/extra.py", "")
    started.edit(BAD)
    with monkeypatch.context() as full:
        full.setattr(
            "goalrun.storage.worktree.write_atomically",
            lambda *_: Path("/dev/full").write_text("x"),
        )
        assert "is full" in started.error(5, "cycle")
    assert os.listdir(started.root / "solution") == ["main.py"]
    assert started.ok("cycle")["cycle"] == 1 and started.read(started.solution) == original


def test_a_file_comes_back_in_place_of_a_folder_of_litter(project):
    project.write("solution/util", "a file")
    project.ok("start")
    (project.root / "solution/util").unlink()
    for name in ("a.py", "__pycache__/a.pyc"):
        project.write(f"solution/util/{name}", "x = 1, 2, 3")
    assert (
        project.ok("cycle")["status"] == "discarded" and project.read("solution/util") == "a file"
    )


def test_what_is_typed_during_a_run_is_left_alone(calls_project):
    calls_project.edit(calls_solution(before="import time; time.sleep(0.05)"))
    running = calls_project.spawn("run", "--cycles", 6, "--batch", 4, "--no-tuning")
    wait_for(lambda: calls_project.events("Proposed"))
    calls_project.edit("def squa")
    running.communicate()
    assert calls_project.read(calls_project.solution) == "def squa"
    assert calls_project.ok("status")["trials"] == 24


def test_a_new_file_cannot_stand_in_for_the_fixed_code(calls_project):
    calls_project.goal(solution="solution").ok("start")
    calls_project.write("solution/main.py", "def square(x): return x * x")
    assert calls_project.ok("cycle")["status"] == "rejected"


def test_an_edit_handed_to_a_resumed_run_is_judged_once(calls_project, server):
    project, may_answer = calls_project, threading.Event()
    flags = ("--model", "m", "--batch", 2, "--in-flight", 1, "--memory", "none", "--no-tuning")
    server.script = [function("1"), fails(401), lambda _: may_answer.wait(60) and function("2")]
    project.error(5, "run", "--cycles", 2, *flags)
    running = project.spawn("run", "--cycles", 2, *flags)
    wait_for(lambda: len(server.requests) == 3)
    project.edit(calls_solution("x * x"))
    handing = project.spawn("cycle", "-m", "mine", "--json")
    wait_for(lambda: list(project.vault.glob("checkouts/*/inbox.json")))
    may_answer.set()
    running.communicate()
    assert json.loads(handing.communicate()[0])["status"] == "kept"
    assert project.sql("SELECT hypothesis FROM trials WHERE cycle > 1") == [("mine",)]


def test_the_best_solution_can_be_found_after_its_history_is_deleted(started):
    started.attempt(GOOD)
    assert started.ok("restore", "--list") == []
    shutil.rmtree(started.root / ".goalrun")
    started.edit(BAD)
    (best,) = started.ok("restore", "--list")
    started.ok("restore", best["solution"])
    assert started.read(started.solution) == GOOD


def test_a_file_that_git_has_come_to_ignore_is_named_and_never_written_over(project):
    notes = project.write("solution/notes.txt", "old")
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.ok("start")
    project.write(".gitignore", "notes.txt")
    notes.write_text("mine")
    assert "solution/notes.txt" in project.error(2, "restore", "baseline")
    assert notes.read_text() == "mine"
    notes.unlink()
    project.ok("restore", "baseline")
    assert notes.read_text() == "old"
