"""What is particular to Docker: images, labels and clean-up, and the choice of sandbox."""

import contextlib
import os
import shutil
import uuid

import pytest
from docker.errors import APIError
from goalrun.errors import EnvironmentFaultError
from goalrun.sandbox import packages
from support.leftovers import in_docker
from support.needs import docker_image
from support.project import calls_solution, files_solution, wait_for

SLOW = "import time; time.sleep(2)"


def running(docker, project):
    return [it for it in in_docker(docker, project) if it.get("State") == "running"]


@pytest.fixture
def own_image(docker):
    """Gives a project a Dockerfile on top of the default image, and removes what it builds."""
    mark = uuid.uuid4().hex

    def give(project, steps):
        project.write("Dockerfile", f"FROM {docker_image()}\nLABEL test={mark}\n{steps}")
        return project.goal(dockerfile="Dockerfile")

    yield give
    for image in docker.images(filters={"label": f"test={mark}"}):
        docker.remove_image(image["Id"], force=True)


def test_containers_are_labelled_confined_and_gone_afterwards(docker, calls_project):
    calls_project.edit(calls_solution(before=SLOW))
    command = calls_project.spawn("start")
    wait_for(lambda: len(running(docker, calls_project)) == 2)
    for container in running(docker, calls_project):
        host = docker.inspect_container(container["Id"])["HostConfig"]
        assert (host["NetworkMode"], host["ReadonlyRootfs"], host["CapDrop"]) == (
            "none",
            True,
            ["ALL"],
        )
        assert all(mount["ReadOnly"] for mount in host["Mounts"] if mount["Type"] == "bind")
    command.communicate()
    assert command.returncode == 0 and in_docker(docker, calls_project) == []


def test_containers_end_with_a_killed_controller_and_the_rest_is_swept(docker, calls_project):
    calls_project.edit(calls_solution(before="import time; time.sleep(55)"))
    command = calls_project.spawn("start")
    wait_for(lambda: len(running(docker, calls_project)) == 2)
    command.kill()
    command.communicate()
    wait_for(lambda: not running(docker, calls_project), seconds=30)
    calls_project.edit(calls_solution())
    calls_project.ok("start")
    assert in_docker(docker, calls_project) == [] and not list(
        calls_project.vault.glob("stages/[!.]*")
    )


def test_a_container_killed_from_outside_costs_no_trial(docker, project):
    project.ok("start")
    project.edit(files_solution("x * x", before=SLOW))
    command = project.spawn("cycle")
    wait_for(lambda: len(running(docker, project)) == 2)
    wait_for(
        lambda: any(len(docker.top(it["Id"])["Processes"]) > 1 for it in running(docker, project))
    )
    for container in running(docker, project):
        with contextlib.suppress(APIError):  # goalrun may have closed the second already
            docker.kill(container["Id"])
    assert "Trying once more" in command.communicate()[1]
    assert project.sql("SELECT status FROM trials") == [("kept",), ("kept",)]


def test_docker_is_chosen_when_it_answers_and_a_campaign_keeps_it(docker, project, monkeypatch):
    monkeypatch.delenv("GOALRUN_SANDBOX")
    assert "Sandbox: docker" in project.goalrun("start").err
    assert project.ok("status")["image"] == docker.inspect_image(docker_image())["Id"]
    assert "Sandbox: docker" in project.goalrun("score", "--sandbox", "bubblewrap").err
    monkeypatch.setenv("DOCKER_HOST", f"unix://{project.base}/absent.sock")
    project.edit(files_solution("x * x"))
    assert "Docker failed" in project.error(5, "cycle")
    assert project.ok("status")["trials"] == 0


def test_bubblewrap_is_chosen_when_no_engine_answers(project, monkeypatch):
    monkeypatch.delenv("GOALRUN_SANDBOX")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{project.base}/absent.sock")
    assert "Sandbox: bubblewrap" in project.goalrun("start").err


@pytest.mark.parametrize("user", [0, 1000])
def test_with_neither_root_installs_bubblewrap_and_others_get_the_line(tmp_path, monkeypatch, user):
    installer = tmp_path / "apt-get"
    installer.write_text(
        f'#!/bin/sh\n[ "$4" = bubblewrap ] && {shutil.which("cp")} "$0" {tmp_path}/bwrap; exit 0'
    )
    installer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: user)
    if user:
        with pytest.raises(EnvironmentFaultError, match=r"sudo .*apt-get install .*bubblewrap"):
            packages.require("bwrap", "bubblewrap")
    else:
        assert packages.require("bwrap", "bubblewrap") == f"{tmp_path}/bwrap"
    assert (tmp_path / "bwrap").exists() == (user == 0)


def test_a_campaigns_dockerfile_is_built_frozen_and_cannot_copy_the_eval(own_image, project):
    project.write("extra.txt", "9")
    own_image(project, "COPY . /copied\nVOLUME /data")
    look = "print(sorted(os.listdir('/copied')), os.access('/data', os.W_OK))"
    project.edit(
        files_solution(
            before=look + "; sys.stdout.flush(); sys.exit(str(open('/copied/extra.txt').read()))"
        )
    )
    assert "status 1\n9" in project.error(1, "score")
    project.edit(files_solution())
    project.ok("start")
    project.attempt(files_solution(before=look))
    assert project.events("Scored")[0]["log"] == "['Dockerfile', 'extra.txt', 'goal.md'] False"
    assert "sandbox" in project.error(2, "epoch", "-m", "move", "--sandbox", "bubblewrap")
    project.write("Dockerfile", project.read("Dockerfile") + "\nRUN true")
    assert "Dockerfile" in project.error(3, "cycle")


def test_a_moved_tag_does_not_change_a_frozen_image(docker, own_image, project, new_project):
    other = own_image(new_project("other").with_files_task(), "ENV BROKEN=1")
    broken = other.ok("start")["image"]
    tag = f"goalrun-test:{uuid.uuid4().hex}"
    docker.tag(docker_image(), *tag.split(":"))
    project.goal(image=tag).ok("start")
    docker.tag(broken, *tag.split(":"), force=True)
    assert (
        project.attempt(files_solution("x * x", before="assert 'BROKEN' not in os.environ"))[
            "status"
        ]
        == "kept"
    )


def test_an_image_without_python_runs_the_files_contract(docker, own_image, project):
    own_image(project, "RUN rm -r /opt/python/bin /usr/bin/python3*")
    project.goal(run="sh solution/main.py", score="harness/score.sh", limits={"seconds": 3})
    project.write("harness/score.sh", 'echo "{\\"composite\\": $(cat out/number)}"')
    project.edit("sleep 99 & echo 1 > out/number")
    assert project.ok("start")["best"]["composite"] == 1
    for harm, reason in [
        ("sleep 99", "limits.seconds"),
        ("yes", "limits.output"),
        ("ln -s ../answers/squares.json out/number", "regular file"),
        ("cat answers/squares.json > out/number", "status 1"),
    ]:
        assert reason in project.attempt(harm)["reason"]
    assert project.attempt("echo 2 > out/number")["status"] == "kept"
    assert in_docker(docker, project) == []
