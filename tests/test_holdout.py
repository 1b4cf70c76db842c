"""Acceptance, and a ledger that nothing resets."""

import json
import shutil

import pytest
from goalrun.holdout import ledger
from support.graded import HOLDOUT, graded, memorises, solves
from support.model_server import says
from support.project import calls_solution, wait_for

BAR = "## Bar\n\n- Holdout composite >= 0.9\n- No category < 0.85\n- Probe gap <= 0.1\n"


def with_budget(project, budget="2 calls per 24 hours"):
    graded(project, f"{BAR}\nHoldout: {budget}.\n").ok("start")
    return project


@pytest.fixture
def project(new_project):
    return with_budget(new_project())


def accept(project):
    reply = project.goalrun("accept", "--json")
    assert reply.code == (0 if reply.json.get("accepted") else 1), reply.out
    return reply.json


def spend_both_calls(project):
    for count in (8, 12):
        project.attempt(solves(count))
        assert accept(project)["charged"]
    project.attempt(solves(16))


def copy_of(project, new_project, name, *left_out):
    copy = new_project(name)
    shutil.copytree(
        project.root, copy.root, ignore=shutil.ignore_patterns(*left_out), dirs_exist_ok=True
    )
    copy.solution = project.solution
    return copy


def test_an_honest_solution_is_accepted_and_the_campaign_stops(sandbox, project):
    project.edit(solves(40))
    assert "goalrun accept" in project.goalrun("cycle").out
    verdict = accept(project)
    assert verdict["accepted"]
    assert verdict["score"] == {
        "categories": {"even": 1, "odd": 1},
        "composite": 1,
        "failingCount": 0,
    }
    assert verdict["interval"] == pytest.approx([0.025 ** (1 / 40), 1])
    status = project.ok("status")
    assert (status["stopped"], status["holdout_calls_left"]) == ("bar", 1)
    assert project.sql("SELECT trial, accepted, composite FROM holdout") == [(1, True, 1)]
    assert "has stopped" in project.error(4, "cycle") and "has stopped" in project.error(4, "run")


@pytest.mark.parametrize(
    ("solution", "unmet"),
    [
        (memorises(40), {"composite", "category_floor", "probe_gap"}),
        (calls_solution("0 if x % 100 in (3, 5, 7, 9) else x * x"), {"category_floor"}),
        (calls_solution("0 if 100 < x < 200 else x * x"), {"probe_gap"}),
        (calls_solution("1 / 0 if 100 < x < 200 else x * x"), {"probe_gap"}),
        (solves(36), set()),
    ],
    ids=[
        "a table",
        "a mean bought with one category",
        "a wide gap",
        "a crash on the probe",
        "on the line",
    ],
)
def test_acceptance_needs_every_clause(project, solution, unmet):
    assert project.attempt(solution)["score"]["composite"] >= 0.9  # a win on dev
    verdict = accept(project)
    assert {name for name, met in verdict["clauses"].items() if not met} == unmet
    assert verdict["accepted"] == (not unmet)


def test_a_holdout_too_small_for_its_bar_says_so(project):
    project.attempt(solves(37))
    assert any("40 cases are too few" in it for it in accept(project)["caveats"])


def test_a_measured_solution_is_answered_from_the_record(project):
    first, again = accept(project), accept(project)
    assert (first["charged"], again["charged"], again["score"]) == (True, False, first["score"])
    project.goal(project.prose.replace("0.9\n", "0.1\n").replace("0.85", "0.1")).ok(
        "epoch", "-m", "lower"
    )
    lowered = accept(project)
    assert (lowered["accepted"], lowered["holdout_calls_left"]) == (True, 1)
    assert "The bar was changed after calls had been made." in lowered["caveats"]


def test_a_refusal_says_when_the_next_call_is_free_and_the_window_rolls(project, monkeypatch):
    spend_both_calls(project)
    assert "next call is free at 20" in project.error(
        4, "accept"
    ) and "24.0 hours" in project.error(4, "accept")
    real = ledger.now()
    monkeypatch.setattr(
        ledger, "now", lambda: ledger.Moment(real.wall + 86_401, real.boot, real.uptime + 86_401)
    )
    assert accept(project)["holdout_calls_left"] == 1


