"""Gets both sandboxes ready before the tests, so that no test waits for an install or a build."""

import logging
import sys

from goalrun.errors import EnvironmentFaultError
from goalrun.sandbox import docker, images, packages

logging.basicConfig(level=logging.INFO, format="%(message)s")
for prepare in (
    lambda: packages.require("bwrap", "bubblewrap"),
    lambda: images.default(docker.connect()),
):
    try:
        prepare()
    except EnvironmentFaultError as error:
        print(f"Some tests cannot run. {error}", file=sys.stderr)
