"""The HTML report of real campaigns, in a browser."""

from pathlib import Path

import pytest
from support.graded import SCORER, graded, solves
from support.model_server import fails, says
from support.project import MARKER, calls_solution

BAR = "## Bar\n\n- Holdout composite >= {}\n- Probe gap <= 0.1\n\nHoldout: {} calls per 24 hours.\n"
MODEL = ("--model", "scripted")
PLAIN = "memory: recent\ntuning: false\nsearch: local\n"
HOSTILE = "</pre></svg><img src=x.png><script>document.title=1</script>{{7*7}}"


def rewrites(expression, hypothesis="Square more of them"):
    return says(
        f"Hypothesis: {hypothesis}\n```python\ndef square(x):\n    return {expression}\n```"
    )


def by_a_model(project, server, expression="x * x", prose=None, **front):
    graded(project, BAR.format(0.8, 2) if prose is None else prose, **front)
    project.write("goalrun.yaml", PLAIN)
    server.script = [rewrites(expression)]
    assert project.ok("cycle", *MODEL)["status"] == "kept"
    return project


def visit(page, project):
    """Opens the report, and gives every other address that the page asked for."""
    address, requests = Path(project.ok("report")["path"]).as_uri(), []
    page.on("request", lambda it: requests.append(it.url))
    page.goto(address, wait_until="networkidle")
    return [it for it in requests if it != address]


def chart(page, title):
    return page.locator("figure", has=page.get_by_role("heading", name=title))


def doubts(project):
    return " ".join(project.ok("report")["doubts"])


def test_the_page_has_the_verdict_the_curves_and_the_diffs(new_project, server, page):
    project = by_a_model(new_project(), server, "x * x if x % 100 < 23 else 0")
    for expression in ("1 / 0", "x * x"):
        server.script = [rewrites(expression, f"Try {expression}")]
        project.ok("cycle", *MODEL, "--input-price", 10, "--output-price", 50)
    project.ok("accept")
    assert visit(page, project) == []
    assert page.locator("h1").inner_text() == "Accepted"
    verdict = page.locator(".verdict").inner_text()
    assert "Trial 3 took dev from 0.1 to 1." in verdict and "cleared the bar" in verdict
    assert verdict.count("Met:") == 2 and "Nothing that goalrun checks for" in verdict
    for title, labels in {
        "Best score against evaluations": {"best on dev", "holdout", "bar", "trials"},
        "Dev against the probe": {"dev", "probe"},
        "Categories": {"even", "odd"},
        "Complexity": {"cycle"},
    }.items():
        assert labels <= set(chart(page, title).locator("svg text").all_text_contents())
        curves = [it.bounding_box() for it in chart(page, title).locator("path[clip-path]").all()]
        assert any(it["width"] > 300 and it["height"] > 30 for it in curves)
    steps = page.locator("details")
    assert steps.locator("b").all_inner_texts() == ["Trial 3", "Trial 1", "Trial 0"]
    assert "1 (+0.5) · Try x * x" in steps.first.inner_text()
    steps.nth(1).locator("summary").click()
    assert (
        steps.nth(1).locator(".removed").inner_text() == "-    return x * x if x % 100 < 7 else 0"
    )
    assert steps.nth(1).locator(".added").inner_text() == "+    return x * x if x % 100 < 23 else 0"
    rows = [it.split() for it in page.locator("tr").all_inner_texts()]
    assert any(it[:2] == ["1", "failed"] and it[-1] == "2" for it in rows)
    assert any(it[1:5] == ["scripted", "3", "300", "60"] for it in rows)
    assert MARKER not in page.content() and "held-" not in page.content()


