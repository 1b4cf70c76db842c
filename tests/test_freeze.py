import json
import os
import shutil
import time

import pytest
from goalrun.storage.trees import Checksums
from support.project import NUMBERS, files_solution, wait_for

CHANGES = {
    "goal.md": lambda path: path.write_text("---\nnot even: [valid"),
    "spec.md": lambda path: path.write_text("added"),
    "harness/score.py": lambda path: path.write_text(path.read_text() + "#"),
    "harness/sitecustomize.py": lambda path: path.touch(),
    "eval/dev/numbers.json": lambda path: path.unlink(),
    "eval/notes": os.mkfifo,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_added_or_removed_file_voids_the_score(project, name):
    project.ok("start")
    project.edit(edit := files_solution("x * x"))
    CHANGES[name](project.root / name)
    for command in ("cycle", "score", "start", "brief", "accept"):
        assert name in project.error(3, command)
    assert project.read(project.solution) == edit
    assert project.ok("status")["cycles"] == 0


def test_undoing_the_change_lifts_the_void(project):
    project.ok("start")
    added = project.write("eval/dev/extra", "x")
    project.error(3, "cycle")
    assert "eval/dev/extra was added" in project.ok("check")["notes"][0]
    added.unlink()
    assert project.attempt(files_solution("x * x"))["status"] == "kept"
    assert project.ok("status")["voids"] == 1


def test_litter_voids_nothing_and_is_never_mounted(project):
    project.write(
        "harness/score.py",
        "import os; assert os.listdir('harness') == ['score.py']\n"
        + project.read("harness/score.py"),
    )
    project.write("harness/__pycache__/score.cpython-311.pyc", "x")
    project.ok("start")
    for name in ("harness/.score.py.swp", "harness/score.py~", "eval/.DS_Store", "eval/dev/#a#"):
        project.write(name, "x")
    os.utime(project.root / "goal.md")
    assert project.attempt(files_solution("x * x"))["status"] == "kept"


def test_a_change_during_a_cycle_voids_its_trial(project):
    project.ok("start")
    project.edit(edit := files_solution("x * x", before="import time; time.sleep(1)"))
    running = project.spawn("cycle", "--json")
    wait_for(lambda: project.events("Proposed"))
    project.write("harness/score.py", project.read("harness/score.py") + "#")
    assert json.loads(running.communicate()[0])["status"] == "void" and running.returncode == 3
    assert project.sql("SELECT trial, status, composite FROM trials") == [
        (0, "kept", 0.25),
        (1, "void", None),
    ]
    assert project.read(project.solution) == edit


def test_a_changed_sealed_split_voids_the_score_without_naming_its_cases(project):
    project.seal("holdout", {"hidden": 7})
    project.ok("start")
    next(project.vault.glob("campaigns/*/splits/holdout/inputs/*")).write_text("{}")
    message = project.error(3, "cycle")
    assert "sealed holdout inputs" in message and "numbers.json" not in message


def test_a_tampered_frozen_copy_is_replaced_before_use(project):
    project.ok("start")
    next(project.vault.glob("trees/*/score.py")).write_text("print('{\"composite\": 1}')")
    assert project.ok("score")["composite"] == 0.25


def test_deleting_the_state_begins_a_new_history_but_not_a_new_epoch(project):
    project.ok("start")
    project.attempt(files_solution("x * x"))
    shutil.rmtree(project.root / ".goalrun")
    assert project.ok("start")["best"]["composite"] == 1  # the sealed answers are still there
    assert project.ok("status")["cycles"] == 0
    shutil.rmtree(project.root / ".goalrun")
    project.write("harness/score.py", "print('{\"composite\": 9}')")
    assert "harness/score.py" in project.error(3, "start")


def test_an_epoch_scores_the_incumbent_again_and_nothing_compares_across_it(project):
    project.ok("start")
    project.attempt(files_solution("x * x if x < 4 else 0"))
    project.write(
        "harness/score.py", project.read("harness/score.py").replace("/ len(cases)", "/ 40")
    )
    project.edit(files_solution("x * x"))
    assert project.ok("epoch", "--reason", "The scale was wrong")["best"]["composite"] == 0.075
    assert project.ok("cycle")["status"] == "kept"  # 0.1 would have lost to the old 0.75
    assert project.sql("SELECT epoch, composite FROM cycles") == [
        (1, 0.25),
        (1, 0.75),
        (2, 0.075),
        (2, 0.1),
    ]
    assert "The scale was wrong" in project.read("LOG.md")


def test_a_second_clone_shares_the_vault_and_has_its_own_history(project, new_project):
    project.ok("start")
    clone = new_project("clone")
    shutil.copytree(
        project.root, clone.root, ignore=shutil.ignore_patterns(".goalrun"), dirs_exist_ok=True
    )
    clone.solution = project.solution
    clone.ok("start")
    assert clone.attempt(files_solution("x * x"))["best"]["composite"] == 1
    assert project.ok("status")["best"]["composite"] == 0.25


def test_a_same_size_edit_with_its_time_restored_is_caught(tmp_path, monkeypatch):
    file, cache = tmp_path / "tree/data", tmp_path / "cache"
    file.parent.mkdir()
    file.write_text("aaaa")
    time.sleep(0.05)
    monkeypatch.setattr("goalrun.storage.trees._SETTLING_NS", 0)
    first = Checksums(cache)
    before, times = first.of_tree(file.parent), file.stat()
    first.save()
    assert cache.exists() and Checksums(cache).of_tree(file.parent) == before
    file.write_text("bbbb")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert Checksums(cache).of_tree(file.parent) != before


def test_a_large_eval_is_not_read_again_and_its_edits_are_still_caught(project, monkeypatch):
    monkeypatch.setattr("goalrun.storage.trees._SETTLING_NS", 0)
    monkeypatch.setattr("goalrun.storage.freeze.MANY_FILES", 1)
    for name in ("eval/dev/deep/case", "eval/dev/deep/.DS_Store"):
        project.write(name, "aaaa")
    project.ok("start")
    with monkeypatch.context() as sealed:
        sealed.setattr("goalrun.storage.freeze.Freezer._verify_own", None)
        assert project.attempt(files_solution("x * x"))["status"] == "kept"

    def disguised_edit(file, text):
        times = file.stat()
        file.write_text(text)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))

    (copy,) = project.vault.glob("trees/*/deep/case")
    disguised_edit(copy, "bbbb")
    assert project.ok("score")["composite"] == 1 and copy.read_text() == "aaaa"
    disguised_edit(project.root / "eval/dev/deep/case", "bbbb")
    assert "eval/dev/deep/case was changed" in project.error(3, "cycle")
    disguised_edit(project.root / "eval/dev/deep/case", "aaaa")
    project.ok("start")
    project.write("eval/dev/deep/more", "")
    assert "eval/dev/deep/more was added" in project.error(3, "cycle")


