"""GPUs, with a scripted nvidia-smi and stand-in device files. No test here needs real hardware."""

import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from goalrun.errors import EnvironmentFaultError
from goalrun.sandbox.docker import gpu_requests
from goalrun.sandbox.gpus import Wanted, candidates, leased
from support.model_server import says
from support.needs import need
from support.project import files_solution


@pytest.fixture(scope="module", autouse=True)
def no_real_gpu():
    """The stand-ins would hide it."""
    need(not shutil.which("nvidia-smi"), "a machine without a GPU")


# Minor numbers need not follow the indices. The first is computing, and the second has a desktop.
CARDS = [("GPU-aaa", 2, "C"), ("GPU-bbb", 0, "G"), ("GPU-ccc", 1, "")]


@pytest.fixture
def cards(tmp_path, monkeypatch):
    listed = "".join(
        f"<gpu><product_name>Model {uuid[-1]}</product_name><uuid>{uuid}</uuid>"
        f"<minor_number>{minor}</minor_number>"
        f"<processes>{kind and f'<process_info><type>{kind}</type></process_info>'}</processes></gpu>"
        for uuid, minor, kind in CARDS
    )
    report = f"<nvidia_smi_log><driver_version>550.1</driver_version>{listed}</nvidia_smi_log>"
    (program := tmp_path / "bin/nvidia-smi").parent.mkdir()
    program.write_text(f"#!/bin/sh\necho '{report}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.fixture
def gpu_project(project):
    return project.goal(limits={"gpus": 1}, dry_run="true")


def test_no_gpu_is_an_error_before_anything_is_spent(sandbox, gpu_project, server):
    server.script = [says("never asked")]
    assert "no NVIDIA GPU" in gpu_project.error(5, "cycle", "--model", "m")
    assert not server.requests and not gpu_project.events("Baselined")


def test_free_ones_are_chosen_and_never_shared_unasked(cards, tmp_path):
    def lease(**wanted):
        return leased(Wanted(1, **wanted), tmp_path)

    def wait_for_one():
        with lease() as (card,):
            third.append(card.index)

    third = []
    with lease() as (first,):
        with lease() as (second,):
            assert (first.index, second.index) == (1, 2)
            with lease(among=("0",)) as (busy,), lease(among=("1",), shared=True) as (shared,):
                assert (busy.index, shared.index) == (0, 1)
            (waiting := threading.Thread(target=wait_for_one)).start()
            waiting.join(0.5)
            assert not third
        waiting.join(30)
        assert third == [2]


def test_they_can_be_named(cards, monkeypatch):
    assert [it.index for it in candidates(Wanted(2, ("GPU-c", "0")))] == [0, 2]
    for wanted in (Wanted(4), Wanted(1, ("1", "7")), Wanted(2, ("1",))):
        with pytest.raises(EnvironmentFaultError, match=r"has GPU 0 \(Model a\), GPU 1"):
            candidates(wanted)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert [it.index for it in candidates(Wanted(1))] == [2]


def test_docker_is_asked_for_exactly_those_and_its_refusal_is_clear(cards, docker, gpu_project):
    from support.needs import docker_image

    requests = gpu_requests(candidates(Wanted(1, ("2",))))
    assert [(it.driver, it.device_ids) for it in requests] == [
        ("", ["GPU-ccc"]),
        ("cdi", ["nvidia.com/gpu=GPU-ccc"]),
        ("cdi", ["nvidia.com/gpu=2"]),
    ]
    gpu_project.goal(image=docker_image())
    assert "Docker offers no GPU" in gpu_project.error(5, "start")


def test_under_bubblewrap_a_solution_sees_only_its_own(cards, gpu_project):
    looks = """
        import glob
        print("sees", sorted(glob.glob("/dev/nvidia*")), os.environ["CUDA_VISIBLE_DEVICES"])
    """
    gpu_project.edit(files_solution(before=looks))
    machine = [need(shutil.which("bwrap"), "bubblewrap"), "--dev-bind", "/", "/", "--dev", "/dev"]
    for name in ("0", "1", "2", "ctl"):
        machine += ["--dev-bind", "/dev/null", f"/dev/nvidia{name}"]
    command = [*machine, sys.executable, "-m", "goalrun", "start", "--json", "--gpus", "2"]
    done = subprocess.run(command, cwd=gpu_project.root, capture_output=True, text=True)
    assert json.loads(done.stdout).get("started"), done.stderr
    assert "sees ['/dev/nvidia1', '/dev/nvidiactl'] GPU-ccc" in gpu_project.ok("logs")["log"]
    assert gpu_project.sql("SELECT gpus FROM jobs") == [(["2: Model c, driver 550.1"],)]
