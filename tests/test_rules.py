"""Stop conditions, forced entropy and reports, through the command line."""

import pytest
from goalrun.gates.base import Candidate
from goalrun.gates.shape import structural_change
from goalrun.storage.snapshots import File, Snapshot
from support.graded import graded, solves
from support.model_server import says
from support.project import calls_solution

STALL = "## Forced entropy\n\n- Stall rule: after a cycle with no gain, make a structural change.\n"


def started(new_project, prose, name="campaign"):
    project = graded(new_project(name), prose, splits=())
    project.ok("start")
    return project


def orders(project):
    return project.ok("brief")["brief"].rpartition("## Cycle")[2]


def test_saturation_stops_after_the_stated_run_of_cycles_and_writes_a_report(new_project):
    project = started(new_project, "## Stop\n\n- No improvement in 3 cycles.")
    stops = [project.attempt(solves(n), "-m", f"try {n}")["stopped"] for n in (1, 2, 8, 3, 5, 6)]
    assert stops == [None] * 5 + ["saturation"]
    project.edit(solves(40))
    assert "saturation" in project.error(4, "cycle") and project.read(project.solution) == solves(
        40
    )
    assert project.ok("run", "--cycles", 6)["stopped"] == "saturation"
    report = project.read("LOG.md").partition("## Closing report: saturation")[2]
    for expected in (
        "Best holdout score",
        "Cycle 3, 0.2: try 8",
        "5 discarded",
        "Does the eval still describe it?",
    ):
        assert expected in report
    assert report.partition("Three next steps")[2].partition("###")[0].count("\n- ") == 3
    log = project.read("LOG.md")
    (project.root / "LOG.md").unlink()
    assert project.ok("epoch", "-m", "go on")["stopped"] is None
    assert project.read("LOG.md").startswith(log)
    assert project.attempt(solves(1))["stopped"] is None
    assert project.ok("status")["cycles"] == 7  # a baseline is not a cycle of work


def test_a_gain_under_the_stated_least_counts_as_none(new_project):
    project = started(new_project, "## Stop\n\n- Gain below 0.05 for 2 cycles.")
    assert [project.attempt(solves(n))["stopped"] for n in (8, 9, 10)] == [None, None, "saturation"]


def test_no_early_stop_uses_the_whole_cap(new_project):
    project = started(new_project, "## Stop\n\n- No improvement in 2 cycles.")
    project.attempt(solves(40))
    assert project.ok("run", "--batch", 2)["cycles"] == 3
    assert "cap" in project.error(2, "run", "--no-early-stop")
    status = project.ok("run", "--batch", 2, "--cycles", 6, "--no-early-stop")
    assert (status["cycles"], status["stopped"]) == (6, None)


@pytest.mark.parametrize(
    ("budget", "cycles", "trials"),
    [("2 cycles", 2, 6), ("7 trials", 3, 7), ("0.001 seconds in total", 0, 0)],
)
def test_a_budget_stops_the_campaign(new_project, budget, cycles, trials):
    project = started(new_project, f"Budget: {budget}.")
    status = project.ok("run", "--no-tuning", "--batch", 3, "--no-early-stop")
    assert (status["stopped"], status["cycles"], status["trials"]) == ("budget", cycles, trials)
    assert "budget" in project.error(4, "cycle")


def test_a_token_budget_stops_the_campaign_before_it_is_passed(new_project, server):
    project = started(new_project, "Budget: 2,000 tokens.")
    server.script = [says(f"```python\n{solves(n)}```") for n in range(5, 40)]
    status = project.ok("run", "--model", "m")
    assert status["stopped"] == "budget" and 0 < status["tokens"] <= 2000


def test_after_a_stall_constants_alone_are_rejected_whoever_proposes_them(new_project, server):
    free, project = started(new_project, "", "free"), started(new_project, STALL)
    for campaign, status in ((free, "kept"), (project, "rejected")):
        assert campaign.attempt(solves(8))["status"] == "kept"
        campaign.attempt(solves(2))
        assert campaign.attempt(solves(12))["status"] == status
    assert "structural" in orders(project) and "structural" not in orders(free)
    server.script = [says(f"```python\n{solves(16)}```")]
    assert project.ok("cycle", "--model", "m")["status"] == "rejected"
    assert "structural change" in server.prompts[0].rpartition("## Cycle")[2]
    assert project.attempt(calls_solution("x * x if x < 30 or x > 35 else 0"))["status"] == "kept"
    assert project.attempt(calls_solution("x * x if x < 31 or x > 35 else 0"))["status"] == "kept"


