"""The Python API, `doctor` and shell completion."""

import json
import subprocess

import pytest
from goalrun import api
from support.model_server import Answer, fails
from support.project import files_solution


def test_the_api_does_what_the_commands_do(project):
    project.goal(bar={"composite": 1}).seal("holdout", {"case-fir": 5, "case-box": 6})
    campaign = api.Campaign(project.root)
    assert campaign.status().best is None
    assert campaign.score().composite == campaign.start().best.composite == 0.25
    assert "Square each number" in campaign.brief()
    project.edit("raise SystemExit(3)")
    with pytest.raises(api.SolutionFailedError, match="status 3"):
        campaign.score()
    project.edit(files_solution("x * x"))
    result = campaign.cycle("--looks like a flag", workers=1, no_tuning=True, confirm=False)
    assert (result.status, result.score.categories) == ("kept", {"even": 1, "odd": 1})
    assert campaign.sql("-- a comment\nSELECT hypothesis FROM trials WHERE trial = 1") == [
        {"hypothesis": "--looks like a flag"}
    ]
    assert campaign.accept().accepted and campaign.run(cycles=1).stopped == "bar"
    assert json.dumps(campaign.command("status")) == json.dumps(project.ok("status"))
    with pytest.raises(api.RefusedError):
        campaign.cycle()
    with pytest.raises(api.UsageError, match="--cycels"):
        campaign.run(cycels=1)


def test_the_api_starts_a_campaign(new_project, tmp_path):
    campaign = api.Campaign.init(tmp_path / "new", template="capset")
    assert campaign.run(trials=5).trials == 5


def checks_of(reply):
    return {it["check"]: it for it in reply.json["checks"]}


def test_doctor_tries_each_part_and_gives_its_fix(sandbox, project, server, monkeypatch):
    healthy = project.goalrun("doctor", "--json")
    assert healthy.code == 0 and "A job ran" in checks_of(healthy)[sandbox]["detail"]
    assert not server.envelopes
    for answer, code, words in (
        (Answer('{"data": [{"id": "m"}]}'), 0, "lists m"),
        (fails(401), 5, "OPENAI_API_KEY"),
        (Answer("<html>"), 5, "OPENAI_BASE_URL"),
    ):
        server.script = [answer]
        reply = project.goalrun("doctor", "--model", "m", "--json")
        assert reply.code == code and words in checks_of(reply)["model"]["detail"]
    monkeypatch.setenv("DOCKER_HOST", f"unix://{project.base}/no-engine")
    reply = project.goalrun("doctor", "--json")
    assert (
        reply.code == 5 * (sandbox == "docker")
        and "docker info" in checks_of(reply)["docker"]["detail"]
    )


def test_bash_completes_commands_and_flags(project):
    script = project.goalrun("completion", "bash").out

    def completed(*words):
        ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _shtab_goalrun"
        command = ["bash", "-c", f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"']
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    assert completed("goalrun", "acc") == ["accept"]
    assert completed("goalrun", "run", "--cy") == ["--cycles"]
