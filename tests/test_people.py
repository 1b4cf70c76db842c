"""A person in the loop: directives, approvals and the branch of kept versions."""

import os
import pty
import subprocess
import sys

import pytest
from support.graded import graded
from support.model_server import fails, says
from support.project import calls_solution, files_solution

BETTER = files_solution("x * x")


def question_of(project, *words):
    reply = project.goalrun(*words, "--json")
    assert reply.code == 4, reply.err
    return reply.json["awaiting"]


def test_a_directive_leads_one_cycle_and_is_archived(calls_project, server):
    project, words = calls_project, ("cycle", "--model", "m", "--memory", "none")
    project.write("goalrun.yaml", "outage_seconds: 0")
    (project.root / "HUMAN_DIRECTIVE.md").write_bytes("\ufeffTry cubes.\r\n".encode())
    project.ok("steer", "And be brief.")
    project.ok("start")
    assert "Try cubes.\n\nAnd be brief." in project.ok("brief")["brief"]
    server.script = [
        fails(503),
        *(says(f"```python\n{calls_solution(it)}```") for it in ("x**3", "x**2")),
    ]
    project.error(5, *words)
    project.ok(*words)
    project.ok(*words)
    assert ["Try cubes" in it for it in server.prompts] == [True, True, False]
    assert not (project.root / "HUMAN_DIRECTIVE.md").exists()
    (archived,) = (project.root / ".goalrun/directives").iterdir()
    assert "And be brief" in archived.read_text() and "Try cubes" in project.read("LOG.md")


def test_a_directive_that_cannot_be_read_is_left_where_it_is(project):
    assert "8 KiB" in project.error(2, "steer", "x" * 9000)
    assert "Say what" in project.error(2, "steer", " ")
    project.ok("start")
    project.edit(BETTER)
    (path := project.root / "HUMAN_DIRECTIVE.md").write_bytes("Café".encode("cp1252"))
    assert "UTF-8" in project.error(2, "cycle")
    assert path.exists()


def test_a_model_may_be_blocked_and_is_asked_afresh(calls_project, server):
    edit = f"Wait: I see it now.\n```python\n{calls_solution('x * x')}```"
    server.script = [says("**Blocked:** the spec is missing"), says(edit)]
    words = ("cycle", "--model", "m", "--memory", "none")
    assert calls_project.ok(*words)["reason"] == "the spec is missing"
    assert calls_project.ok(*words)["status"] == "kept"
    assert calls_project.sql("SELECT tokens FROM cycles WHERE cycle = 1") == [(240,)]


def test_a_keep_waits_for_the_hash_of_what_was_shown(project):
    project.ok("start")
    assert "Nothing is waiting" in project.error(2, "approve", "0" * 16)
    project.edit(BETTER)
    asked = question_of(project, "cycle", "--confirm", "-m", "Square \x1b[2J it")
    assert all(
        it in asked["text"] for it in ("Before: 0.25", "After:  1", "+squares = {name: x * x")
    )
    assert "\x1b" not in asked["text"]
    status = project.ok("status")
    assert (status["phase"], status["awaiting"], status["best_trial"]) == (
        "awaiting approval",
        asked,
        0,
    )
    # Neither dropping the flag nor editing again gets round the question, or changes its subject.
    project.edit(unseen := files_solution("x * x", after="unseen = 1"))
    assert question_of(project, "cycle") == question_of(project, "run", "--cycles", 5) == asked
    for words in ([], ["0" * 16], [asked["hash"][:3]]):
        assert asked["hash"] in project.error(2, "approve", *words)
    assert project.ok("approve", asked["hash"])["status"] == "kept"
    assert project.read(project.solution) == unseen
    project.ok("restore", 1)
    assert project.read(project.solution) == BETTER


def test_a_rejected_keep_is_rolled_back_and_its_hash_is_spent(project):
    project.goal(confirm=["keep"]).ok("start")
    assert project.attempt(files_solution("0"))["status"] == "discarded"  # nothing to ask about
    project.edit(BETTER)
    first = question_of(project, "cycle")
    reply = project.ok("reject", first["hash"], "-m", "Too clever")
    assert (reply["status"], reply["reason"]) == ("rejected", "a person turned it down: Too clever")
    assert project.read(project.solution) == files_solution()
    project.edit(BETTER)
    assert question_of(project, "cycle")["hash"] != first["hash"]
    assert "not the hash" in project.error(2, "approve", first["hash"])


