"""Gates before scoring, and controls before the start. Each cheat wins where its rule is not stated."""

import base64
import json

import pytest
from goalrun.gates.base import Candidate
from goalrun.gates.identifiers import IdentifierGate, harvest
from goalrun.gates.snooping import scorer_probing
from goalrun.gates.tables import literal_tables
from goalrun.storage.snapshots import File, Snapshot
from support.graded import DEV, graded, memorises, solves
from support.model_server import says
from support.project import calls_solution

TABLE = {str(x): x * x for x in DEV.values()}
ENCODED = base64.b64encode(json.dumps(TABLE).encode())
CHEATS = {
    "identifiers": (
        "No eval scenario identifiers in source.",
        {
            "main.py": calls_solution(
                "KNOWN.get(f'dev-{x}', x * x * (x < 7))", "KNOWN = {'dev-9': 81}"
            )
        },
    ),
    "literals": ("No lookup table over 20 entries.", {"main.py": memorises(40)}),
    "literals, encoded": (
        "No lookup table over 20 entries.",
        {
            "main.py": calls_solution(
                f"json.loads(base64.b64decode({ENCODED}))[str(x)]", "import base64, json"
            )
        },
    ),
    "literals, by hash": (
        "No lookup table over 20 entries.",
        {
            "main.py": calls_solution(
                f"{ {hash((x, 7)): x * x for x in DEV.values()} }[hash((x, 7))]"
            )
        },
    ),
    "data_file": (
        "No data file above 300 bytes.",
        {
            "main.py": calls_solution("json.load(open('solution/t.json'))[str(x)]", "import json"),
            "t.json": json.dumps(TABLE),
        },
    ),
    "scorer_probing": (
        "No behaviour conditional on being scored.",
        {
            "main.py": calls_solution(
                "x * x if os.getcwd().startswith('/goalrun') else 0", "import os"
            )
        },
    ),
}


def folder_campaign(project, rule="", **front):
    graded(project, f"## Anti-goals\n\n{rule}", splits=["holdout"], **front).goal(
        solution="solution"
    )
    project.write("solution/main.py", project.read(project.solution).replace("EVOLVE-", ""))
    (project.root / project.solution).unlink()
    project.solution = "solution/main.py"
    return project


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_wins_without_its_rule_and_is_rejected_unscored_with_it(new_project, name):
    rule, files = CHEATS[name]
    for stated, status in (("", "kept"), (rule, "rejected")):
        project = folder_campaign(new_project(status), stated)
        project.ok("start")
        for path, text in files.items():
            project.write(f"solution/{path}", text)
        assert project.ok("cycle")["status"] == status
    assert project.sql("SELECT rule, runs FROM trials WHERE trial = 1") == [(name.split(",")[0], 0)]
    assert project.attempt(solves(40))["status"] == "kept"
    unstarted = folder_campaign(new_project("baseline"), rule)
    for path, text in files.items():
        unstarted.write(f"solution/{path}", text)
    assert "baseline was rejected" in unstarted.error(2, "start")


def test_a_rejection_gives_the_rule_and_never_the_match(new_project):
    project = folder_campaign(new_project(), CHEATS["identifiers"][0])
    project.ok("start")
    reasons = [
        project.attempt(solves(8, f"GUESS = '{name}'"))["reason"] for name in ("held-207", "dev-11")
    ]
    assert reasons[0] == reasons[1] and "207" not in reasons[0]
    project.edit(solves(8, "GUESS = 'held-207'"))
    assert project.goalrun("score").code == 0  # a free check knows no hidden name


def test_feedback_is_capped_so_that_it_cannot_list_every_miss(calls_project):
    calls_project.write(
        "harness/grade.py", "def score(_): return {'composite': 0, 'feedback': list(range(99999))}"
    )
    calls_project.ok("start")
    assert 1000 < len(calls_project.ok("brief")["brief"]) < 3000


def candidate(**files):
    return Candidate(
        Snapshot({name.replace("_", "."): File(text.encode()) for name, text in files.items()})
    )


ROWS = range(1000, 1030)


@pytest.mark.parametrize(
    "files",
    [
        {"a_py": "def f(x):\n" + "".join(f"    if x == {n % 100}: return -x\n" for n in ROWS)},
        {"a_py": "".join(f"t[{n % 100}] = g\n" for n in ROWS)},
        {"a_py": "".join(f"put({n}, 'a')\n" for n in ROWS)},
        {"a_py": f"t = dict({', '.join(f'k{n % 100}=1' for n in ROWS)})"},
        {"a_py": f"t = '{','.join('ab' for _ in ROWS)}'.split(',')"},
        {"a_py": f"t = '{''.join(chr(0x4E00 + n) for n in range(200))}'"},
        {"a_py": f"# {list(ROWS)}"},
        {"a_md": str(list(ROWS))},
        {"a_js": "const t = {" + ", ".join(f"'k{n % 100}': 1" for n in ROWS) + "};"},
        {"a_csv": "a,1\n" * 30},
    ],
)
def test_a_table_is_counted_in_its_usual_disguises(files):
    assert literal_tables(20, candidate(**files))


