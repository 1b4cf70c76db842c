"""`certify` and `compare`, and the discovery templates."""

import pytest
from support.formula import by_prompt, formula
from support.project import calls_solution

# Two circles of a grid touch, or overlap by the given amount.
GRID = """\
def pack(count):
    circles = [[(at % 8 + 0.5) / 8, (at // 8 + 0.5) / 8, 1 / 16] for at in range(count)]
    circles[1][0] -= {overlap}
    return circles
"""


@pytest.fixture
def template(new_project):
    def make(name):
        project = new_project(name)
        project.ok("init", "--template", name)
        project.solution = project.ok("check")["solution"]
        return project

    return make


def findings(reply):
    return {(it["check"], it["standing"]): it["text"] for it in reversed(reply["findings"])}


@pytest.mark.parametrize(
    ("sandbox", "overlap"),
    [("docker", 0), ("bubblewrap", 0), ("bubblewrap", 1e-9), ("bubblewrap", 2**-55)],
    indirect=["sandbox"],
)
def test_the_circle_certificate_rejects_what_lives_inside_a_tolerance(sandbox, template, overlap):
    project = template("circles")
    project.write(
        "harness/grade.py",
        project.read("harness/grade.py").replace("TOLERANCE = 0.0", "TOLERANCE = 1e-6"),
    )
    project.write(
        "goal.md",
        project.read("goal.md")
        .replace("2.635983084919", "1.625")
        .replace("  regimes: [eval/larger]\n", ""),
    )
    project.edit(GRID.format(overlap=overlap))
    assert project.ok("start")["best"]["composite"] == 1.625
    reply = project.goalrun("certify", "--json")
    assert (reply.code, reply.json["certified"]) == ((1, False) if overlap else (0, True))
    expected = (
        "circles 0 and 1 overlap"
        if overlap
        else "gives 1.625 on dev (26 circles in the unit square)"
    )
    assert expected in reply.json["findings"][0]["text"] and expected in project.read("LOG.md")


def test_the_circles_scorer_itself_has_no_tolerance(template):
    project = template("circles")
    project.edit(GRID.format(overlap=1e-9))
    assert "overlap by 1e-09" in project.error(1, "score")


@pytest.mark.parametrize("name", ["circles", "capset"])
def test_a_template_improves_with_no_model_and_is_certified_exactly(template, name):
    project = template(name)
    baseline = project.ok("start")["best"]["composite"]
    assert project.ok("run", "--trials", 300)["best"]["composite"] > baseline
    reply = project.goalrun("certify", "--json")
    assert reply.json["certified"] and "larger" in findings(reply.json)["regime", "conjectured"]
    assert (
        "short of the known result" in findings(reply.json)["known_result", "not met"]
        and reply.code == 1
    )


def test_the_capset_checker_finds_a_line_that_a_broken_scorer_misses(template):
    project = template("capset")
    project.write(
        "harness/grade.py", "def score(solution): return {'composite': len(solution.cap_set(6))}"
    )
    project.edit("def cap_set(dimension): return [[digit] * dimension for digit in range(3)]")
    assert "lie on a line" in project.goalrun("certify").out


def test_a_law_is_accepted_only_if_it_extrapolates(template):
    project = template("law")
    true = "voltage / np.hypot(resistance, reactance)"
    project.edit(law(f"np.minimum(voltage, 3) / voltage * {true}"))
    assert project.ok("start")["best"]["failingCount"] == 0 and project.goalrun("accept").code == 1
    project.edit(law(true))
    project.ok("epoch", "--from-working", "-m", "The true law")
    assert project.ok("run")["stopped"] == "bar"


def law(expression):
    text = calls_solution(expression, "import numpy as np")
    return text.replace("square(x)", "law(voltage, resistance, reactance)")


@pytest.mark.parametrize(
    ("expression", "expected", "ok"),
    [
        ("voltage / np.hypot(resistance, reactance)", "differs from harness/known/ohm.py", True),
        (
            "voltage / np.hypot(resistance, reactance) * (len(voltage) > 1)",
            "and its score was",
            False,
        ),
        ("1 / resistance * voltage", "restates harness/known/ohm.py", True),
        (
            "voltage / resistance / np.hypot(1, reactance / resistance)",
            "that method's expression as a part",
            True,
        ),
        (
            "voltage / np.hypot(resistance, reactance) + 99 * (voltage < 1)",
            "worse than the baseline's",
            False,
        ),
    ],
)
def test_a_certificate_covers_other_regimes_and_known_methods(template, expression, expected, ok):
    project = template("law")
    project.edit(law("0.001"))
    project.ok("start")
    assert project.attempt(law(expression))["status"] == "kept"
    reply = project.goalrun("certify")
    assert expected in reply.out and (reply.code == 0) == ok
    assert "Certified:\n  Nothing." in reply.out  # its checker is not exact