def test_a_lifetime_budget_never_comes_back(new_project, monkeypatch):
    project = with_budget(new_project(), "5 calls per day, 2 in total")
    spend_both_calls(project)
    monkeypatch.setattr(ledger, "now", lambda: ledger.Moment(1e11))
    assert "None comes free" in project.error(4, "accept")


@pytest.mark.parametrize("days", [-400, 400])
def test_setting_the_clock_frees_no_call(project, monkeypatch, days):
    real_now = ledger.now

    def wrong():
        real = real_now()
        return ledger.Moment(real.wall + days * 86_400, real.boot, real.uptime)

    accept(project)
    project.attempt(solves(8))
    monkeypatch.setattr(ledger, "now", wrong)
    accept(project)
    project.attempt(solves(12))
    project.error(4, "accept")
    # After a restart only the wall clock is left, and it has been put right.
    monkeypatch.setattr(ledger, "now", lambda: ledger.Moment(real_now().wall, "another boot"))
    project.error(4, "accept")


def test_the_budget_outlives_the_history_the_clone_the_epoch_and_the_campaign(project, new_project):
    spend_both_calls(project)
    copy_of(project, new_project, "clone", ".goalrun").error(4, "accept")
    renamed = with_budget(new_project("another"))  # a new ID, on the same holdout
    renamed.error(4, "accept")
    shutil.rmtree(project.root / ".goalrun")
    project.error(4, "accept")
    project.ok("epoch", "-m", "again")
    project.error(4, "accept")
    renamed.seal("holdout", {"other": 300, "cases": 301})  # the control: new cases, new campaign
    renamed.ok("epoch", "-m", "its own holdout")
    assert accept(renamed)["charged"]


def test_a_raised_budget_and_a_new_holdout_show_in_the_verdict(project):
    spend_both_calls(project)
    project.seal("holdout", HOLDOUT | {"held-new": 300})
    project.ok("epoch", "-m", "new cases")
    project.error(4, "accept")
    project.goal(project.prose.replace("2 calls", "9 calls")).ok("epoch", "-m", "more calls")
    verdict = accept(project)
    assert verdict["holdout_calls_left"] == 6
    assert sum("was raised" in it or "was replaced" in it for it in verdict["caveats"]) == 2


def test_a_killed_or_crashed_run_is_still_charged(project):
    project.attempt(calls_solution("x * x if x < 200 else __import__('time').sleep(50)"))
    running = project.spawn("accept")
    wait_for(lambda: project.ok("status")["holdout_calls_left"] == 1)
    running.kill()
    running.communicate()
    shutil.rmtree(project.root / ".goalrun")
    project.edit(calls_solution("x * x if x < 200 else 1 / 0"))
    crashed = accept(project)
    assert (crashed["score"], crashed["holdout_calls_left"]) == (None, 0)
    assert "ZeroDivision" not in json.dumps(crashed) and not accept(project)["charged"]


def test_concurrent_calls_cannot_overspend(project, new_project):
    clones = [copy_of(project, new_project, f"clone{n}", ".goalrun") for n in range(4)]
    for count, clone in enumerate(clones, 8):
        clone.edit(solves(count))
        clone.ok("start")
    running = [clone.spawn("accept") for clone in clones]
    assert sorted((it.communicate(), it.returncode)[1] for it in running) == [1, 1, 4, 4]


def test_an_engine_that_is_down_costs_no_call(docker, new_project, monkeypatch):
    project = with_budget(new_project())
    monkeypatch.setenv("DOCKER_HOST", f"unix://{project.base}/absent.sock")
    project.error(5, "accept")
    assert project.ok("status")["holdout_calls_left"] == 2


def test_the_holdout_gets_sandboxes_that_have_run_nothing_else(project):
    project.edit(calls_solution("x * x if x < 200 or os.getpid() == 2 else 0", "import os"))
    assert project.ok("run")["stopped"] == "bar"  # process 2 is a sandbox's first job


def test_run_spends_a_call_only_when_dev_and_probe_clear_the_bar(project):
    for cycle, solution in enumerate([solves(20), memorises(39)], 1):
        project.edit(solution)
        status = project.ok("run", "--cycles", cycle)
        assert (status["stopped"], status["holdout_calls_left"]) == (None, 2)
    project.edit(solves(40))
    assert project.ok("run", "--cycles", 3, "--no-early-stop")["holdout_calls_left"] == 2
    status = project.ok("run")
    assert (status["stopped"], status["cycles"], status["holdout_calls_left"]) == ("bar", 3, 1)


