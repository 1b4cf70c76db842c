"""The conformance suite on the engine that a job's keeper opens. test_slurm.py submits it."""

# ruff: noqa: F403
import contextlib
import os
from pathlib import Path

import pytest
from goalrun.sandbox.choose import Needs, open_engine
from test_sandboxes import *


@pytest.fixture
def engine(stage):
    assert (
        os.getuid() != 0 and "SLURM_JOB_ID" in os.environ and not Path("/run/docker.sock").exists()
    )
    image = Path(os.environ["UNPACKED_IMAGE"])
    frozen = {"bubblewrap": f"sha256:{image.name}"}
    with contextlib.closing(
        open_engine("bubblewrap", Needs(unpacked=image.parent), stage, frozen)
    ) as it:
        yield it