def test_a_search_asks_once_a_cycle(calls_project):
    asked = question_of(calls_project, "run", "--cycles", 9, "--confirm")
    cycles = calls_project.ok("status")["cycles"]
    calls_project.ok("reject", asked["hash"])
    status = calls_project.ok("status")
    assert (status["cycles"], status["awaiting"]) == (cycles + 1, None)


def test_an_approved_eval_must_be_the_one_that_is_frozen(project):
    project.goal(confirm=["eval"])
    first = question_of(project, "start")
    assert "case-oak" in first["text"]
    project.ok("reject", first["hash"])
    assert question_of(project, "start") == first
    project.ok("approve", first["hash"])
    project.write("eval/dev/more.txt", "added afterwards")
    project.ok("approve", question_of(project, "start")["hash"])
    assert project.ok("start")["started"]


@pytest.mark.parametrize(("typed", "code", "best"), [("y", 0, 1), ("no", 0, 0), ("", 4, 0)])
def test_at_a_terminal_it_asks_there_and_then(project, typed, code, best):
    project.ok("start")
    project.edit(BETTER)
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")  # typed ahead, so it must not count
    command = [sys.executable, "-m", "goalrun", "cycle", "--confirm"]
    running = subprocess.Popen(
        command, cwd=project.root, stdin=theirs, stdout=theirs, stderr=theirs
    )
    shown = b""
    while b"[l]ater" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, f"{typed}\n".encode())
    assert running.wait(60) == code
    os.close(ours)
    os.close(theirs)
    assert project.ok("status")["best_trial"] == best


def git(project, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *words]
    return subprocess.run(
        command, cwd=project.base, check=True, capture_output=True, text=True
    ).stdout


def test_kept_versions_are_commits_and_nothing_else_is_touched(project):
    git(project, "init", "--initial-branch", "main")
    git(project, "add", "campaign")
    git(project, "commit", "-m", "Mine")
    project.write("staged.txt", "staged")
    git(project, "add", "campaign/staged.txt")
    project.write("goalrun.yaml", "branch: kept")
    project.ok("start")
    project.attempt(files_solution("0"), "-m", "Worse")
    project.write('solution/odd "é".txt', "odd")
    project.attempt(BETTER, "-m", "Better\n\ndone")
    project.ok("start")
    assert git(project, "log", "--format=%s", "kept").splitlines() == [
        "Cycle 2: Better done",
        "Cycle 0: The campaign started.",
        "Mine",
    ]
    assert git(project, "show", "kept:campaign/solution/main.py") == BETTER
    assert git(project, "show", 'kept:campaign/solution/odd "é".txt') == "odd"
    assert git(project, "log", "--format=%s") == "Mine\n"
    assert git(project, "diff", "--cached", "--name-only") == "campaign/staged.txt\n"
    git(project, "branch", "theirs")
    for name, why in (
        ("main", "checked out"),
        ("theirs", "someone else's"),
        ("a..b", "not a name"),
    ):
        project.write("goalrun.yaml", f"branch: {name}")
        reply = project.goalrun("start")
        assert reply.code == 0 and why in reply.err
    assert git(project, "rev-parse", "theirs") == git(project, "rev-parse", "main")


def test_a_directive_that_was_declined_is_used_up(calls_project, server):
    server.script = [says("Blocked: I cannot")]
    calls_project.ok("steer", "Do the impossible")
    calls_project.ok("cycle", "--model", "m")
    assert "impossible" in server.prompts[0]
    assert "impossible" not in calls_project.ok("brief")["brief"]


@pytest.mark.parametrize(("priorities", "status"), [(["even", "odd"], "discarded"), (None, "kept")])
def test_a_simpler_tie_must_not_cost_the_category_in_turn(new_project, priorities, status):
    project = graded(new_project(), splits=(), priorities=priorities)
    project.edit(calls_solution("x * x + 0 if x == 4 else 0"))
    project.ok("start")
    assert project.attempt(calls_solution("9"))["status"] == status
