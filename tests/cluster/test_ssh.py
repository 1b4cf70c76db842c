# ruff: noqa: F403, F405
import os
import signal

import pytest
import services
from as_jobs import *
from conformance import *
from everywhere import *
from hosts import HOME
from on_nodes import *
from support.project import MARKER, processes_naming, wait_for


@pytest.fixture(scope="module")
def cluster():
    return services.Ssh()


def test_an_unknown_or_changed_host_key_is_refused(project):
    known = HOME / ".ssh/known_hosts"
    right = known.read_text()
    try:
        for wrong in ("", f"[one]:2222 {(HOME / '.ssh/key.pub').read_text()}"):
            known.write_text(wrong)
            assert "Host key verification failed" in project.error(5, "score")
        assert project.goalrun("doctor").code == 5
    finally:
        known.write_text(right)
    assert project.ok("score")["composite"] == 0.25


def test_a_host_that_cannot_sandbox_or_lacks_a_gpu_is_refused(cluster, project):
    cluster.host.sh("chmod", "600", "/run/docker.sock")
    try:
        with cluster.host.with_program(
            "/usr/bin/bwrap", "echo bwrap: no new namespace >&2; exit 1"
        ):
            assert "cannot run this campaign" in project.error(5, "start")
    finally:
        cluster.host.sh("chmod", "660", "/run/docker.sock")
    assert not project.events("Baselined")
    project.goal(limits={"gpus": 1}, dry_run="true")
    assert "ssh://gpu-box cannot run this campaign. limits.gpus" in project.error(5, "start")


def test_a_long_job_outlives_its_connection_and_is_run_again_after_a_power_cut(cluster, long, gate):
    running, pid = in_training(long, gate)
    (client,) = processes_naming("ssh://gpu-box\0sh")
    os.kill(client, signal.SIGKILL)
    wait_for(lambda: set(processes_naming("ssh://gpu-box\0sh")) - {client})
    assert gate.waiting() == {pid} and cluster.host.files_holding(MARKER)
    cluster.lose(cluster.host)
    reply = gate.let_through(running)
    assert counted_once(long, reply) and "launched again" in reply.err
    assert not cluster.host.files_holding(MARKER)


def test_with_no_docker_here_the_host_supplies_the_image(cluster, project):
    project.ok("score")
    (image,) = cluster.docker("images", "--format", "{{.Repository}}:{{.Tag}}").stdout.split()
    project.variables["DOCKER_HOST"] = "unix:///nowhere"
    project.write("box/Dockerfile", f"FROM {image}\nCOPY power /power\n")
    project.write("box/power", "2")
    project.goal(dockerfile="box/Dockerfile")
    project.ok("start")
    assert project.attempt(files_solution("x ** int(open('/power').read())"))["status"] == "kept"
    assert not cluster.docker("ps", "-aq").stdout + cluster.docker("volume", "ls", "-q").stdout
