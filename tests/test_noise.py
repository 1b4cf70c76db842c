"""Noisy scores, and the rates at which the spiral and noise rules err."""

import runpy

import pytest
from goalrun.records.events import WORST_GAP
from goalrun.rules.spiral import Point, assess
from support.project import REPOSITORY, calls_solution

SIMULATION = runpy.run_path(str(REPOSITORY / "benchmarks/simulate_rules.py"))
SEEDS = range(60)

# Seed 0 is a lucky draw for any solution that asks for luck.
SCORER = """
    import os, random
    def score(solution):
        seed = int(os.environ["GOALRUN_SEED"])
        return {"composite": solution.square(seed) + SHARED * random.Random(seed).random()}
"""


def noisy(project, shared=1, **front):
    project.write("harness/grade.py", SCORER.replace("SHARED", str(shared)))
    project.edit(calls_solution("10"))
    return project.goal(**front)


def test_a_noisy_gain_is_confirmed_in_pairs_on_fresh_seeds_and_its_cost_is_shown(calls_project):
    assert "does not repeat" in noisy(calls_project).goalrun("start").err
    calls_project.edit(calls_solution("12"))
    reply = calls_project.goalrun("cycle")
    assert (
        "was kept" in reply.out
        and "8 more runs" in reply.err
        and "8 more runs" in calls_project.read("LOG.md")
    )
    (confirmed,), (screened,) = calls_project.events("Confirmed"), calls_project.events("Scored")
    assert confirmed["gains"] == pytest.approx([2] * 4)  # the shared noise cancels
    best = calls_project.ok("status")["best"]["composite"]
    assert best == confirmed["score"]["composite"] != screened["score"]["composite"]


def test_a_lucky_first_run_is_not_kept(calls_project):
    noisy(calls_project).ok("start")
    cycle = calls_project.attempt(
        calls_solution("99 if os.getpid() == 2 else 10", "import os"), "--workers", 1
    )
    assert calls_project.events("Scored")[0]["score"]["composite"] > 99
    assert cycle["status"] == "discarded" and "within the noise" in cycle["reason"]


def test_a_solution_tuned_to_one_seed_is_not_kept(calls_project):
    noisy(calls_project, shared=0).ok("start")
    calls_project.edit(calls_solution("99 if x == 0 else 9"))
    assert calls_project.ok("score")["composite"] == 99
    assert calls_project.ok("cycle")["status"] == "discarded"
    assert calls_project.attempt(calls_solution("11"))["status"] == "kept"


def test_a_goal_that_demands_determinism_refuses_a_baseline_that_does_not_repeat(calls_project):
    noisy(calls_project).goal("Scoring must be deterministic.")
    calls_project.edit(calls_solution("random.random()", "import random"))
    assert "demands determinism" in calls_project.error(2, "start")
    calls_project.edit(calls_solution("random.Random(x).random() + hash('a') % 2", "import random"))
    assert calls_project.ok("start")["started"]


def test_a_long_job_is_repeated_once_and_never_silently(calls_project):
    noisy(calls_project, limits={"seconds": 7200}, dry_run="true").ok("start")
    calls_project.edit(calls_solution("12"))
    assert "1 more run" in calls_project.goalrun("cycle").err
    assert calls_project.sql("SELECT status, runs FROM trials") == [("kept", 1), ("kept", 2)]


@pytest.mark.parametrize("name", ["independent", "pass or fail"])
def test_honest_campaigns_are_rarely_stopped(name):
    assert SIMULATION["share_stopped"](SIMULATION["HONEST"][name], SEEDS) <= 0.05


@pytest.mark.parametrize("name", SIMULATION["SPIRALS"])
def test_planted_spirals_are_stopped(name):
    within = 3 if name.startswith("steep") else 50
    assert SIMULATION["share_stopped"](SIMULATION["SPIRALS"][name], SEEDS, within) >= 0.95


def test_useless_changes_are_rarely_kept_and_real_gains_mostly_are():
    assert SIMULATION["mean_keeps"](0, range(200))[0] <= 0.3
    assert SIMULATION["mean_keeps"](3, SEEDS)[0] > 40


def test_failing_on_the_probe_cannot_hide_a_spiral():
    points = [Point(0.1, 0), *(Point(n / 10, WORST_GAP) for n in range(2, 6))]
    assert assess(points[:4], 3, None).clean_up and assess(points, 3, None).stop


def test_a_gap_that_was_there_from_the_start_is_flagged_by_the_cap_alone():
    trend = assess([Point(n / 10, 0.3) for n in range(4, 10)], 3, cap=0.02)
    assert (trend.flag, trend.clean_up, trend.stop) == ("wide", False, False)
