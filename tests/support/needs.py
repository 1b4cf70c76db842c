"""Real parts that a machine may lack. CI must have them all."""

import functools
import os

import pytest
from goalrun.errors import EnvironmentFaultError


def need(present, name):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not available")
    return present


@functools.cache
def docker_image():
    from goalrun.sandbox import docker, images

    try:
        return images.default(docker.connect())
    except EnvironmentFaultError:
        return None