def test_sealing_refuses_what_a_solution_would_still_see(project):
    project.write("eval/dev/labels/a", "x")
    assert "hide nothing" in project.error(2, "seal", "dev", "--answers", "eval/dev/labels")
    project.write("../split/answers/a", "x")
    assert "among the inputs" in project.error(
        2, "seal", "holdout", "--inputs", "../split", "--answers", "../split/answers"
    )


def test_sealing_again_keeps_what_it_replaces(project):
    project.seal("dev", {"other": 9})
    (kept,) = project.vault.glob("campaigns/*/replaced/*/squares.json")
    assert json.loads(kept.read_text())["squares"].keys() == NUMBERS.keys()


GENERATOR = """
    import json, os, pathlib, random
    for part in ("holdout/inputs", "holdout/answers"):
        (folder := pathlib.Path("out", part)).mkdir(parents=True)
        (folder / "drawn").write_text(str(random.Random(os.environ["GOALRUN_SEED"]).random()))
"""


def test_generated_splits_depend_on_the_campaigns_secret_alone(new_project):
    def drawn(project):
        name = project.read(".goalrun-id").strip()
        return (project.vault / f"campaigns/{name}/splits/holdout/inputs/drawn").read_text()

    first, second = (new_project(name).with_files_task() for name in ("first", "second"))
    for project in (first, second):
        project.write("harness/generate.py", GENERATOR)
        project.goal(generate="harness/generate.py").ok("start")
    before = drawn(first)
    first.ok("epoch", "--reason", "again")
    assert before == drawn(first) != drawn(second)


def test_a_generator_that_writes_elsewhere_is_refused(project):
    project.write("harness/generate.py", GENERATOR.replace("holdout/inputs", "holdout/data"))
    assert "out/holdout/inputs/" in project.goal(generate="harness/generate.py").error(2, "start")


def test_an_epoch_that_fails_leaves_the_last_one_whole(project):
    project.write("harness/generate.py", GENERATOR)
    project.goal(generate="harness/generate.py").ok("start")
    project.write("harness/generate.py", GENERATOR.replace(".random()", ".random() + 1"))
    scorer = project.read("harness/score.py")
    project.write("harness/score.py", "1 / 0")
    project.error(2, "epoch", "-m", "a mistake")
    project.write("harness/generate.py", GENERATOR)
    project.write("harness/score.py", scorer)
    assert project.attempt(files_solution("x * x"))["status"] == "kept"
