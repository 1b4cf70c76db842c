"""`init` on work that already exists."""

import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

import goalrun
import pytest
from support.agents import agent, reports
from support.project import MARKER


def files_of(project):
    return {it: it.read_bytes() for it in project.root.rglob("*") if it.is_file()}


@pytest.fixture
def repository(new_project):
    project = new_project()
    project.solution = "src/texts/slugs.py"
    project.write("src/texts/__init__.py", "from texts.slugs import slug")
    project.write("src/texts/errors.py", "class EmptyError(ValueError): pass")
    project.edit("""
        from .errors import EmptyError
        def slug(text):
            if not text:
                raise EmptyError("no text")
            return text.lower()
    """)
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef word(): return 'A'")
    project.write(
        "tests/test_slugs.py",
        f"""
        import pytest
        from texts import slug
        from texts.errors import EmptyError

        def test_lower(word):
            assert slug(word) == "a"

        def test_empty():
            with pytest.raises(EmptyError, match="no text"):
                slug("")

        @pytest.mark.parametrize(("text", "expected"), [("a b", "a-b"), ("s3cr3t marker", {MARKER!r})])
        def test_spaces(text, expected):
            assert slug(text) == expected
    """,
    )
    project.write("Makefile", "mine:")
    project.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--cov'")
    return project


def test_a_repository_with_tests_reaches_a_kept_cycle(sandbox, repository):
    before = files_of(repository)
    assert repository.ok("init")["problems"] == []
    assert before.items() <= files_of(repository).items()
    first = repository.ok("cycle")
    assert first["best"]["composite"] == 0.5 and "test_spaces #2: AssertionError" in first["brief"]
    repository.ok("cycle", *agent("report(sh('grep -r s3cr3t . ; ls -A'))"))
    assert MARKER not in first["brief"] + reports(repository)[0] + repository.read("LOG.md")
    mended = repository.read(repository.solution).replace("lower()", "lower().replace(' ', '-')")
    assert "cannot be imported" in repository.attempt("import nothing_at_all")["reason"]
    assert repository.attempt(mended)["score"]["composite"] == 1
    assert "already has goal.md" in repository.error(2, "init")
    repository.write("tests/test_more.py", "")
    assert "tests/test_more.py was added" in repository.error(3, "cycle")


def test_a_skipped_file_is_no_pass_and_a_fixture_that_cannot_cross_is_named(repository):
    repository.write(
        "tests/test_more.py",
        "import pytest\npytest.importorskip('absent')\ndef test_a(capsys): pass",
    )
    assert "use capsys" in "".join(repository.ok("init")["notes"])
    assert repository.ok("score")["composite"] == 2 / 5


def test_tests_that_need_objects_say_so_and_run_without_the_wall(repository):
    repository.write("src/texts/stack.py", "class Stack(list): pass")
    repository.write(
        "tests/test_stack.py", "from texts.stack import Stack\ndef test_new(): assert not Stack()"
    )
    repository.ok("init")
    assert "class Stack" in repository.error(2, "cycle")
    repository.write(
        "goal.md", repository.read("goal.md").replace("---\n", "---\nwall: false\n", 1)
    )
    assert repository.ok("cycle")["best"] == {
        "categories": {},
        "composite": 0.6,
        "failingCount": 2,
        "wall": False,
    }


def test_a_scorer_of_ones_own_in_another_language(new_project):
    project = new_project()
    project.write("tool/main.sh", "echo 4")
    project.write("bench.sh", "echo time: $(sh tool/main.sh)")
    words = ("init", "--solution", "tool", "--score", "sh bench.sh", "--minimise")
    assert "--no-wall" in project.error(2, *words)
    assert not (project.root / "goal.md").exists()
    project.ok(*words, "--no-wall")
    project.ok("start")
    project.write("tool/main.sh", "echo 3")
    assert project.ok("cycle")["status"] == "kept"


def test_tests_of_changes_in_place_judge_as_pytest_does(new_project):
    project = new_project()
    project.solution = "lists.py"
    project.edit("def order(x): raise NotImplementedError\ndef top(x): raise NotImplementedError")
    project.write(
        "test_lists.py",
        """
        from lists import *
        def test_order(): order(x := [2, 1]); assert x == [1, 2]
        def test_top(): assert top(x := [3, 1]) == 3 and x == [3, 1]
    """,
    )
    project.ok("init")
    assert project.ok("start")["best"]["composite"] == 0
    order = "def order(x): x.sort()\n"
    assert project.attempt(order + "def top(x): return x.pop(0)")["score"]["composite"] == 0.5
    assert project.attempt(order + "def top(x): return max(x)")["score"]["composite"] == 1


