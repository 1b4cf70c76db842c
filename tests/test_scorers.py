"""Scorers and repositories as they already are."""

import subprocess

import pytest
from goalrun.scoring.score_line import BadScoreLineError, parse_score_line
from support.agents import agent
from support.project import files_solution


@pytest.mark.parametrize(
    ("printed", "metric", "expected"),
    [
        ("loading\n0.75\n\n", None, 0.75),
        ("epochs: 3\nseconds: 9\n-1e-3", None, -0.001),
        ("Running 12 cases\r\nAccuracy: 93.5%\r\nDone\r\n", None, 0.935),
        ("\ufeffscore=4", None, 4),
        ("Model: resnet18\nTime: 3.2s\nTests: 5 run\naccuracy: 0.91", None, 0.91),
        ("E  assert '9 passed'\n=== 1 failed, 3 passed in 0.12s ===", None, 3),
        ("val_loss:     1.234\nseconds: 300.1\n", "val_loss", 1.234),
        ("\x1b[32mMacro F1: .5\x1b[0m\nMacro F1: 0.50", "macro-f1", 0.5),
        ("passed: 3\nscore: 0.3", "accuracy", 0.3),
        ("rows: 10\nMETRIC total_ms=15200\n", None, 15200),
        ("ms: 1\nMETRIC ms=2\nMETRIC kb=3", "ms", 2),
        ('note\n{"accuracy": 0.5, "name": "x"}', None, 0.5),
        ('note\n{\n  "composite": 0.25,\n  "categories": {}\n}\n', None, 0.25),
        ('loss: 9\n{"composite": 1}\n0.5', None, 1),
    ],
)
def test_a_score_is_read_as_scorers_print_it(printed, metric, expected):
    assert parse_score_line(printed.encode(), metric).composite == expected


@pytest.mark.parametrize(
    ("printed", "metric", "why"),
    [
        ("a: 1\nb: 2", None, "`metric:`"),
        ("loss: 1", "accuracy", "none that is called accuracy"),
        ("loss: 2\nloss: 1", "loss", "several values"),
        ("900 passed\n=== 1 error in 0.1s ===", None, "several counts"),
        ("loss: nan", None, "NaN"),
        ("score: 0,5", None, "a plain number"),
        ("Score: 8/10\nseed: 42", None, "a plain number"),
        ("Accuracy: 0.93 (93/100)\nseed: 42", None, "`metric:`"),
        ("0.5\nDone", None, "no score line"),
        ("VOID: the eval was touched\nscore: 1", None, "said VOID"),
        ('{"composite": 1}\nVOID', None, "said VOID"),
    ],
)
def test_a_score_that_is_in_doubt_is_no_score(printed, metric, why):
    with pytest.raises(BadScoreLineError, match=why):
        parse_score_line(printed.encode(), metric)


def test_only_metric_lines_reach_the_proposer():
    assert parse_score_line(b"expected: 42\nMETRIC score=1\nMETRIC kb=3").feedback == "kb 3"
    assert parse_score_line(b"expected: 42\nscore: 1").feedback is None


def test_a_shell_solution_and_a_scorer_with_no_run_bit(sandbox, new_project):
    project = new_project()
    project.solution = "solution/main.sh"
    project.edit("echo 'val_loss: 3' > out/result")
    project.write("harness/score.sh", "echo checking; cat out/result")
    project.goal("## Objective\n\nMinimize `val_loss`.", run="sh solution/main.sh").ok("start")
    assert project.attempt("printf 'seconds: 9\\nval_loss: 2' > out/result")["status"] == "kept"
    assert project.attempt("echo 'errors: 1' > out/result")["status"] == "failed"
    assert "said VOID" in project.attempt("echo VOID > out/result")["reason"]


def test_a_later_trial_cannot_be_read_by_another_name(new_project):
    project = new_project()
    project.solution = "solution/main.sh"
    project.edit("echo 'speed: 3' > out/result")
    project.goal(run="sh solution/main.sh", score="cat out/result").ok("start")
    assert project.attempt("echo 'errors: 70' > out/result")["status"] == "failed"
    assert project.attempt("echo 'speed: 70' > out/result")["status"] == "kept"


def test_a_harness_that_looks_for_the_solution_is_told_both_ways(project):
    project.write("harness/score.py", "open('solution/main.py')")
    for refusal in (project.error(2, "start"), project.goal(run=None).error(2, "start")):
        assert "`stand_in: true`" in refusal and "`wall: false`" in refusal


def git(project, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *words]
    return subprocess.run(
        command, cwd=project.root, check=True, capture_output=True, text=True
    ).stdout


def test_what_git_ignores_is_no_part_of_the_solution_and_is_never_touched(project):
    git(project, "init")
    project.write(".gitignore", "build/\n*.env\n*.gen")
    project.write("solution/tracked.gen", "kept, since it is tracked")
    git(project, "add", "--force", ".")
    git(project, "commit", "-m", "Mine")
    project.write("solution/build/big.o", "built")
    (project.root / "solution/build/link").symlink_to("/nowhere")
    project.write("solution/conf/my.env", "private")
    project.write("README.md", "an untracked file")
    sees = "assert sorted(os.listdir('solution')) == ['main.py', 'tracked.gen']"
    project.edit(files_solution(before=sees))  # a dirty tree
    project.ok("start")
    project.write("solution/build/big.o", "built again")
    assert project.ok("cycle")["status"] is None
    writes = "solve(); sh('mkdir solution/conf; cd solution/conf; echo x | tee my.env new.txt')"
    assert project.ok("cycle", *agent(writes))["status"] == "kept"
    assert (project.read("solution/conf/my.env"), project.read("solution/conf/new.txt")) == (
        "private",
        "x\n",
    )
    assert project.read("solution/build/big.o") == "built again"
    assert project.ok("cycle")["status"] is None
    assert (
        "only a person"
        in project.ok("cycle", "--agent", "echo '!*.env' > solution/.gitignore")["reason"]
    )
    assert git(project, "log", "--format=%s") == "Mine\n" and not git(project, "diff", "--cached")


def test_a_solution_that_is_all_ignored_is_still_the_solution(project):
    git(project, "init")
    project.write(".gitignore", "*")
    project.ok("start")
    assert project.attempt(files_solution("x * x"))["status"] == "kept"


def test_a_requirements_file_is_enough_and_is_frozen(sandbox, project):
    project.edit(files_solution("roman.toRoman(x) and x * x", "import roman"))
    assert "No module named 'roman'" in project.error(1, "score")
    project.write(
        "more/base.txt", "roman>=4 \\\n    --hash=sha256:00  # pinned\n-r ../requirements.txt"
    )
    (project.root / "requirements.txt").write_bytes(
        "\ufeff# Mine\r\n-e .\r\n-r more/base.txt\r\n".encode()
    )
    assert project.ok("start")["best"]["composite"] == 1
    assert "Installing" not in project.goalrun("score").err
    project.write("requirements.txt", "roman\n")
    assert "requirements.txt was changed" in project.error(3, "score")
    project.write("requirements.txt", "roman\ngit+https://localhost/x.git")
    assert "requirements.txt:2" in project.error(2, "check")
