"""What commands have left behind, found without the code that is meant to remove it."""

import contextlib

from goalrun.sandbox.docker import LABEL, connect

from support.needs import docker_image
from support.project import processes_naming, wait_for


def in_docker(docker, project):
    """The containers and volumes that this test's vault has."""
    found = docker.containers(all=True, filters={"label": LABEL})
    found += docker.volumes(filters={"label": LABEL})["Volumes"] or []
    return [it for it in found if it["Labels"][LABEL].startswith(f"{project.vault}/")]


def leftovers(project):
    found = [*project.vault.glob("stages/[!.]*")]
    found += [it for it in project.vault.glob("checkouts/*/jobs/*") if it.is_dir()]
    found += [it for folder in (project.vault, project.root) for it in folder.rglob(".*~")]
    if docker_image():
        with contextlib.closing(connect()) as docker:
            found += [it.get("Id") or it["Name"] for it in in_docker(docker, project)]
    return found


def assert_nothing_is_left(project):
    wait_for(lambda: not processes_naming(f"{project.vault}/"))
    assert not (found := leftovers(project)), found