def test_text_from_solutions_and_models_stays_text(new_project, server, page):
    project = graded(new_project(), splits=())
    project.write("goalrun.yaml", PLAIN)
    project.write("harness/grade.py", SCORER.replace('"even"', '"</svg><img>$^$"'))
    project.write("harness/grade.py", project.read("harness/grade.py").replace('"odd"', '"_奇数"'))
    server.script = [rewrites(f"x * x  # {HOSTILE}", f"{HOSTILE}\x1b[2J\u202e")]
    assert project.ok("cycle", "--model", "<img src=model.png>")["status"] == "kept"
    failing = calls_solution(before=f"raise ValueError({HOSTILE!r})")
    assert project.attempt(failing)["status"] == "failed"
    assert visit(page, project) == []
    assert page.locator("img, script").count() == 0
    assert page.title() == "campaign: not judged"
    assert HOSTILE in page.locator("summary").first.inner_text()
    assert HOSTILE in page.locator(".added").first.inner_text()
    assert page.get_by_role("cell", name="<img src=model.png>").count() == 2
    labels = chart(page, "Categories").locator("svg text").all_text_contents()
    assert {"</svg><img>$^$", "_奇数"} <= set(labels)
    assert not {"\x1b", "\u202e"} & set(page.content())


def test_each_doubt_appears_once_it_is_due(new_project, server):
    project = by_a_model(new_project(), server, "x * x if x % 100 < 13 else 0")
    report = project.ok("report")
    assert (report["standing"], report["measured_on"]) == ("not judged", "dev")
    assert report["doubts"] == []

    project.attempt(solves(30))
    assert doubts(project).startswith("1 of the cycles came from outside a sandbox")
    assert "too few" not in doubts(project)
    assert project.goalrun("accept").code == 1
    report = project.ok("report")
    assert (report["standing"], [met for met, _ in report["clauses"]]) == (
        "not accepted",
        [False, True],
    )
    assert "40 cases are too few" in doubts(project)

    assert not any(it in doubts(project) for it in ("raised", "epoch", "found changed"))
    project.goal(BAR.format(0.8, 9))
    project.error(3, "cycle")
    assert project.ok("report")["standing"] == "void"
    project.ok("epoch", "--reason", "More calls")
    for due in ("budget was raised", "this is epoch 2", "found changed"):
        assert due in doubts(project)


def test_it_says_how_the_last_run_ended(new_project, server):
    project = by_a_model(new_project(), server, "x * x if x % 100 < 23 else 0")
    assert "last run" not in project.ok("report")["stop"]
    server.script = [rewrites("0")]
    project.ok("run", *MODEL, "--cycles", 2)
    assert "reached its cap" in project.ok("report")["stop"]
    server.script = [fails(401, "wrong key")]
    assert project.goalrun("run", *MODEL, "--cycles", 3).code
    assert "ended in an error" in project.ok("report")["stop"]


def test_a_campaign_without_guards_says_so(project):
    project.ok("start")
    assert project.ok("report")["doubts"] == [
        "There is no holdout.",
        "There is no probe.",
        "There is no bar.",
    ]
    project.goal(run=None, score="python3 harness/score.py", wall=False)
    project.write("harness/score.py", "print('{\"composite\": 1}')")
    project.ok("epoch", "--reason", "One sandbox")
    assert "no wall" in doubts(project)


@pytest.mark.parametrize(("gain", "is_flagged"), [(0.001, True), (50, False)])
def test_growth_is_flagged_only_while_the_score_is_flat(calls_project, gain, is_flagged):
    scorer = "def score(solution):\n    return {'composite': solution.square(1)}"
    calls_project.write("harness/grade.py", scorer)
    calls_project.ok("start")
    for expression in ("x + 50", f"x + 50 + {gain}" + " + (x - x)" * 12):
        assert calls_project.attempt(calls_solution(expression))["status"] == "kept"
    html = Path(calls_project.ok("report")["path"]).read_text()
    assert ("in cycles 1 to 2, while the score was flat" in html) == is_flagged
    assert ('<figcaption class="warning">' in html) == is_flagged


def test_a_report_replaces_only_an_earlier_report(project):
    project.ok("start")
    notes = project.write(project.base / "notes.html", "mine")
    assert "exists" in project.error(2, "report", "--out", notes)
    assert notes.read_text() == "mine"
    out = project.base / "report.html"
    project.ok("report", "--out", out)
    assert "Nothing has beaten" in out.read_text()
    project.attempt(project.read(project.solution).replace("x + x", "x * x"))
    project.ok("report", "--out", out)
    assert "Trial 1 took dev from 0.25 to 1." in out.read_text()