def test_make_test_is_scored_by_its_count(new_project):
    project = new_project()
    project.write("src/count", "3")
    project.write(
        "tests/run.sh", 'n=$(cat src/count); echo "$n passed, $((4 - n)) failed"; [ $n = 4 ]'
    )
    project.write("Makefile", "test:\n\tsh tests/run.sh")
    project.ok("init", "--score", "make test", "--no-wall")
    assert project.ok("start")["best"]["failingCount"] == 1
    project.write("src/count", "4")
    assert project.ok("cycle")["best"]["composite"] == 4


def test_no_answer_passes_for_an_input_and_no_crash_for_an_answer(new_project):
    project = new_project()
    project.solution = "main.py"
    project.edit("raise SystemExit(1)")
    for name in ("data.txt", "result.txt", "old.ans"):
        for case in "abc":
            project.write(f"cases/{case}/{name}", "")
    words = ("init", "--cases", "cases", "--answers", "result.txt")
    assert "named like an answer" in project.error(2, *words)
    for case in "abc":
        (project.root / f"cases/{case}/old.ans").unlink()
    assert "and 1 are sealed" in project.ok(*words)["notes"][0]
    assert project.ok("start")["best"]["composite"] == 0
    assert project.attempt("pass")["best"]["composite"] == 1


def test_a_table_of_cases_as_a_spreadsheet_saves_it(new_project):
    project = new_project()
    project.write("main.py", "import json; print(*json.loads(input()))")
    project.write("cases.csv", "\ufeffx , Expected,\r\n1,x,\r\n2,x,\r\n")
    project.ok("init", "--cases", "cases.csv", "--answers", "expected")
    assert project.ok("start")["best"]["composite"] == 1


LAYOUTS = {
    "flat": ("{n}.in", "{n}.out", "*.out"),
    "words": ("input_{n}.txt", "expected_{n}.txt", "expected*"),
    "parted": ("inputs/{n}.txt", "gold/{n}.txt", "gold/"),
    "folders": ("case {n}/input.txt", "case {n}/expected.txt", "expected.txt"),
    "records": ("{n}.json", None, "square"),
    "rows": (None, None, "square"),
}


def with_cases(project, layout):
    given, expected, pattern = LAYOUTS[layout]
    project.solution = "main.py"
    project.edit("import re, sys\nx = int(re.search(r'\\d+', sys.stdin.read())[0])\nprint(x + x)")
    for n in range(101, 111) if given else ():
        record = json.dumps({"x": n, "square": n * n})
        project.write(f"cases/{given.format(n=n)}", f"{n}\n" if expected else record)
        if expected:
            project.write(f"cases/{expected.format(n=n)}", f"{n * n} \r\n")
    if not given:
        project.write(
            "cases.csv", "\ufeffx,square\r\n" + "".join(f"{n},{n * n}\r\n" for n in range(101, 111))
        )
    return ("--cases", "cases" if given else "cases.csv"), ("--answers", pattern)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cases_are_split_and_no_answer_reaches_the_solution(new_project, layout):
    project = new_project()
    cases, answers = with_cases(project, layout)
    assert "--answers" in project.error(2, "init", *cases)
    assert any("still in" in it for it in project.ok("init", *cases, *answers)["notes"])
    shown = [it.read_text() for it in (project.root / "eval/dev").rglob("*") if it.is_file()]
    assert len(shown) == 7 and not any(str(n * n) in it for it in shown for n in range(101, 111))
    assert project.ok("start")["best"]["composite"] == 0
    assert (
        project.attempt(project.read("main.py").replace("x + x", "x * x"))["best"]["composite"] == 1
    )
    project.goalrun("accept")
    assert project.sql("SELECT composite, cases FROM holdout") == [(1, 3)]


def test_at_a_terminal_it_asks_for_the_answers_and_warns_of_history(new_project):
    project = new_project()
    cases, _ = with_cases(project, "flat")
    subprocess.run(
        "git init; git add .; git -c user.name=T -c user.email=t@localhost commit -m x",
        shell=True,
        cwd=project.root,
        check=True,
    )
    ours, theirs = pty.openpty()
    os.write(ours, b"*.out\n")
    command = [sys.executable, "-m", "goalrun", "init", *cases]
    done = subprocess.run(
        command, cwd=project.root, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True
    )
    assert b"Which hold the answers?" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert "git's history" in done.stdout and not list(project.root.glob("eval/dev/*/*.out"))


def test_cases_that_do_not_pair_up_or_lie_in_the_solution_write_nothing(new_project):
    project = new_project()
    cases, answers = with_cases(project, "flat")
    before = files_of(project)
    assert "No file" in project.error(2, "init", *cases, "--answers", "*.ans")
    assert "overlaps" in project.error(2, "init", *cases, *answers, "--solution", "cases")
    assert files_of(project) == before
    project.write("cases/README.md", "notes")
    assert "readme lacks" in project.error(2, "init", *cases, *answers)