def test_fresh_data_is_new_each_time_and_costs_a_holdout_call(template):
    project = template("law")
    project.write("goal.md", project.read("goal.md").replace("6 calls", "2 calls"))
    project.edit(law("voltage / np.hypot(resistance, reactance) * (1 + voltage**2 / 1e4)"))
    assert project.ok("certify")["ok"] and project.ok("status")["holdout_calls_left"] == 2
    texts = {findings(project.ok("certify", "--fresh"))["fresh", "supported"] for _ in range(2)}
    assert len(texts) == 2 and project.ok("status")["holdout_calls_left"] == 0
    assert (
        "next call is free" in project.error(4, "certify", "--fresh") == project.error(4, "accept")
    )


def test_a_solution_that_fails_on_fresh_data_tells_nothing_of_it(template):
    project = template("law")
    project.edit(law("voltage if voltage.max() < 3 else {}[f'LEAK {voltage}']"))
    reply = project.goalrun("certify", "--fresh")
    assert reply.code == 1 and "LEAK" not in reply.out + reply.err + project.read("LOG.md")
    assert "LEAK" in next(project.vault.glob("campaigns/*/hidden.log")).read_text()


def test_with_nothing_declared_nothing_is_certified(calls_project):
    assert not calls_project.ok("certify")["certified"]
    assert "generate" in calls_project.error(2, "certify", "--fresh")


@pytest.mark.parametrize(
    ("certify", "expected"),
    [
        ({"checker": "harness/grade.py:score"}, "independent"),
        ({"exact": True}, "checker"),
        ({"regimes": ["eval/big"]}, "eval/big/inputs"),
    ],
)
def test_a_certificate_that_cannot_work_is_explained(calls_project, certify, expected):
    assert expected in calls_project.goal(certify=certify).error(2, "check")


def test_compare_gives_each_configurations_distribution_and_leaves_the_campaign_alone(new_project):
    project = formula(new_project(), start="1.0")
    project.ok("start")
    before = project.journal.read_bytes(), project.read(project.solution), project.read("LOG.md")
    words = ("compare", "tuning=false", "--trials", 70, "--seeds", 3)
    default, untuned, sampling = (compared := project.ok(*words))["configurations"]
    assert [it["name"] for it in (default, untuned, sampling)] == [
        "default",
        "tuning=false",
        "search=sampling",
    ]
    assert (
        len(set(untuned["finals"])) == 3
        and untuned["median"] == sorted(untuned["finals"])[1] > default["median"]
    )
    assert untuned["lead_interval"][0] < untuned["lead"] < 0 == default["lead"]
    journals = {it: it.read_text() for it in project.root.glob(".goalrun/compare/*/journal.jsonl")}
    assert [it.count('"Proposed"') for it in journals.values()] == [70] * 9
    assert project.ok(*words) == compared and all(
        it.read_text() == text for it, text in journals.items()
    )
    assert before == (
        project.journal.read_bytes(),
        project.read(project.solution),
        project.read("LOG.md"),
    )
    assert (
        project.ok("run", "--trials", 70, "--seed", 2)["best"]["composite"] == default["finals"][2]
    )


def test_compare_sets_a_model_against_sampling_and_the_classical_baseline_within_one_cap(
    new_project, server
):
    server.script, project = [by_prompt], formula(new_project())
    words = ("compare", "model=other,memory=none", "--model", "m", "--trials", 3, "--seeds", 2)
    assert "equal budgets" in project.error(4, *words, "--max-tokens", 4000)
    assert 120 * len(server.requests) <= 4000
    tokens = {it["name"]: it["tokens"] for it in project.ok(*words)["configurations"]}
    assert tokens["default"] > tokens["search=sampling"] == tokens["model=other,memory=none"] == 720
    assert tokens["model=none"] == 0 and sum(tokens.values()) == 120 * len(server.requests)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("serch=tree", "`search`"),
        ("search=bush", "islands"),
        ("tree", "nearest"),
        ("memory", "value"),
    ],
)
def test_a_bad_configuration_is_refused_before_anything_starts(calls_project, word, expected):
    assert expected in calls_project.error(2, "compare", word, "--trials", 5)
    assert not calls_project.journal.exists()