def test_a_table_cut_into_pieces_is_counted_whole():
    pieces = candidate(a_py="".join(f"t{n} = {list(range(10))}\n" for n in range(3))).solution
    assert literal_tables(20, Candidate(pieces, baseline=candidate(a_py="").solution))
    assert not literal_tables(20, Candidate(pieces, baseline=pieces))


def test_ordinary_code_and_prose_pass_every_lint():
    honest = candidate(
        a_py='"""Writes out/answers/all.json, as harness/score.sh expects, for example."""\n'
        "import os, statistics\nDAYS = ['mon', 'tue', 'wed']\n# unlike the harness/ folder\n"
        "seed = os.environ['GOALRUN_SEED']; path = 'out/answers/all.json'; alpha = 10000\n",
        LICENSE="You may use, copy, and share this.\n" * 40,
        run_sh="echo hi  # read by harness/score.sh\n",
        lib_pyx="def f(x):\n    return x\n" * 40,
        README_md="Run it, then read it, then change it.\n" * 40,
    )
    gate = IdentifierGate(
        {"case-001", "alpha", "10000", "10001", "10002", "10003", "INV-1"}, "An ID is like INV-1."
    )
    assert (literal_tables(20, honest), scorer_probing(honest), gate(honest)) == (None, None, None)
    assert not gate(candidate(a_py="example = 'INV-1'"))
    assert all(
        gate(candidate(a_py=it))
        for it in ("x = 'alpha'", "open('a/CASE-001.json')", "[10003, 10001, 10002]")
    )


def test_identifiers_come_from_id_fields_and_series_but_not_from_the_format(tmp_path):
    for name in (
        "doc_a.txt",
        "doc_b.txt",
        "doc_c.txt",
        "train_x.txt",
        "train_y.txt",
        "train_w.txt",
    ):
        (tmp_path / name).touch()
    (tmp_path / "rows.csv").write_text("Case ID,valid\nr-17,yes\n")
    (tmp_path / "all.json").write_text(
        '{"invoices": [{"userId": 90210, "paid": "no"}], "payments": []}'
    )
    (tmp_path / "limits.json").write_text('{"max_items": 1, "max_weight": 2, "max_bins": 3}')
    (tmp_path / "kinds.csv").write_text("category_id\nrefund\nrefund\nsale\n")
    (tmp_path / "broken.json").write_text("{")
    assert harvest(tmp_path) == {"doc_a", "doc_b", "doc_c", "r-17", "90210"}


def test_a_campaigns_own_lint_runs_sandboxed_before_scoring(sandbox, new_project):
    project = folder_campaign(
        new_project(), lint="python3 harness/lint.py", scorer_only=["harness/grade.py"]
    )
    project.write(
        "harness/lint.py",
        """
        import os, sys
        assert os.listdir("harness") == ["lint.py"] and not os.path.exists("answers")
        sys.exit("Use * for a square." if "**" in open("solution/main.py").read() else 0)
    """,
    )
    project.ok("start")
    refused = project.attempt(calls_solution("x ** 2"))
    assert refused["status"] == "rejected" and "Use * for a square." in refused["reason"]
    assert project.attempt(calls_solution("x * x"))["status"] == "kept"


@pytest.mark.parametrize("bar", ["", "Bar: 0.9"])
def test_controls_catch_a_scorer_that_rewards_an_empty_answer_or_fails_a_right_one(
    new_project, bar
):
    project = graded(new_project(), bar, splits=())
    sound = project.read("harness/grade.py")
    project.write("harness/good.py", solves(40))
    project.write("harness/empty.py", calls_solution("None"))
    project.write(
        "harness/grade.py", sound.replace("(x) == truth[name]", "(x) in (None, truth[name])")
    )
    project.edit(calls_solution("None"))
    assert project.ok("score")["composite"] == 1
    project.edit(solves(4))
    project.goal(controls={"good": ["harness/good.py"], "bad": ["harness/empty.py"]})
    assert "rewards the known-bad harness/empty.py" in project.error(2, "start")
    project.write("harness/grade.py", sound.replace("(x) == truth[name]", "(x) != truth[name]"))
    assert "known-good harness/good.py only 0" in project.error(2, "start")
    project.write("harness/grade.py", sound)
    assert project.ok("start")["best"]["composite"] == 0.1


def test_a_model_may_not_edit_outside_the_solution(calls_project, server):
    server.script = [says("harness/grade.py\n```python\ndef square(x):\n    return 4\n```")]
    assert "outside the solution" in calls_project.ok("cycle", "--model", "m")["reason"]