def test_an_existing_harness_and_its_labels_are_hidden(project):
    (project.root / "goal.md").unlink()
    project.write("eval/dev/labels/a.txt", MARKER)
    words = ("init", "--run", "python3 solution/main.py", "--score", "python3 harness/score.py")
    assert "Say which hold the answers" in project.error(2, *words)
    project.ok(*words, "--answers", "labels")
    assert project.ok("check")["scorer_only"] == ["eval/dev/labels", "harness"]
    assert project.ok("start")["best"]["composite"] == 0.25


def test_a_brief_is_the_starting_point_and_its_doubts_are_listed(repository):
    brief = (
        "# Goal\nBetter slugs.\n\n## Codebase\n- 2 modules\n\n## Success Criteria\n- Score > 80%\n"
    )
    repository.write("PROJECT_BRIEF.md", brief)
    assert repository.ok("init")["problems"] == []
    checked = repository.ok("check")
    assert (checked["bar"]["composite"], checked["saturation_cycles"]) == (0.8, 20)
    for made in ("goal.md", "harness/score_tests.py"):
        (repository.root / made).unlink()
    repository.write("program.md", brief + "- About 0.9 would be nice\n\n## Budget\n- 3 GPU-days")
    (problem,) = repository.ok("init", "--from", "program.md")["problems"]
    assert "About 0.9" in problem and "GPU-days" in problem


PROGRAM = "# EVOLVE-BLOCK-START\ndef guess(seed=0):\n    return {}\n# EVOLVE-BLOCK-END\n"
EVALUATOR = f"""
    import importlib.util
    from openevolve.evaluation_result import EvaluationResult
    from truth import TARGET  # {MARKER}

    def evaluate_stage1(path):
        return {{"combined_score": float(guess_of(path) > 0)}}

    def evaluate_stage2(path):
        try:
            guess = guess_of(path)
            if guess > 100:
                return {{"combined_score": 0.0}}
            metrics = {{"combined_score": -abs(guess - TARGET) - 1, "guess": guess}}
            return EvaluationResult(metrics, {{"hint": "aim higher"}})
        except Exception:
            return {{"combined_score": -0.5}}

    def guess_of(path):
        spec = importlib.util.spec_from_file_location("program", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.guess()
"""
CONFIG = """
    max_iterations: 30
    llm: {primary_model: small, secondary_model: large, secondary_model_weight: 0.25,
      api_key: s3cr3t-key, top_p: 1}
    prompt: {system_message: "Guess the number. Stop after 3 tries; the bar is 7."}
    database: {num_islands: 3}
    evaluator: {timeout: 20, cascade_thresholds: [0.5]}
"""


def imported(new_project, files, *words):
    task, project = new_project("task"), new_project()
    for name, text in files.items():
        task.write(name, text)
    project.made = project.ok("init", "--from", task.root, *words)
    project.solution = project.ok("check")["solution"]
    assert all(
        project.read(f"harness/task/{it}") == task.read(it) for it in files if it.endswith(".py")
    )
    return project


def test_an_openevolve_task(sandbox, new_project):
    files = {
        "initial_program.py": PROGRAM.format(1),
        "evaluator.py": EVALUATOR,
        "truth.py": "TARGET = 7",
    }
    project = imported(new_project, files | {"config.yaml": CONFIG})
    assert (
        project.made["notes"][-1]
        == "Not carried over: llm.api_key, llm.top_p, database.num_islands."
    )
    assert not any(b"s3cr3t-key" in it for it in files_of(project).values())
    assert '{"name": "large", "weight": 0.25}' in project.read("goalrun.yaml")
    checked = project.ok("check")
    assert (
        checked["budget"]["cycles"],
        checked["limits"]["seconds"],
        checked["bar"]["composite"],
    ) == (30, 20, None)
    assert "Guess the number" in project.read("spec.md")
    assert project.ok("start")["best"]["composite"] == -7
    assert "hint: aim higher" in project.ok("brief")["brief"]
    for guess, status, reason in (
        ("-1", "rejected", "stage 1 gave it 0"),
        ("1000", "failed", "exactly 0"),  # the evaluator's value for an invalid guess
        ("__import__('truth').TARGET", "rejected", "No module named 'truth'"),
    ):
        reply = project.attempt(PROGRAM.format(guess))
        assert reply["status"] == status and reason in reply["reason"], reply
    assert project.attempt(PROGRAM.format(6))["best"]["composite"] == -2


def test_thresholds_that_the_baseline_misses_do_not_block_gains(new_project):
    files = {
        "initial_program.py": PROGRAM.format(-5),
        "evaluator.py": EVALUATOR,
        "truth.py": "TARGET = 7",
    }
    project = imported(new_project, files)
    project.ok("start")
    assert project.attempt(PROGRAM.format(-4))["status"] == "kept"


