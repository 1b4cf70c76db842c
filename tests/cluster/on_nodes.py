"""What must hold where goalrun sends files to a node: on an SSH host and on Ray."""

import contextlib
import os
import tempfile
import threading
from pathlib import Path

import pytest
from everywhere import held_in_a_cycle
from goalrun.placement.messages import Software
from goalrun.placement.outfit import Outfitter
from goalrun.placement.remote import RemoteLauncher
from goalrun.sandbox.choose import Needs
from goalrun.sandbox.gpus import Wanted
from goalrun.sandbox.stage import Stage
from goalrun.storage.trees import Checksums
from hosts import SHARED, WORK
from support.needs import docker_image
from support.project import MARKER, files_solution


@pytest.fixture
def shown():
    """The suite writes its jobs into a running sandbox's mount, so that folder alone is shared."""
    (folder := Path(tempfile.mkdtemp(dir=SHARED))).chmod(0o755)
    return folder


@pytest.fixture(scope="class")
def outfitted(cluster):
    from goalrun.sandbox.docker import connect

    software = Software("docker", connect().inspect_image(docker_image())["Id"])
    with contextlib.closing(Stage(WORK / "stages")) as stage:
        fleet = cluster.fleet(Outfitter(software, Needs(), stage, Wanted(), 0))
        with contextlib.closing(fleet):
            with contextlib.ExitStack() as all_at_once:  # so that the image is saved only once
                for _ in cluster.hosts:
                    all_at_once.enter_context(fleet.borrowed(threading.Event()))
            yield fleet, software


@pytest.fixture
def engine(outfitted, shown):
    return RemoteLauncher(*outfitted, Checksums(), [shown])


def stored(cluster):
    files = (it for host in cluster.hosts for it in host.home.glob(".cache/goalrun/node/files/*"))
    return {it: it.stat().st_ino for it in files}


def test_a_file_travels_once_and_a_dataset_and_a_generator_work_there(cluster, project):
    data = project.write(project.base / "data/power", "2")
    project.write("solution/weights", os.urandom(2**21).hex())
    project.write(
        "harness/make.py",
        "import shutil; shutil.copytree('eval/dev', 'out/probe/inputs')\n"
        "shutil.copytree('answers', 'out/probe/answers')",
    )
    project.goal(datasets=[str(data.parent)], generate="harness/make.py")
    assert project.ok("start")["best"]["composite"] == 0.25
    before = stored(cluster)
    assert any(it.stat().st_size == 2**22 for it in before)
    reply = project.attempt(files_solution("x ** int(open('data/data/power').read())"))
    assert reply["status"] == "kept" and project.sql("SELECT probe_gap FROM cycles") == [(0,), (0,)]
    assert before.items() <= stored(cluster).items()  # one that came again would be a new file


def test_a_copy_that_changes_on_the_node_voids_the_score_and_is_sent_anew(cluster, project, gate):
    running, pid = held_in_a_cycle(project, gate)
    (host,) = [it for it in cluster.hosts if it.runs(pid)]
    for path in host.files_holding(MARKER) + host.files_holding('{"case-ash": 1, "case-elm": 2'):
        Path(path).write_text(Path(path).read_text().replace('"case-yew"', '"case-yak"'))
    reply = gate.let_through(running)
    assert reply.code == 3 and f"on {host.name} is not what was frozen" in reply.err
    assert not project.events("Scored") + project.events("Failed")
    assert gate.let_through(project.spawn("cycle", "--json")).json["score"]["composite"] == 1
