# ruff: noqa: F403, F405
import re
import time

import pytest
import services
from as_jobs import *
from everywhere import *
from hosts import AS_USER, CONTROLLER, HOSTS, VARIABLES, sh
from support.project import REPOSITORY, files_solution, wait_for


@pytest.fixture(scope="module")
def cluster():
    return services.Slurm()


@pytest.fixture
def server_address():
    """A job calls its model from its node."""
    return HOSTS["login"]


def running_job():
    return sh("squeue", "-h", "-t", "running", "-o", "%i")


def test_the_conformance_suite_passes_in_a_job_on_the_unpacked_image(project):
    project.ok("score")
    (image,) = (project.vault / "images").iterdir()
    suite = [
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--noconftest",
        f"--basetemp={CONTROLLER}/suite",
    ]
    variables = VARIABLES | {"UNPACKED_IMAGE": str(image)}
    said = sh(
        *AS_USER,
        "srun",
        "-c2",
        "--mem=4G",
        *suite,
        "tests/cluster/on_a_slurm_node.py",
        env=variables,
        cwd=REPOSITORY,
    )
    assert re.fullmatch(r"\d\d+ passed in .*", said.splitlines()[-1])


def test_a_job_asks_for_its_partition_account_gpus_and_time(cluster, long, gate):
    cards = "".join(
        f"<gpu><product_name>Model</product_name><uuid>GPU-{it}</uuid><minor_number>{it}</minor_number></gpu>"
        for it in "01"
    )
    long.write("bin/nvidia-smi", f"#!/bin/sh\necho '<log>{cards}</log>'").chmod(0o755)
    long.variables |= {
        "PATH": f"{long.root}/bin:{VARIABLES['PATH']}",
        "OPENAI_API_KEY": "my-own-key",
    }
    del long.variables["GOALRUN_ON"]
    long.goal(limits={"gpus": 1, "seconds": 3600})
    asked = "on: slurm\nslurm: {{partition: {}, account: lab, gpu: model, time: {}}}"
    for partition, limit, code, reason in (
        ("main", "30:00", 2, "under limits.seconds"),
        ("main", "2-0", 5, "time limit"),
        ("none", 90, 5, "invalid partition"),
    ):
        long.write("goalrun.yaml", asked.format(partition, limit))
        assert reason in long.error(code, "start")
    long.write("goalrun.yaml", asked.format("urgent", "1:30:00"))
    long.edit(
        files_solution(
            before=f"{DRY}import glob; print(glob.glob('/dev/nvidia[0-9]'))\n{gate.code}"
        )
    )
    running = long.spawn("start")
    gate.next_run(running)
    assert sh("squeue", "-h", "-o", "%P %a %l %b") == "urgent lab 1:30:00 gres:gpu:model:1"
    stored = b"".join(it.read_bytes() for it in cluster.folder.glob("state/hash.*/*/environment"))
    assert b"SLURM_CONF" in stored and b"my-own-key" not in stored
    assert gate.let_through(running).code == 0
    assert "['/dev/nvidia0']" in long.ok("logs")["log"]


def test_queue_time_is_not_run_time_and_preemption_costs_nothing(long, gate):
    long.goal(limits={"seconds": 20})
    running, _ = in_training(long, gate)
    urgent = sh(
        "sbatch",
        "--parsable",
        "-p",
        "urgent",
        "-N2",
        "-c2",
        "--mem=1G",
        "-o/dev/null",
        "--wrap=sleep 999",
    )
    wait_for(lambda: [it["phase"] for it in long.ok("status")["jobs"]] == ["queued"])
    queued = time.monotonic()
    time.sleep(8)
    queued = time.monotonic() - queued
    sh("scancel", urgent)
    reply = gate.let_through(running)
    assert counted_once(long, reply) and "PREEMPTED" in reply.err
    with long.journal.open() as lines:
        times = [
            float(re.search(r'"time":([\d.]+)', it)[1]) for it in lines if '"type":"Cycle' in it
        ]
    assert long.events("CycleEnded")[0]["seconds"] < times[1] - times[0] - 0.8 * queued


def test_slurms_limits_are_the_solutions_even_once_it_has_forgotten_the_job(cluster, long, gate):
    long.goal(limits={"seconds": 300})
    running, _ = in_training(long, gate)
    killed(running)
    sh("scontrol", "update", f"JobId={running_job()}", "EndTime=now+1")
    wait_for(lambda: not sh("squeue", "-h"))
    cluster.forget_jobs()
    reply = long.ok("cycle")
    assert reply["status"] == "failed" and "limits.seconds (Slurm" in reply["reason"]
    long.variables["PATH"] = f"{long.root}/bin:{VARIABLES['PATH']}"  # a site that caps memory lower
    long.write("bin/sbatch", '#!/bin/sh\nexec /usr/bin/sbatch "$@" --mem=400M').chmod(0o755)
    reply = long.attempt(files_solution(before=f"{DRY}kept = b'x' * 2**29\n{gate.code}"))
    assert reply["status"] == "failed" and "limits.memory (Slurm" in reply["reason"]


def test_a_scheduler_that_is_down_loses_no_job_and_scancel_is_obeyed(cluster, long, gate):
    running, pid = in_training(long, gate)
    cluster.controller.terminate()
    cluster.controller.wait()
    assert any("squeue failed" in line for line in running.stderr)
    cluster.start_controller()
    assert gate.waiting() == {pid}
    sh("scancel", running_job())
    assert running.wait(60) == 5 and "CANCELLED" in running.communicate()[1]
    assert not long.events("Failed") + long.events("Scored")


def test_a_node_that_cannot_sandbox_is_refused(cluster, project):
    broken = "/usr/bin/bwrap", "echo bwrap: no new namespace >&2; exit 1"
    with cluster.hosts[0].with_program(*broken):
        reply = project.goalrun("score")
        assert reply.code == 0 and "Node one cannot run this campaign" in reply.err
        with cluster.hosts[1].with_program(*broken):
            assert "forbids user namespaces" in project.error(5, "score")


def test_the_node_checks_the_frozen_copies(project, gate):
    project.write("harness/own", project.base.name)
    running, _ = held_in_a_cycle(project, gate)
    (copy,) = [
        it for it in project.vault.glob("trees/*/own") if it.read_text() == project.base.name
    ]
    copy.write_text("changed")
    reply = gate.let_through(running)
    assert reply.code == 3 and re.search("on (one|two) is not what was frozen", reply.err)


def test_a_login_node_with_no_docker_takes_the_image_from_an_archive(project):
    from support.needs import docker_image

    sh("docker", "save", docker_image(), "-o", project.base / "image.tar")
    project.variables["DOCKER_HOST"] = "unix:///nowhere"
    project.write("goalrun.yaml", "image_archive: ../image.tar")
    project.goal(image=docker_image())
    project.edit(files_solution("x * x", before="assert sys.prefix == '/opt/python'"))
    assert project.ok("start")["best"]["composite"] == 1