def test_an_evaluator_that_swallows_a_crash_gives_no_score(new_project):
    files = {
        "initial_program.py": PROGRAM.format(1),
        "evaluator.py": EVALUATOR.replace("-0.5", "-1 / 4"),
        "truth.py": "TARGET = 7",
    }
    files["evaluator.py"] = (
        files["evaluator.py"]
        .replace("evaluate_stage1", "unused")
        .replace("evaluate_stage2", "evaluate")
    )
    project = imported(new_project, files)
    project.ok("start")
    reply = project.attempt(PROGRAM.format("1 / 0"))
    assert reply["status"] == "failed" and "ZeroDivisionError" in reply["reason"]


def test_a_named_failure_value_keys_and_a_helper_package(new_project):
    evaluator = EVALUATOR.replace('{"combined_score": -0.5}', "dict(combined_score=FAILED)")
    files = {
        "initial_program.py": "import tools\n" + textwrap.dedent(PROGRAM.format(1)),
        "evaluator.py": "FAILED = -0.25\n" + textwrap.dedent(evaluator),
        "truth.py": "TARGET = 7",
        "tools/__init__.py": "",
        ".env.local": "KEY=s3cr3t-key",
        "conf/llm.yaml": "api_key: s3cr3t-key",
        "conf/open.yaml": "api_key: ${KEY}",
    }
    project = imported(new_project, files)
    assert not any(b"s3cr3t-key" in it for it in files_of(project).values())
    assert ".env.local" in project.made["notes"][0] and project.read("harness/task/conf/open.yaml")
    assert project.ok("check")["failure_scores"] == [-0.25, 0]
    assert project.ok("start")["best"]["composite"] == -7


SHINKA = f"""
    import argparse
    from shinka.core import run_shinka_eval

    parser = argparse.ArgumentParser()
    for name in ("--program_path", "--results_dir", "--cap"):
        parser.add_argument(name)
    given = parser.parse_args()
    run_shinka_eval(
        given.program_path, given.results_dir, "guess", 2,
        validate_fn=lambda it: (it < int(given.cap), "over the cap"),
        aggregate_metrics_fn=lambda found: {{
            "combined_score": sum(found), "public": {{"first": found[0]}}, "private": {{"key": {MARKER!r}}},
        }},
    )
"""


def test_a_shinka_task(new_project):
    files = {
        "initial.py": "from scale import UNIT\n" + PROGRAM.format("seed * UNIT"),
        "scale.py": "UNIT = 1",
        "evaluate.py": SHINKA,
        "run_evo.py": "search_task_sys_msg = 'Count high.'\n"
        "Config(task_sys_msg=search_task_sys_msg, num_generations=9)",
        "shinka.yaml": "job_config: {time: '00:01:30', extra_cmd_args: {cap: 10}}\n"
        "db_config: {archive_size: 4}",
    }
    project = imported(new_project, files)
    checked = project.ok("check")
    assert (project.read("spec.md"), checked["budget"]["cycles"], checked["limits"]["seconds"]) == (
        "Count high.\n",
        9,
        90,
    )
    assert project.ok("score") == {"categories": {}, "composite": 3, "feedback": "first: 1"}
    project.ok("start")
    start = project.read(project.solution)
    assert "over the cap" in project.attempt(start.replace("seed * UNIT", "99"))["reason"]
    assert "outside the EVOLVE-BLOCK" in project.attempt(start + "UNIT = 2")["reason"]
    assert project.attempt(start.replace("seed * UNIT", "9"))["status"] == "kept"
    assert MARKER not in project.journal.read_text()


def test_a_task_in_another_language_needs_an_explicit_word(new_project):
    task, project = new_project("task"), new_project()
    task.write("initial_program.sh", "echo 2")
    task.write(
        "evaluator.py",
        "import subprocess\ndef evaluate(path):\n"
        "    return {'a': 1, 'b': int(subprocess.check_output(['sh', path]))}",
    )
    assert "--no-wall" in project.error(2, "init", "--from", task.root)
    assert not files_of(project)
    project.ok("init", "--from", task.root, "--no-wall")
    assert project.ok("start")["best"] == {"categories": {}, "composite": 1.5, "wall": False}


def test_a_case_is_right_only_to_its_last_digit(tmp_path):
    answer = "3.605551275463989293119221267470495946251"
    (tmp_path / "out").mkdir()
    for name, output in {"whole": f" {answer}0\n", "rounded": str(float(answer))}.items():
        (tmp_path / "answers" / name).mkdir(parents=True)
        (tmp_path / "answers" / name / "answer").write_text(answer)
        (tmp_path / "out" / name).write_text(output)
    scorer = Path(goalrun.__file__).parent / "templates/adapters/score_cases.py"
    line = json.loads(subprocess.check_output([sys.executable, scorer], cwd=tmp_path))
    assert line["cases"] == {"whole": 1, "rounded": 0}
