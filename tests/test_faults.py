"""Each fault waits or exits with a clear message, loses nothing and resumes. soak.py is the long form."""

import json
import shutil
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from goalrun.campaign import Campaign
from goalrun.controller import controlling
from goalrun.starting import ensure_started
from support import faults
from support.engine_proxy import EngineProxy
from support.formula import formula, function
from support.graded import graded
from support.killing import Progress, live
from support.leftovers import assert_nothing_is_left, in_docker
from support.model_server import Answer, fails, says
from support.needs import need
from support.ordeal import Ordeal, Records, Script, assert_same_history, history_of
from support.project import calls_solution, files_solution

SHORT = Script("model", "bubblewrap", cycles=2, is_whole=False)
ONE_CYCLE = ["run", "--cycles", 1, "--model", "m", "--memory", "none", "--no-tuning"]
AT_ONCE = Progress(file_changes=0)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    need(shutil.which("bwrap"), "bubblewrap")
    return Ordeal(SHORT).go_through(tmp_path_factory.mktemp("calm"))


@pytest.fixture
def mounting():
    need(faults.can_mount(), "The right to mount a tmpfs")


def test_kills_of_a_models_run_lose_nothing_and_buy_nothing_twice(calm, tmp_path):
    assert faults.Kills(SHORT, seed=1, count=5).go_through(tmp_path / "kills", calm).blows


def test_an_ordeal_notices_each_kind_of_loss(calm, monkeypatch):
    monkeypatch.setenv("GOALRUN_VAULT", str(calm.project.vault))
    whole, asked = Records.of(calm.project), calm.requests
    assert asked and whole.charges
    whole.assert_kept_in(whole)
    replace(whole, replies=Counter()).assert_not_bought_again(asked, whole.replies)
    with pytest.raises(AssertionError, match="bought again"):
        whole.assert_not_bought_again(asked[:1], whole.replies)
    with pytest.raises(AssertionError, match="refunded"):
        whole.assert_kept_in(replace(whole, charges=[]))
    with pytest.raises(AssertionError, match="lost"):
        whole.assert_kept_in(replace(whole, journal=whole.journal[:-1]))
    calm.project.edit(calls_solution("0"))
    with pytest.raises(AssertionError, match="differ in solution"):
        assert_same_history(history_of(calm.project), calm.histories[-1])


@pytest.fixture
def winning(new_project, server):
    server.script = [function("x * x")]
    return graded(new_project(), "The bar: composite >= 0.9 on the holdout.", ["holdout"])


def test_a_run_killed_after_its_last_cycle_is_anchored_and_tries_the_bar(winning):
    assert live(winning, ONE_CYCLE, AT_ONCE, once="CycleEnded").was_killed
    (anchor,) = winning.vault.glob("campaigns/*/anchors/*.json")
    assert json.loads(anchor.read_text())["lines"] < len(winning.journal.read_text().splitlines())
    winning.ok("start")
    assert winning.ok("verify", "--no-scoring")["ok"] and not winning.events("Judged")
    assert winning.ok(*ONE_CYCLE)["stopped"] == "bar"


def test_a_run_after_one_that_reached_its_cap_still_does_nothing(winning):
    winning.ok(*ONE_CYCLE, "--no-early-stop")
    assert winning.ok(*ONE_CYCLE)["stopped"] is None and not winning.events("Judged")


def test_a_kill_just_after_a_jobs_result_keeps_its_output_and_strands_nothing(project):
    project.goal(dry_run="true").seal("holdout", {"case-fir": 5, "case-box": 6})
    assert live(project, ["start"], AT_ONCE, once="Baselined").was_killed
    assert Path(project.ok("start")["checkpoint"], "squares.json").exists()
    assert live(project, ["accept"], AT_ONCE, once="Judged").was_killed
    assert not project.goalrun("accept", "--json").json["charged"]
    project.ok("gc")
    assert_nothing_is_left(project)


def test_a_job_that_a_kill_kept_from_starting_is_simply_launched(project, monkeypatch):
    project.goal(dry_run="true")
    with monkeypatch.context() as broken:  # it fails where a kill would leave the same
        broken.setattr(sys, "executable", str(project.base / "no-python"))
        project.error(5, "score")
    assert len(list(project.vault.glob("checkouts/*/jobs/*/keeper"))) == 1
    assert project.ok("score")["composite"] == 0.25


@pytest.mark.parametrize(("place", "stride"), [("campaign", 3), ("vault", 60)])
def test_a_full_disk_ends_a_run_and_room_resumes_it(mounting, calm, tmp_path, place, stride):
    assert faults.FullDisk(SHORT, 0, place, stride).go_through(tmp_path / "full", calm).blows


def test_a_log_entry_that_a_full_disk_cut_short_is_not_left_in(mounting, project):
    whole = project.base / "small/LOG.md"
    with faults.tmpfs(whole.parent):
        whole.write_text("My own notes.".ljust(4090) + "\n")
        (project.root / "LOG.md").symlink_to(whole)
        faults.resize(whole.parent, 4096)
        assert "LOG.md is behind" in project.goalrun("start").err
        assert whole.stat().st_size == 4091
        faults.resize(whole.parent, 2**20)
        project.ok("start")
        assert whole.read_text().count("## C") == 1


def test_a_lost_engine_ends_a_cycle_and_costs_no_trial(docker, calls_project, monkeypatch):
    project = calls_project
    with EngineProxy() as proxy:
        monkeypatch.setenv("DOCKER_HOST", proxy.url)
        project.edit(calls_solution("x + x + 0.5"))
        life = live(project, ["run", "--trials", 30], Progress(journal_bytes=4000), proxy.cut)
        assert life.code == 5 and "docker info" in life.said and "Traceback" not in life.said
        assert any("Name" in it for it in in_docker(docker, project))  # it could not remove them
        proxy.mend()
        assert project.ok("run", "--trials", 30)["trials"] == 30
        assert project.sql("FROM trials WHERE status = 'void' OR reason LIKE '%sandbox%'") == []
        assert_nothing_is_left(project)


def test_two_first_commands_at_once_give_the_campaign_one_id(new_project):
    project = formula(new_project())
    (project.root / ".goalrun-id").unlink()
    slower = Campaign(project.root)
    project.seal("dev", {})
    with controlling(slower) as controller:
        assert "Another goalrun command" in project.error(5, "start")
        ensure_started(controller)
    assert project.ok("status")["best"]


@pytest.mark.parametrize("seconds", [1, pytest.param(200, marks=pytest.mark.soak)])
def test_a_run_waits_out_rate_limits_and_they_use_none_of_its_time(project, server, seconds):
    project.ok("start")
    ends = []

    def limited(request):
        ends.append(time.monotonic() + seconds)
        if time.monotonic() < ends[0]:
            return fails(429, "slow down") if ends[1:] else Answer("<html>Busy</html>", 429)
        return says(f"solution/main.py\n```python\n{files_solution('x * x')}\n```")

    server.script = [limited]
    began = time.monotonic()
    reply = project.goalrun(*ONE_CYCLE)
    took = time.monotonic() - began
    assert reply.code == 0 and "429" in reply.err and "Trying again in" in reply.err
    assert project.sql("SELECT status FROM trials") == [("kept",), ("kept",)]
    assert len(project.events("ModelReplied")) == 1 < len(server.requests) < 15
    ((active,),) = project.sql("SELECT seconds FROM cycles WHERE cycle = 1")
    assert active < took - seconds / 2