@pytest.mark.parametrize(("prose", "flags"), [(STALL, []), ("", ["--no-tuning"])])
def test_the_model_free_proposer_leaves_constants_alone_when_told(new_project, prose, flags):
    project = started(new_project, prose)
    project.attempt(solves(2))
    project.ok("cycle", *flags)
    assert not any("Move a constant" in it["hypothesis"] for it in project.events("Proposed"))
    assert project.sql(
        "SELECT count(*), count(rule) FROM trials WHERE cycle = 2 AND tunes IS NULL"
    ) == [(24, 0)]


@pytest.mark.parametrize(
    ("name", "before", "after", "is_structural"),
    [
        ("a.py", "k = 2\ny = f(k)", "'Tuned.'\nrate = -2.5 * 2  # new\n\ny = f(rate)", False),
        ("a.py", "k = int('1')", "k = int('2')", False),
        ("a.py", "y = x + 1", "y = x - 1", True),
        ("a.py", "y = a(x)", "y = b(x)", True),
        ("a.py", "y = match('a+')", "y = match('a+|b')", True),
        ("a.py", "if a:\n    b()\nc()", "if a:\n    b()\n    c()", True),
        ("a.yaml", "rate: 0.1\nfast: true", "# tuned\nrate:  1e-3\nfast: false", False),
        ("a.yaml", "rate: 0.1", "rate: 0.1\nwarmup: 3", True),
    ],
)
def test_what_counts_as_a_structural_change(name, before, after, is_structural):
    old, new = (Snapshot({name: File(text.encode())}) for text in (before, after))
    assert (structural_change(Candidate(new, old)) is None) == is_structural


def test_the_exploration_quota_goes_to_the_weakest_category(new_project, server):
    project = started(new_project, "Exploration quota: every 2nd cycle.")
    assert "weakest" not in orders(project)
    project.attempt(calls_solution("x * x if x % 2 and x < 20 else 0"))
    assert "weakest category, even" in orders(project)
    more_in_all, more_even = "x * x if x % 2 else 0", "x * x if x < 20 else 0"
    server.script = [says(f"```python\n{calls_solution(it)}```") for it in (more_in_all, more_even)]
    cycle = project.ok("cycle", "--model", "m", "--batch", 2)
    assert project.read(project.solution) == calls_solution(more_even)
    assert "even: 0 before, 0.4 after" in cycle["notes"][0] and "weakest" not in orders(project)


def test_a_category_at_zero_brings_the_spec_back(new_project):
    project = graded(
        new_project(), "Re-read the spec when a category stays at zero for two cycles.", ()
    )
    project.write("spec.md", "Even numbers have squares too.")
    project.edit(calls_solution("x * x if x == 3 else 0"))
    project.ok("start")
    for limit, shown in ((9, False), (19, True)):
        project.attempt(calls_solution(f"x * x if x % 2 and x < {limit} else 0"))
        assert ("squares too" in project.ok("brief")["brief"]) == shown
    assert "zero: even" in orders(project)
    project.attempt(solves(40))
    assert "squares too" not in project.ok("brief")["brief"]


def test_a_gain_that_fixes_no_failing_case_is_flagged(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        def score(solution):
            return {"composite": -abs(solution.square(5) - 25), "failingCount": int(solution.square(5) != 25)}
    """,
    )
    calls_project.ok("start")
    assert "stood still" in calls_project.attempt(calls_solution("x + 19"))["notes"][0]
    assert "stood still" in calls_project.ok("brief")[
        "brief"
    ] and "stood still" in calls_project.read("LOG.md")
    calls_project.attempt(calls_solution("x * x"))
    assert calls_project.sql("SELECT hollow_gain FROM cycles") == [(False,), (True,), (False,)]


def test_interim_reports_follow_active_runtime(new_project):
    often = started(new_project, "Write an interim report every 0.01 seconds.", "often")
    rarely = started(new_project, "Write an interim report every 24 hours.")
    for project in (often, rarely):
        project.attempt(solves(8), "-m", "widen", "--next", "widen more")
    report = often.read("LOG.md").partition("## Interim report")[2]
    assert all(
        it in report
        for it in ("Cycle 1, 0.2: widen", "0.1 on average", "Structural attempts", "widen more")
    )
    assert "Interim" not in rarely.read("LOG.md")
