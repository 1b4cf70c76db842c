"""What a new campaign costs a person: the quick commands, a cycle by hand, and the disk of 1,000 trials."""

import os
import subprocess
import sys
import time

from common import REPOSITORY, Targets, environment, goalrun, scratch_campaign, seconds_of
from goalrun.records.tracking import wait_for_exporters
from small_task import BY_A_MODEL, FILES, SOLUTION, instant_model

REPEATS = 5


def quick_commands():
    with scratch_campaign() as root:
        for word in ("--help", "check", "status"):
            targets.at_most(
                f"{word} on the default campaign, s",
                [seconds_of(root, word) for _ in range(REPEATS)],
                0.3,
            )


def make_cycle(root, slope):
    """Seconds beyond the scorer's own. The Makefile is the repository's, with this Python for its own."""
    (root / "solution/main.py").write_text(SOLUTION.format(slope, 0.0))
    command = ["make", "-f", REPOSITORY / "Makefile", "-o", "setup", "cycle", "M=a gentler slope"]
    began = time.perf_counter()
    subprocess.run(
        [*command, f"GOALRUN={sys.executable} -m goalrun"],
        cwd=root,
        env=environment(root),
        capture_output=True,
        check=True,
    )
    seconds = time.perf_counter() - began
    (last,), _ = goalrun(
        root,
        "sql",
        "SELECT status, seconds * runs AS scoring FROM trials ORDER BY trial DESC LIMIT 1",
    )
    assert last["status"] == "kept", last
    return seconds - last["scoring"]


def by_hand():
    with scratch_campaign(FILES | {"solution/main.py": SOLUTION.format(5.0, 0.0)}) as root:
        goalrun(root, "start")
        wait_for_exporters(root / ".goalrun")
        seconds = [make_cycle(root, 4.5 - it / 2) for it in range(REPEATS)]
        targets.at_most("`make cycle` that keeps an edit, beyond the scorer, s", seconds, 2)


def megabytes(root):
    """In whole blocks, as `du` counts."""
    wait_for_exporters(root / ".goalrun")
    paths = [root / "LOG.md", *(root / ".goalrun").rglob("*"), *(root.parent / "vault").rglob("*")]
    return sum(it.lstat().st_blocks for it in paths) * 512 / 10**6


def disk():
    with instant_model(), scratch_campaign(FILES) as root:
        goalrun(root, "start")
        empty = megabytes(root)
        assert (
            goalrun(root, "run", *BY_A_MODEL, "--batch", 64, "--trials", 1000)[0]["trials"] == 1000
        )
        grown = megabytes(root) - empty
        assert not (root / ".goalrun/mlflow.failed").exists()
        return grown


os.environ["GOALRUN_SANDBOX"], targets = "docker", Targets()
quick_commands()
by_hand()
targets.at_most("disk for 1,000 trials, MB", [disk() for _ in range(REPEATS)], 2.5)
targets.exit()
