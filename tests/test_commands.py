"""The command line's contract: its output, exit codes and errors."""

import json
import os
import subprocess
import sys

import pytest
from goalrun import __version__
from support.project import MARKER, files_solution


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_check_lists_clauses_and_changes_nothing(new_project):
    project = new_project().as_default_campaign()
    before = files_under(project.base)
    checked = project.ok("check")
    assert checked["solution"] == "solution/heuristic.py"
    assert checked["bar"]["composite"] == 0.965 and checked["holdout"]["calls"] == 6
    assert "27  enforced  No network." in project.goalrun("check").out
    assert project.ok("status")["best"] is None
    assert project.sql("SELECT count(*) FROM trials") == [(0,)]
    assert files_under(project.base) == before


def test_check_gives_null_for_what_is_unstated_and_says_what_that_costs(project):
    checked = project.ok("check")
    assert [checked[it] for it in ("saturation_cycles", "spiral_cycles", "explore_every")] == [
        None
    ] * 3
    assert checked["bar"]["probe_gap"] is checked["holdout"]["hours"] is None
    assert any("no holdout" in note for note in checked["notes"])


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ({"solution": "absent"}, "absent, does not exist"),
        ({"solution": "harness/score.py"}, "freezes"),
        ({"score": None}, "harness/score.sh does not exist"),
        ({"score": "python3 evaluate.py"}, "Move it into harness/"),
        ({"scorer_only": ["eval/dev/lables"]}, "does not exist"),
        ({"scorer_only": ["solution"]}, "apart from the solution"),
    ],
)
def test_a_campaign_that_cannot_work_is_refused_before_it_starts(project, front, expected):
    project.goal(**front)
    assert expected in project.error(2, "check")
    assert expected in project.error(2, "cycle")
    assert not (project.root / ".goalrun").exists()


def test_a_scorer_that_could_never_meet_the_solution_is_offered_both_ways(project):
    message = project.goal(run=None).error(2, "start")
    assert "`run:`" in message and "`wall: false`" in message


def test_a_shell_scorer_needs_no_run_bit_but_does_need_unix_line_ends(project):
    script = project.write(
        "harness/score.sh", "#!/bin/sh\necho starting\npython3 harness/score.py\n"
    )
    assert project.goal(score=None).ok("score")["composite"] == 0.25
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert "Windows line ends" in project.error(2, "score")


def test_score_prints_one_line_and_keeps_nothing(project):
    before = files_under(project.root)
    assert json.loads(project.goalrun("score").out)["categories"] == {"even": 0.5, "odd": 0}
    assert files_under(project.root) == before
    project.edit("raise SystemExit(9)")
    assert "status 9" in project.error(1, "score")


def test_a_broken_harness_stops_the_start_and_can_simply_be_mended(project):
    good = project.read("harness/score.py")
    project.write("harness/score.py", "print('almost'); 1 / 0")
    assert "ZeroDivisionError" in project.error(2, "score")
    assert "ZeroDivisionError" in project.error(2, "start")
    project.write("harness/score.py", good)
    assert project.ok("start")["best"]["composite"] == 0.25


def test_a_baseline_must_score_and_pass_the_gates(project):
    project.edit("raise ValueError('not yet')")
    assert "not yet" in project.error(2, "start")
    project.edit(files_solution())
    (project.root / "solution/link").symlink_to("/etc/hosts")
    assert "regular files" in project.error(2, "start")


def test_after_the_baseline_a_scorers_crash_is_the_trials_failure_and_stays_private(project):
    project.write(
        "harness/score.py",
        project.read("harness/score.py").replace(
            "cases = {", "assert given, open('answers/squares.json').read()\ncases = {"
        ),
    )
    project.ok("start")
    project.edit("open('out/squares.json', 'w').write('{\"squares\": {}}')")
    reply = project.goalrun("cycle")
    assert reply.code == 0 and "failed: the scorer exited with status 1" in reply.out
    assert MARKER in next(project.vault.rglob("scorer.log")).read_text()
    told = [
        reply.out,
        reply.err,
        project.ok("brief")["brief"],
        *map(str, files_under(project.root).values()),
    ]
    assert not any(MARKER in text for text in told)


def test_an_unedited_solution_with_no_proposer_gets_the_brief(project):
    reply = project.goalrun("cycle")
    assert reply.code == 0 and "Square each number." in reply.out and "Cycle 1 must" in reply.out
    assert project.ok("status")["cycles"] == 0
    assert "Edit it" in project.error(2, "run", "--cycles", 1)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["cylce"], "invalid choice"),
        ([], "name a command"),
        (["cycle", "--workers", "0"], "1 or more"),
        (["run"], "cap"),
        (["sql", "SELECT nope FROM trials"], "nope"),
        (["seal", "dev"], "--answers"),
        (["seal", "dev", "--answers", "absent"], "not a folder"),
        (["restore", "99"], "not a trial"),
        (["ui"], "goalrun cycle"),
    ],
)
def test_bad_usage_exits_2_with_one_json_error(project, words, expected):
    assert expected in project.error(2, *words)


def test_outside_a_campaign_the_missing_goal_is_named(new_project):
    assert "no goal.md" in new_project().error(2, "status")


def test_settings_come_from_flags_then_the_environment_then_the_file(calls_project, monkeypatch):
    calls_project.write("goalrun.yaml", "batch: 2\nseed: 5")
    calls_project.ok("cycle")
    calls_project.ok("cycle", "--batch", 3)
    assert [(it["size"], it["seed"]) for it in calls_project.events("CycleBegan")] == [
        (2, 5),
        (3, 5),
    ]
    calls_project.write("goalrun.yaml", "modle: x")
    assert (
        "goalrun.yaml:1: `modle` is not a setting. The nearest is `model`"
        in calls_project.error(2, "cycle")
    )
    calls_project.write("goalrun.yaml", "")
    monkeypatch.setenv("GOALRUN_SANDBOX", "none")
    assert "docker or bubblewrap" in calls_project.error(2, "cycle")


def test_the_vault_must_be_a_private_folder_of_its_own(project, monkeypatch):
    assert project.vault.stat().st_mode & 0o777 == 0o700
    monkeypatch.setenv("GOALRUN_VAULT", str(project.root / "vault"))
    assert "inside the campaign" in project.error(2, "start")
    monkeypatch.setenv("GOALRUN_VAULT", str(project.base))
    assert "holds other files" in project.error(2, "start")


def test_a_strict_umask_and_odd_paths_do_not_stop_a_sandbox(
    sandbox, new_project, monkeypatch, tmp_path
):
    monkeypatch.setenv("GOALRUN_VAULT", str(tmp_path / "my vault, 'é':1"))
    before = os.umask(0o077)
    try:
        project = new_project("it's a folder: 100%").with_files_task()
        project.ok("start")
        assert project.attempt(files_solution("x * x"))["status"] == "kept"
    finally:
        os.umask(before)
    assert (project.root / ".goalrun/results.duckdb").exists()


def test_light_commands_import_no_heavy_library(project):
    project.ok("start")
    script = (
        "import sys; from goalrun.cli.main import run; run(['--version']); run(['status']); "
        "run(['check']); print({'mlflow', 'urllib3', 'docker', 'duckdb', 'numpy'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project.root, text=True)
    assert printed.startswith(f"goalrun {__version__}") and printed.endswith("set()\n")
