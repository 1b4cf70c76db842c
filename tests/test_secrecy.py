"""A marker in the answers, the probe and the holdout reaches nothing outside the vault."""

from goalrun.records.tracking import wait_for_exporters
from support.graded import HOLDOUT, PROBE, graded
from support.model_server import says
from support.project import MARKER, calls_solution

CHATTY_SCORER = """
    import json, sys
    from pathlib import Path

    def score(solution):
        numbers = json.loads(Path("eval/dev/numbers.json").read_text())
        answers = json.loads(Path("answers/squares.json").read_text())
        print(answers); print(answers, file=sys.stderr)
        cases = {name: float(solution.square(x, name) == x * x) for name, x in numbers.items()}
        assert sum(cases.values()) != 13, answers
        hidden = [name for name in numbers if "dev" not in name][:1]
        composite = sum(cases.values()) / len(cases)
        return {"categories": dict.fromkeys(["all", *hidden], composite), "composite": composite,
                "cases": cases, "feedback": str(list(numbers)[:2])}
"""


def chatty(right, crashes=False):
    body = f"print(name) or print(name, file=sys.stderr) or (x * x if x % 100 < {right + 3} else 0)"
    body = f"({body}) if {not crashes} or 'dev' in name else {{}}[name]"
    return calls_solution(body, "import sys").replace("square(x)", "square(x, name)")


def test_the_marker_is_in_no_prompt_brief_log_report_or_mlflow_file(
    sandbox, new_project, server, monkeypatch
):
    monkeypatch.setenv("GOALRUN_MLFLOW", "true")
    project = graded(
        new_project(),
        "Bar: holdout >= 0.9\n\n## Anti-goals\n\n- No eval identifiers in source.",
        (),
    )
    project.write("harness/grade.py", CHATTY_SCORER)
    for split, numbers in (("probe", PROBE), ("holdout", HOLDOUT)):
        project.seal(split, {f"{MARKER}-{x}": x for x in numbers.values()})
    project.edit(chatty(4))
    edits = [chatty(13), chatty(20, crashes=True), chatty(40)]
    server.script = [
        it for edit in edits for it in (says(f"```python\n{edit}```"), says("Lesson: on"))
    ]
    cycle = ("cycle", "--model", "scripted", "--search", "local", "--no-tuning")
    commands = [
        ("start",),
        cycle,
        ("brief",),
        cycle,
        ("accept",),
        ("brief",),
        cycle,
        ("accept",),
        ("status",),
        ("certify",),
        ("traces", "--out", "traces.jsonl"),
    ]
    commands += [("sql", f"FROM {table}") for table in ("trials", "cycles", "holdout")]
    replies = [project.goalrun(*command) for command in commands]
    assert project.sql("SELECT status FROM trials")[1:] == [("failed",), ("kept",), ("kept",)]
    assert project.ok("status")["stopped"] == "bar"

    wait_for_exporters(project.root / ".goalrun")
    assert b"holdout/composite" in (project.root / ".goalrun/mlflow.db").read_bytes()
    told = "".join([*server.prompts, *(reply.out + reply.err for reply in replies)]).encode()
    stored = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    assert b"dev-3" in told and any(
        b"dev-3" in it for path, it in stored.items() if path.name == "log.txt"
    )
    assert MARKER.encode() not in told
    assert [path for path, data in stored.items() if MARKER.encode() in data] == []
    for log in ("scorer.log", "hidden.log"):  # the control: it was there to be leaked
        assert MARKER in next(project.vault.rglob(log)).read_text()


def test_no_path_or_variable_tells_a_solution_its_split(sandbox, new_project):
    project = graded(
        new_project(), "Scoring must be deterministic.", scorer_only=["eval/dev/numbers.json"]
    )
    look = """
        import os, re, socket
        mounts = [line.split()[3:5] for line in open("/proc/self/mountinfo") if "/eval/dev" in line]
        print("sees", sorted(os.environ.items()), os.getcwd(), socket.gethostname(), mounts,
              os.listdir("."), os.listdir("eval/dev"))
    """
    project.ok("start")
    project.attempt(calls_solution("x * x", look))
    project.goalrun("accept")
    hidden = next(project.vault.rglob("hidden.log")).read_text().splitlines()
    seen = [line for line in hidden if line.startswith("sees")]
    assert seen == [project.events("Scored")[0]["log"]] * 2


def test_a_solution_sees_no_git_history_log_or_state(sandbox, project):
    project.write(".git/old-answers", MARKER)
    project.write("solution/.git/old-answers", MARKER)
    project.ok("start")
    project.attempt(
        "import os; print(sorted(os.path.join(at, it) for at, _, its in os.walk('.') for it in its))"
    )
    assert project.events("Failed")[0]["log"] == "['./eval/dev/numbers.json', './solution/main.py']"
