"""What is checked of a trial before it is scored, and how ties and complexity are judged."""

import pytest
from goalrun.genome import genome_of
from goalrun.storage.snapshots import File, Snapshot
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from support.formula import formula
from support.model_server import says
from support.project import calls_solution


def snapshot(**files):
    return Snapshot({f"{name}.py": File(text.encode()) for name, text in files.items()})


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (
            "def f(x):\n  y = x * 2\n  return y",
            "def f(x):\n\t'Doc.'\n\tz = (2*x)  # twice\n\treturn z",
            True,
        ),
        ("y = 1.50", "y = 15e-1", True),
        ("y = 1", "y = 1.0", False),
        ("y = 1", "y = True", False),
        ("y = 1", "y = '0x1'", False),
        ("y = a + b", "y = b + a", False),
        ("y = a - 2", "y = 2 - a", False),
        ("y = 1", "z = 1", False),
        ("def f(x): return x", "def f(y): return y", False),
        ("def f():\n  a = 1\n  b = 2\n  return a", "def f():\n  a = 1\n  b = 2\n  return b", False),
        (
            "def f():\n  abs = 1\ndef g(): return abs",
            "def f():\n  min = 1\ndef g(): return min",
            False,
        ),
        ("f([a], b)", "f([a, b])", False),
    ],
)
def test_the_canonical_form_ignores_spelling_and_nothing_else(first, second, is_same):
    assert (genome_of(snapshot(a=first)).form == genome_of(snapshot(a=second)).form) == is_same


VERSIONS = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x = 1", "x = y + 2", "(", ""]))


@given(VERSIONS, VERSIONS)
def test_a_genome_updated_from_its_parent_is_the_one_read_afresh(before, after):
    parent, child = snapshot(**before), snapshot(**after)
    assert genome_of(child, parent, genome_of(parent)) == genome_of(child)


def test_broken_oversized_and_repeated_edits_are_rejected_unscored(calls_project):
    calls_project.goal(anti_goals={"complexity": 12}).ok("start")
    edits = ["x * (", "x * x + x - x + x - x + 0", "x  +  x  # again", "x * x + 0"]
    assert [calls_project.attempt(calls_solution(it))["status"] for it in edits] == [
        "rejected"
    ] * 3 + ["kept"]
    assert calls_project.sql("SELECT rule, runs FROM trials WHERE rule IS NOT NULL") == [
        ("parse", 0),
        ("complexity", 0),
        ("duplicate", 0),
    ]


def test_a_tie_goes_to_the_simpler(calls_project):
    calls_project.ok("start")
    edits = ["x * x + 0", "x * x + 0 * x", "x * x", "x**2", "x"]
    assert [calls_project.attempt(calls_solution(it))["status"] for it in edits] == [
        "kept",
        "discarded",
        "kept",
        "discarded",
        "discarded",
    ]


@pytest.mark.parametrize(("gain", "is_ordered"), [(0.001, True), (0.3, False)])
def test_complexity_that_rises_under_a_flat_score_orders_a_simplifying_cycle(
    new_project, gain, is_ordered
):
    project = formula(new_project())
    project.ok("start")
    project.attempt(calls_solution("2 * x**2.5"))
    assert (
        project.attempt(calls_solution(f"{2 + gain} * x**2.5 + 0 * x + 0 * x + 0 * x"))["status"]
        == "kept"
    )
    assert ("Simplify" in project.ok("brief")["brief"]) == is_ordered
    project.ok("cycle", "--no-tuning", "--batch", 6)
    (_, grown), (ordered, now) = project.sql(
        "SELECT simplifying, complexity FROM cycles WHERE cycle > 1"
    )
    assert ordered == is_ordered and (now < grown or not is_ordered)


def test_any_text_file_is_a_genome_and_only_its_regions_change(new_project, server):
    project = new_project()
    project.solution = "solution/gain.conf"
    text = "version 2.0\n; EVOLVE-BLOCK-START\ngain = {}\n; EVOLVE-BLOCK-END\n"
    project.edit(text.format(1))
    project.write(
        "harness/score.py",
        "import json\ngain = float(open('out/g').read().split()[-1])\n"
        "print(json.dumps({'composite': -(gain - 4.2) ** 2}))",
    )
    project.goal(run="grep gain solution/gain.conf > out/g", score="python3 harness/score.py")
    project.ok("start")
    assert project.attempt(text.format(4).replace("2.0", "3.0"))["status"] == "rejected"
    server.script = [says("```\ngain = 2.5\n```")]
    project.ok("cycle", "--model", "m", "--memory", "none")
    tuned = float(project.read(project.solution).split()[-3])
    assert tuned == pytest.approx(4.2, abs=0.02) and project.read(project.solution) == text.format(
        tuned
    )


def test_stages_screen_trials_and_never_count_as_a_score(new_project):
    stages = [{"score": "harness/grade.py:quick", "threshold": 1.3}]  # the baseline gets 1.24
    project = formula(new_project(), stages=stages)
    project.ok("start")
    assert project.attempt(calls_solution("x / 9"))["status"] == "rejected"
    assert project.attempt(calls_solution("1 / 0"))["status"] == "rejected"
    # Perfect on the stage's two points, and far off on the others.
    fooling = project.attempt(calls_solution("3.7 * x**2.5 if x < 1.2 else -9"))
    assert fooling["status"] == "discarded" and fooling["score"]["composite"] > 1
    assert project.sql("SELECT composite, rule, len(stages) FROM trials WHERE trial IN (1, 2)") == [
        (None, "stage", 1),
        (None, "stage", None),
    ]
    status = project.ok("run", "--trials", 60, "--no-tuning")
    pairs = project.sql("SELECT stages[1], composite FROM trials WHERE stages[1] + composite > -1")
    ((audited,),) = project.sql(
        "SELECT count(*) FROM trials WHERE stages[1] > 1.3 AND composite IS NOT NULL"
    )
    assert (
        f"is {spearmanr(*zip(*pairs, strict=True)).statistic:.2f} over {len(pairs)}"
        in status["stages"][0]
    )
    assert audited and f"{audited} of them were scored anyway" in status["stages"][1]


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ({"score": "python3 harness/grade.py"}, "as the scorer does"),
        ({"score": "harness/x.py:f"}, "does not exist"),
        ({"score": "a", "treshold": 1}, "stages.threshold"),
    ],
)
def test_a_stage_that_cannot_work_is_explained(new_project, stage, expected):
    assert expected in formula(new_project(), stages=[stage]).error(2, "check")