@pytest.mark.parametrize(
    ("splits", "expected"), [(["probe"], "no holdout"), (["holdout"], "no probe")]
)
def test_a_bar_that_cannot_be_measured_is_never_reached(new_project, splits, expected):
    project = graded(new_project(), BAR, splits)
    assert any(
        it["how"] == f"not until there is a {expected[3:]}" for it in project.ok("check")["clauses"]
    )
    project.edit(solves(40))
    assert "cap" in project.error(2, "run")
    assert project.ok("run", "--cycles", 1, "--batch", 1)["stopped"] is None
    assert expected in project.error(2, "accept")


def test_with_no_holdout_in_the_goal_run_ends_on_dev_and_says_so(new_project):
    project = graded(new_project(), "Bar: 0.9", splits=())
    project.ok("start")
    project.edit(solves(40))
    assert project.ok("run")["stopped"] == "bar"
    assert "nothing here is accepted" in project.read("LOG.md")


def test_a_hidden_split_that_lacks_a_part_is_refused_at_the_start(new_project):
    project = graded(new_project(), splits=())
    project.write("../held/numbers.json", "{}")
    project.ok("seal", "holdout", "--inputs", "../held")
    assert "holdout has no answers" in project.error(2, "start")


def test_a_run_at_its_cap_spends_nothing(project):
    project.attempt(solves(40))
    assert project.ok("run", "--cycles", 1)["holdout_calls_left"] == 2


def test_an_acceptance_is_not_undone_by_an_interrupted_cycle(project):
    project.attempt(solves(38))
    project.edit(solves(40, "import time; time.sleep(50)"))
    running = project.spawn("cycle")
    wait_for(lambda: len(project.events("Proposed")) == 2)
    running.kill()
    running.communicate()
    assert accept(project)["accepted"]
    assert "has stopped (bar)" in project.error(4, "cycle")


@pytest.mark.parametrize(("total", "stopped"), [("", "saturation"), (", 1 in total", "budget")])
def test_a_run_with_no_call_to_spend_ends_and_says_what_is_waiting(new_project, total, stopped):
    project = with_budget(
        new_project(), f"1 call per day{total}.\n\n## Stop\n\n- No gain in 2 cycles"
    )
    accept(project)
    project.edit(solves(40))
    assert project.ok("run", "--batch", 2)["stopped"] == stopped
    assert "Run goalrun accept" in project.read("LOG.md")


def test_cleaning_away_the_id_does_not_buy_a_new_generated_holdout(new_project):
    project = new_project().as_default_campaign()
    assert accept(project)["holdout_calls_left"] == 5
    shutil.rmtree(project.root / ".goalrun")
    (project.root / ".goalrun-id").unlink()
    verdict = accept(project)
    assert verdict["holdout_calls_left"] == 4 and "replaced" in str(verdict["caveats"])


def test_after_a_miss_run_waits_until_dev_has_made_most_of_it_up(new_project, server):
    def overfits(dev, held):
        return calls_solution(f"x * x if x % 100 < ({dev + 3} if x < 200 else {held + 3}) else 0")

    project = graded(new_project(), "## Bar\n\n- Holdout composite >= 0.5", ["holdout"])
    steps = [(20, 12), (21, 13), (22, 14), (23, 15), (28, 20)]
    server.script = [says(f"```python\n{overfits(*it)}```") for it in steps]
    assert project.ok("run", "--model", "m", "--memory", "none")["stopped"] == "bar"
    assert project.sql("SELECT trial, accepted FROM holdout") == [(1, False), (5, True)]

    capped = graded(new_project("capped"), "## Bar\n\n- Holdout composite >= 0.5", ["holdout"])
    server.script = [says(f"```python\n{overfits(*it)}```") for it in ((20, 12), (21, 21))]
    for answer in server.script:
        answer.body = answer.body.replace('"prompt_tokens": 100', '"prompt_tokens": 49900')
    assert capped.ok("run", "--model=m", "--memory=none", "--max-tokens=100000")["stopped"] == "bar"
